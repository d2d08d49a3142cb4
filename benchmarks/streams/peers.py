"""Each learner predicts every event of a stream, and then learns it.

A function prepares the events in the form that its learner takes, and returns the loop, which
alone is timed. The loop gives each event's predicted target, or the probability of its class.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

import vowpalwabbit
from river import forest, linear_model, preprocessing

from benchmarks.streams.data import Stream

Loop = Callable[[], list[float]]
MOST_BAYES_INPUTS = 256  # as its step costs their square


def river_loop(model: Any, stream: Stream) -> Loop:
    def loop() -> list[float]:
        guesses = []
        for x, y in stream.events:
            guess = model.predict_proba_one(x).get(y, 0) if stream.classes else model.predict_one(x)
            guesses.append(guess)
            model.learn_one(x, y)
        return guesses

    return loop


def adaptive_forest(stream: Stream, seed: int) -> Loop:
    strings = {k for x, _ in stream.events for k, value in x.items() if isinstance(value, str)}
    kind = forest.ARFClassifier if stream.classes else forest.ARFRegressor
    model = kind(seed=seed, nominal_attributes=sorted(strings))
    if strings and not stream.classes:
        # By default its leaves hold linear models, which take no strings.
        model = model.clone({"leaf_prediction": "mean"})
    elif not stream.classes:
        model = preprocessing.StandardScaler() | model  # as in River's own example
    return river_loop(model, stream)


def last_value(stream: Stream, seed: int) -> Loop:
    return lambda: [0.0, *(y for _, y in stream.events[:-1])]


def bayesian_linear(stream: Stream, seed: int) -> Loop:
    """It has no bias and takes only numbers, so it gets a flag for each category and each name."""

    def inputs(x: dict[Any, Any]) -> dict[Any, float]:
        numbers = {k: float(v) for k, v in x.items() if not isinstance(v, str)}
        flags = [(k, v if isinstance(v, str) else None) for k, v in x.items()]
        return numbers | dict.fromkeys(flags, 1.0)

    rows = [inputs(x) for x, _ in stream.events]
    kept = dict(Counter(name for row in rows for name in row).most_common(MOST_BAYES_INPUTS))
    events = [
        ({name: value for name, value in row.items() if name in kept}, y)
        for row, (_, y) in zip(rows, stream.events, strict=True)
    ]
    numeric = Stream(stream.name, False, lambda: events)
    return river_loop(linear_model.BayesianLinearRegression(), numeric)


def vowpal_wabbit(options: str, stream: Stream, seed: int) -> Loop:
    binary = stream.classes and stream.outputs == 2
    if stream.classes:
        task = "--link logistic" if binary else f"--oaa {stream.outputs} --probabilities"
        options += f" --loss_function logistic {task}"
    model = vowpalwabbit.Workspace(f"--quiet -b 22 --random_seed {seed} {options}")
    numbers: dict[Any, int] = {}  # as names may hold its separators

    def feature(name: Any, value: Any) -> str:
        key, value = ((name, value), 1) if isinstance(value, str) else (name, value)
        return f"f{numbers.setdefault(key, len(numbers))}:{float(value)}"

    def line(x: dict[Any, Any], y: Any) -> str:
        label = 2 * y - 1 if binary else y + 1 if stream.classes else y
        return f"{label} | {' '.join(feature(*pair) for pair in x.items())}"

    lines = [(line(x, y), y) for x, y in stream.events]
    kind = model.get_prediction_type()

    def loop() -> list[float]:
        guesses = []
        for text, y in lines:
            # Its fastest way: learning leaves in the example what it had predicted.
            example = model.parse(text)
            model.learn(example)
            guess = example.get_prediction(kind)
            model.finish_example(example)
            if stream.classes:
                guess = (1 - guess, guess)[y] if binary else guess[y]
            guesses.append(guess)
        return guesses

    return loop
