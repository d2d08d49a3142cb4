"""What earlier releases pickled opens whole, and goes on training."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from fixtures.write_pickles import EVENTS, LABELS, X, Y, learn, predictions
from numpy.testing import assert_allclose

import cmlp

pytest.importorskip("numpy", "2", "the arrays in these pickles are NumPy 2's")
FOLDER = Path(__file__).with_name("fixtures") / "pickles_0.1.0"
NAMES = "network", "sklearn_classifier", "sklearn_regressor"


def unpickle(name):
    if name != "network":
        pytest.importorskip(name.partition("_")[0])
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
@pytest.mark.parametrize("name", NAMES)
def test_it_predicts_and_trains_as_it_did(name):
    known = json.loads((FOLDER / f"{name}.json").read_text())
    opened = unpickle(name)
    for model in opened, pickle.loads(pickle.dumps(opened)):
        assert_allclose(predictions(model), known["before"], rtol=1e-5)
        assert_allclose(predictions(learn(model)), known["after_a_pass"], rtol=1e-4)


@pytest.mark.parametrize("name", ["river_classifier", "river_regressor"])
def test_a_river_estimator_predicts_as_it_did_and_goes_on_learning(name):
    known = json.loads((FOLDER / f"{name}.json").read_text())
    opened = unpickle(name)

    def error(model):
        if name == "river_regressor":
            return np.abs([model.predict_one(x) for x in EVENTS] - Y).mean()
        shares = [model.predict_proba_one(x)[y] for x, y in zip(EVENTS, LABELS, strict=True)]
        return -np.log(shares).mean()

    assert opened.columns == {"a": 0, "b": 1, "c": 2}
    assert opened.network.samples == opened.network.settings["replay_window"] == 16
    assert opened.clone().network is None
    assert isinstance(opened.clone().optimizer, cmlp.SGD | cmlp.Adam)
    for model in opened, pickle.loads(pickle.dumps(opened)):
        assert_allclose(predictions(model), known["before"], rtol=1e-5)
        before = error(model)
        assert error(learn(learn(model))) < 0.8 * before
        model.learn_one({"a": 1, "sky": "clear"}, 1.5)
        assert model.columns["sky", "clear"] == 4


def test_a_network_keeps_its_attributes():
    net = unpickle("network")
    notes = net.notes
    assert (net.epochs, net.samples, len(notes["history"].loss)) == (2, 80, 2)
    assert notes["schedules"] == [cmlp.StepDecay(2), cmlp.CosineDecay(3), cmlp.PlateauDecay(4)]
    assert_allclose(notes["scaler"].mean, X.mean(axis=0), rtol=1e-6)
    assert repr(notes["history"]).startswith("<History of 2 epochs")
    again = cmlp.Network([3, 1], optimizer=notes["optimizer"], scale="standard")
    assert np.isfinite(again.step(X, Y))
    assert again.learning_rate == 0.1
