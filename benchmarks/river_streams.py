"""cmlp.river against River's own models: `python -m benchmarks.river_streams` prints Markdown."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Callable, Iterable
from functools import partial
from statistics import mean
from typing import Any

from river import base, datasets, evaluate, forest, linear_model, metrics, preprocessing
from river.datasets import synth

from benchmarks import machine
from benchmarks.timing import race, streaming
from cmlp.river import Classifier, Regressor

Samples = list[tuple[dict[Any, Any], Any]]
Streams = dict[str, Iterable[Any]]
LONGEST = 6000  # samples of each stream
FOREST_SEEDS = range(3)
CHUNK = 200  # samples timed at once: a whole number of replay periods


def tuning_streams() -> tuple[Streams, Streams]:
    """The classification and regression streams on which the defaults were chosen."""
    return (
        {
            "Phishing": datasets.Phishing(),
            "Bananas": datasets.Bananas(),
            "ImageSegments": datasets.ImageSegments(),
        },
        {"TrumpApproval": datasets.TrumpApproval(), "Friedman": synth.Friedman(seed=1)},
    )


def held_out_streams() -> tuple[Streams, Streams]:
    """Streams that had no part in that choice."""
    before, after = synth.Sine(0, seed=1), synth.Sine(2, seed=2)
    drift = synth.ConceptDriftStream(before, after, position=LONGEST // 2, width=50, seed=1)
    return (
        {
            "Shuttle": datasets.Shuttle(),
            "Yeast, first label": ((x, y["Class1"]) for x, y in datasets.Yeast()),
            "Agrawal": synth.Agrawal(classification_function=2, seed=1),
            "Hyperplane, drifting": synth.Hyperplane(seed=1, mag_change=0.001),
            "LED, noisy": synth.LED(seed=1, noise_percentage=0.1, irrelevant_features=True),
            "RandomRBF": synth.RandomRBF(seed_model=1, seed_sample=1, n_classes=4),
            "RandomTree": synth.RandomTree(seed_tree=1, seed_sample=1),
            "SEA, noisy": synth.SEA(noise=0.1, seed=1),
            "Sine, abrupt drift": drift,
            "Waveform": synth.Waveform(seed=1),
        },
        {
            "ChickWeights": datasets.ChickWeights(),
            "Planes2D": synth.Planes2D(seed=1),
            "SP500": numeric_features(datasets.SP500Stocks()),
            "WaterFlow, last 3 values": lagged([y for _, y in datasets.WaterFlow()], 3),
        },
    )


def numeric_features(stream: Iterable[Any]) -> Samples:
    return [({k: v for k, v in x.items() if isinstance(v, int | float)}, y) for x, y in stream]


def lagged(series: list[float], lags: int) -> Samples:
    return [(dict(enumerate(series[t - lags : t])), series[t]) for t in range(lags, len(series))]


def scaled(model: base.Estimator) -> base.Estimator:
    return preprocessing.StandardScaler() | model


def score(model: base.Estimator, samples: Samples, classifies: bool) -> float:
    """Accuracy in percent, or the mean absolute error."""
    metric = metrics.Accuracy() if classifies else metrics.MAE()
    return evaluate.progressive_val_score(samples, model, metric).get() * (100 if classifies else 1)


def score_row(stream: Iterable[Any], classifies: bool, seeds: int) -> list[str]:
    samples = list(itertools.islice(stream, LONGEST))
    if classifies:
        binary = {y for _, y in samples} == {False, True}
        linear = linear_model.LogisticRegression() if binary else linear_model.SoftmaxRegression()
        forests = [forest.ARFClassifier(seed=seed) for seed in FOREST_SEEDS]
        ours, show = Classifier, "{:.1f}%".format
    else:
        linear = linear_model.LinearRegression(intercept_lr=0.1)  # as in River's own examples
        forests = [scaled(forest.ARFRegressor(seed=seed)) for seed in FOREST_SEEDS]
        ours, show = Regressor, "{:.3g}".format
    scores = [score(ours(seed=seed), samples, classifies) for seed in range(seeds)]
    return [
        f"{len(samples):,}",
        show(mean(scores)),
        show((min if classifies else max)(scores)),
        show(score(scaled(linear), samples, classifies)),
        show(mean(score(trees, samples, classifies) for trees in forests)),
    ]


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_head(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row("---", *["--:"] * (len(cells) - 1))


def print_scores(streams: Callable[[], tuple[Streams, Streams]], seeds: int) -> None:
    print_head("Stream", "Samples", "cmlp, mean", "cmlp, worst", "Linear", "Forest")
    for group, classifies in zip(streams(), (True, False), strict=True):
        for name, stream in group.items():
            print_row(
                name if classifies else f"{name} (MAE)", *score_row(stream, classifies, seeds)
            )


def print_speed(rounds: int) -> None:
    samples = list(datasets.Phishing())
    chunks = [(samples[end - CHUNK : end],) for end in range(CHUNK, len(samples), CHUNK)]
    models = {
        "`Classifier()`": Classifier(seed=0),
        "`Classifier(replay=0)`": Classifier(replay=0, seed=0),
        "`LogisticRegression()`": linear_model.LogisticRegression(),
        "`LogisticRegression()` after a `StandardScaler()`": scaled(
            linear_model.LogisticRegression()
        ),
    }

    def learn(model: Any, chunk: Samples) -> None:
        for x, y in chunk:
            model.learn_one(x, y)

    def predict(model: Any, chunk: Samples) -> None:
        for x, _ in chunk:
            model.predict_proba_one(x)

    pairs = itertools.product(models, (learn, predict))
    jobs = {
        (name, run): streaming(partial(run, models[name]), chunks, CHUNK) for name, run in pairs
    }
    seconds = race(jobs, rounds, seconds=0.001)
    print_head("Microseconds a call", "`learn_one`", "`predict_proba_one`")
    for name in models:
        print_row(name, *(f"{1e6 * seconds[name, run]:.2f}" for run in (learn, predict)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["speed", "tuning", "held-out"], help="one table")
    parser.add_argument("--seeds", type=int, default=10, help="of cmlp's models (default: 10)")
    parser.add_argument("--rounds", type=int, default=100, help="of timing (default: 100)")
    arguments = parser.parse_args()
    tables = {
        "speed": partial(print_speed, arguments.rounds),
        "tuning": partial(print_scores, tuning_streams, arguments.seeds),
        "held-out": partial(print_scores, held_out_streams, arguments.seeds),
    }
    print(f"Hardware: {machine.describe()}.")
    with machine.cores(1):
        for name in [arguments.only] if arguments.only else tables:
            tables[name]()


if __name__ == "__main__":
    main()
