"""Each Python example runs as a user would run it, and shows what the manual says that it shows."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from toolchain import EXAMPLES, run


@pytest.fixture
def example(tmp_path):
    """Runs a script, and returns what it printed."""

    def output_of(name, *arguments):
        script = EXAMPLES / f"{name}.py"
        source = script.read_text(encoding="utf-8")
        for package in "matplotlib", "sklearn":
            if package in source:
                pytest.importorskip(package)
        environment = {"MPLBACKEND": "agg", "OMP_NUM_THREADS": "1"}
        output = run(Path(sys.executable), script, *arguments, cwd=tmp_path, env=environment)
        if "matplotlib" in source:
            assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        return output

    return output_of


@pytest.fixture(scope="module")
def fashion_mnist():
    try:
        runpy.run_path(EXAMPLES / "fashion_data.py")["load"]()
    except FileNotFoundError as error:
        pytest.skip(str(error))


def numbers(pattern, output):
    return [float(number) for number in re.findall(pattern.replace("#", r"([\d.]+)"), output)]


def test_digits(example):
    output = example("digits")
    assert "samples per second" in output
    assert numbers("accuracy: #%", output)[0] >= 96


def test_decision_boundary(example):
    line, _, deep = numbers("#%", example("decision_boundary"))
    assert line < 70
    assert deep >= 99


def test_approximation(example):
    few, many, built = numbers("error #", example("approximation"))
    assert many < few / 2
    assert max(many, built) < 0.1


def test_overfitting(example):
    plain, decay, dropout = numbers("loss #", example("overfitting"))
    assert max(decay, dropout) < 0.75 * plain


def test_drift(example):
    stopped, learning = numbers("#%", example("drift"))
    assert stopped < 70
    assert learning > 90


def test_agent(example):
    assert sorted(numbers("lasted # steps", example("agent")))[1] >= 195


def test_bandit(example):
    fixed, learned, ideal = numbers("#%", example("bandit"))
    assert learned > (fixed + ideal) / 2


def test_curious_bandit(example):
    fixed, _, ideal, curious = numbers("#%", example("curious_bandit"))
    assert curious > (fixed + 3 * ideal) / 4


def test_forecast(example):
    assert 85 <= numbers("#%", example("forecast"))[0] <= 95


def test_anomalies(example):
    caught, false_alarms = numbers("#%", example("anomalies"))
    assert caught > 75
    assert false_alarms < 2


@pytest.mark.usefixtures("fashion_mnist")
class TestOnFashionMnist:
    def test_fashion(self, example):
        assert numbers("accuracy: #%", example("fashion", "--epochs", 2))[0] > 84

    def test_hidden_features(self, example):
        assert len(set(numbers("#", example("hidden_features")))) == 10

    def test_pretraining(self, example):
        output = example("pretraining", "--seeds", 2, "--unlabelled", 1000, "--labels", 100)
        plain, pretrained = numbers("#%", output)
        assert min(plain, pretrained) > 60
