"""cmlp.river: River's contract, changing streams, refusals, and the defaults' scores."""

import copy
import datetime
import enum
import math
import pickle
import random
from collections import Counter
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import cmlp

pytest.importorskip("river")

from river import checks, compose, datasets, ensemble, evaluate, metrics, preprocessing

from cmlp.river import Classifier, Regressor

both = pytest.mark.parametrize("kind", [Classifier, Regressor])


def points(count, seed=0):
    """Two standard normal features, and whether their signs agree."""
    values = np.random.default_rng(seed).standard_normal((count, 2)).tolist()
    return [({"a": a, "b": b}, a * b > 0) for a, b in values]


def trained(model, samples):
    for x, y in samples:
        model.learn_one(x, y)
    return model


def score(model, samples):
    metric = metrics.Accuracy()
    if not metric.works_with(model):
        metric = metrics.MAE()
    return evaluate.progressive_val_score(samples, model, metric).get()


# ---- River's contract


@both
@pytest.mark.parametrize(
    "settings", [{}, {"hidden_sizes": (), "scale": None, "optimizer": cmlp.SGD(), "replay": 0}]
)
def test_passes_rivers_checks_with_none_skipped(kind, settings):
    model = kind(**settings)
    assert not model._unit_test_skips()
    checks.check_estimator(model)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("stream", "least"),
    [(datasets.Phishing, 0.89), (datasets.Bananas, 0.82), (datasets.ImageSegments, 0.87)],
)
def test_default_classifier_meets_its_targets(stream, least, seed):
    assert score(Classifier(seed=seed), stream()) >= least


@pytest.mark.parametrize("seed", range(3))
def test_default_regressor_meets_its_target(seed):
    assert score(Regressor(seed=seed), datasets.TrumpApproval()) <= 0.6


@pytest.mark.parametrize("scale", ["auto", "standard", "minmax", "maxabs", None])
@pytest.mark.parametrize("drop_zeros", [False, True])
def test_learns_categories_in_a_pipeline(scale, drop_zeros):
    colours = random.Random(0).choices("abcdefgh", k=1000)
    samples = [({"colour": colour}, colour in "adg") for colour in colours]
    encoder = compose.SelectType(str) | preprocessing.OneHotEncoder(drop_zeros=drop_zeros)
    assert score(encoder | Classifier(scale=scale, seed=0), samples) > 0.9


def test_works_in_an_ensemble():
    assert score(ensemble.BaggingClassifier(Classifier(seed=0), 3, seed=0), points(1500)) > 0.85


def test_predicts_before_learning():
    assert Classifier().predict_proba_one({"a": 1}) == {}
    assert Classifier().predict_one({"a": 1}) is None
    assert Regressor().predict_one({"a": 1}) == 0.0
    assert Regressor().network is None


def test_weights_decide_between_conflicting_labels():
    model = Classifier(seed=0)
    samples = [({"a": 1}, "rare", {"w": 9.0}), ({"a": 1}, "common", {"w": 1.0})] * 1000
    evaluate.progressive_val_score(
        [(x, y, dict(w)) for x, y, w in samples], model, metrics.Accuracy()
    )
    assert model.predict_proba_one({"a": 1})["rare"] == pytest.approx(0.9, abs=0.05)


# ---- The network does the arithmetic


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_sample_is_one_step_of_the_network(dtype):
    first, *rest = points(100)
    model = trained(Regressor(dtype=dtype, seed=0), [first])
    twin = copy.deepcopy(model.network)
    for x, y in rest:
        model.learn_one(x, y, w=0.5)
        twin.step([x["a"], x["b"]], float(y), sample_weight=0.5)
    assert model.columns == {"a": 0, "b": 1}
    assert model.network.dtype == dtype
    np.testing.assert_array_equal(model.network.parameters, twin.parameters)


@pytest.mark.parametrize("optimizer", [cmlp.SGD(0.01, momentum=0), cmlp.Adam(0.005)])
def test_other_optimizers_get_scaled_values_too(optimizer):
    samples = [({"a": 1e4 + 100 * x["a"]}, 5e3 + 100 * x["a"]) for x, _ in points(1500)]
    model = trained(Regressor(optimizer=optimizer, seed=0), samples[:1000])
    assert score(model, samples[1000:]) < 10


def test_settings_reach_the_network():
    settings = {"loss": "huber", "optimizer": cmlp.SGD(0.01), "weight_decay": 0.5, "dropout": 0.25}
    network = trained(Regressor([5], activation="relu", **settings), points(1)).network
    assert (network.sizes, network.activations) == ((2, 5, 1), ("relu", "linear"))
    assert {name: network.settings[name] for name in settings} == settings
    replaying = trained(Classifier(replay=3, window=50), points(1)).network.settings
    assert (replaying["replay"], replaying["replay_window"]) == (3, 50)


@both
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_resumes_exactly(kind, duplicate):
    model = trained(kind(window=20), [*points(43), ({"a": 1, "c": 20, "d": "x"}, True)])
    twin = duplicate(model)
    for each in (model, twin):
        trained(each, points(50, seed=1))
    assert twin.network is not model.network
    np.testing.assert_array_equal(model.network.parameters, twin.network.parameters)


def test_memory_is_bounded_by_the_window():
    model = trained(Classifier(window=50), points(300))
    size = len(pickle.dumps(model))
    assert len(pickle.dumps(trained(model, points(3000)))) <= size + 16


# ---- Streams that change


@both
def test_the_order_of_features_changes_no_bit(kind):
    samples = [
        ({**x, ("new", i // 20): i, i // 30: 1.5, "kind": str(i % 50)}, y)
        for i, (x, y) in enumerate(points(99))
    ]
    backwards = [(dict(reversed(x.items())), y) for x, y in samples]
    one, other = trained(kind(seed=0), samples), trained(kind(seed=0), backwards)
    np.testing.assert_array_equal(one.network.parameters, other.network.parameters)


@both
def test_prediction_ignores_unknown_features_and_changes_nothing(kind):
    model = trained(kind(), points(50))
    before = pickle.dumps(model)
    assert model.predict_one({"a": 1, "new": 1e9, "b": "?"}) == model.predict_one({"a": 1})
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("first", [{}, {"noise": 3.0}])
def test_learns_from_features_that_come_late_and_far_from_zero(first):
    model = trained(Classifier(seed=0), [(first, y) for _, y in points(200)])
    late = [({"a": x["a"] + 1e4, "b": x["b"] - 1e4}, y) for x, y in points(2000)]
    assert score(trained(model, late[:1500]), late[1500:]) > 0.9


@pytest.mark.parametrize(("scale", "centre_to_mean"), [("standard", 0), ("auto", 0.6)])
def test_a_missing_measurement_is_its_centre_and_not_zero(scale, centre_to_mean):
    rng = np.random.default_rng(0)
    samples = [({"t": 290 + t, "u": u}, t + u) for t, u in rng.normal(size=(2000, 2)).tolist()]
    model = trained(Regressor(scale=scale, seed=0), samples)
    absent = model.predict_one({"u": 1})
    assert absent == pytest.approx(1, abs=0.25 + centre_to_mean)
    assert absent == model.predict_one({"u": 1, "t": None})
    assert absent == model.predict_one({"u": 1, "t": math.nan})

    gappy = [({"u": x["u"]} if i % 4 == 0 else x, y) for i, (x, y) in enumerate(samples)]
    assert score(trained(model, gappy), samples[:200]) < 0.25


def test_learns_from_absence_itself():
    samples = [({"t": 290 + x["a"]} if y else {}, y) for x, y in points(600)]
    model = trained(Classifier(seed=0), samples)
    assert (model.predict_one({"t": 290}), model.predict_one({})) == (True, False)
    assert model.network.sizes[0] <= 3


@pytest.mark.parametrize("scale", ["maxabs", None])
def test_a_missing_feature_is_zero_where_scaling_keeps_zeros(scale):
    model = trained(Regressor(scale=scale), [*points(50), ({"a": 1}, 0)])
    assert model.predict_one({"a": 1}) == model.predict_one({"a": 1, "b": 0})
    assert model.network.sizes[0] == 2


def test_classes_may_come_at_any_time():
    model = trained(Classifier(seed=0), [({"a": 0}, "zero")])
    assert model.predict_proba_one({"a": 0}) == {"zero": 1.0}
    labels = ["zero", 1, (2, "two"), 3.5]
    for known in range(2, 5):
        trained(model, [({"a": i % known}, labels[i % known]) for i in range(400)])
        assert model.classes == labels[:known]
        assert [model.predict_one({"a": a}) for a in range(known)] == labels[:known]


def test_a_class_takes_no_probability_before_it_is_learned():
    model = trained(Classifier(seed=0), points(200))
    before = model.predict_proba_one({"a": 1, "b": 1})
    with pytest.raises(cmlp.DivergenceError):
        model.learn_one({"a": 1, "b": 1}, "new", w=1e30)
    assert model.predict_proba_one({"a": 1, "b": 1}) == pytest.approx(before, rel=1e-5)
    model.learn_one({"a": 1, "b": 1}, "new", w=0)
    assert "new" not in model.predict_proba_one({"a": 1, "b": 1})
    model.learn_one({"a": 1, "b": 1}, "new")
    assert model.predict_proba_one({"a": 1, "b": 1})["new"] > 0


@pytest.mark.parametrize("share_present", [1, 0.3])
@pytest.mark.parametrize(("level", "step"), [(1_700_000_000, 10), (1.0, 1e-7)])
def test_values_that_differ_in_their_eighth_digit_are_told_apart(level, step, share_present):
    rng = random.Random(0)
    labels = rng.choices([0, 1], k=3000)
    samples = [({"t": 20 * (level + step * y)}, y) for y in labels]
    gappy = [sample if rng.random() < share_present else ({}, 2) for sample in samples]
    assert score(trained(Classifier(seed=0), gappy), samples[:100]) > 0.95


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e4), (1, 1.7e9)])
def test_units_do_not_matter(unit, offset):
    plain = [(x, x["a"] * x["b"]) for x, _ in points(1000)]
    moved = [({k: v * unit + offset for k, v in x.items()}, y * unit) for x, y in plain]
    expected = score(Regressor(seed=0), plain)
    assert score(Regressor(seed=0), moved) / unit == pytest.approx(expected, rel=0.1)


def test_an_outlier_in_x_gives_a_bounded_prediction():
    model = trained(Regressor(seed=0), [(x, x["a"]) for x, _ in points(500)])
    assert abs(model.predict_one({"a": 1e12, "b": 0})) < 20


def test_follows_a_reversed_concept():
    reversed_ = [(x, not y) for x, y in points(1500, seed=1)]
    model = trained(Classifier(window=200, seed=0), points(1500) + reversed_[:1000])
    assert score(model, reversed_[1000:]) > 0.9


# ---- Categories and words

Colour = enum.IntEnum("Colour", "RED GREEN BLUE")


@pytest.mark.parametrize("kinds", ["rgb", list(Colour), [(0, 1), b"b", frozenset()], [3, 1, 2]])
def test_learns_categories_ints_and_bools_with_no_encoder(kinds):
    rng = random.Random(0)
    events = [{"kind": rng.choice(kinds), "flip": rng.random() < 0.5} for _ in range(1500)]
    samples = [(x, (x["kind"] == kinds[2]) != x["flip"]) for x in events]
    assert score(trained(Classifier(seed=0), samples[:1200]), samples[1200:]) > 0.98


def test_a_regressor_takes_kalman_unless_it_cannot():
    samples = [(x, float(y)) for x, y in points(3)]
    usual, decaying = (trained(Regressor(weight_decay=d), samples).network for d in (0, 0.01))
    assert (usual.settings["optimizer"], usual.settings["replay"]) == (cmlp.Kalman(), 0)
    assert (decaying.settings["optimizer"], decaying.settings["replay"]) == (cmlp.SGD(), 4)
    with pytest.raises(ValueError, match="expected the Kalman optimizer; got SGD"):
        Regressor(weight_decay=0.01).predict_dist_one({})


def test_a_regressors_distribution_is_calibrated():
    model, rng, inside = Regressor(seed=0), random.Random(0), []
    assert model.predict_dist_one({"a": 1}).sigma == pytest.approx(1e30)
    for x, _ in points(1500):
        y, belief = 50 * x["a"] + rng.gauss(1000, 5), model.predict_dist_one(x)
        assert belief.mu == model.predict_one(x)
        inside.append(abs(y - belief.mu) < 1.645 * belief.sigma)
        model.learn_one(x, y)
    assert 0.87 < np.mean(inside[300:]) < 0.93
    assert belief.sigma == pytest.approx(5, rel=0.3)


def test_a_category_is_apart_from_a_number_of_that_name():
    model = trained(Classifier(), [({"a": "b"}, 0), ({("a", "b"): 2, "a": 3}, 1)])
    assert model.network.sizes[0] == 3


def messages(count, weight):
    """Ten words of 5,000, one of which gives the label away."""
    rng = random.Random(0)
    for label in rng.choices([0, 1], k=count):
        words = [*rng.sample(range(5000), 9), ("cue", label, rng.randrange(20))]
        yield {word: weight(rng) for word in words}, label


def test_few_words_with_fractional_weights_are_taken_for_measurements():
    samples = list(messages(3000, lambda r: r.random()))
    model = trained(Classifier(seed=0), samples[:2500])
    assert score(model, samples[2500:]) > 0.8
    assert model.network.sizes[0] - len(model.columns) <= 64 + 11  # beyond the size of an event


@pytest.mark.parametrize("weight", [lambda r: 1, lambda r: r.randint(1, 3)])
def test_words_are_learned_as_sparse_counts(weight):
    samples = list(messages(3000, weight))
    model = trained(Classifier(seed=0), samples[:2500])
    assert score(model, samples[2500:]) > 0.8
    assert model.network.sizes[0] == len(model.columns)  # None has a flag.
    word = next(iter(samples[0][0]))
    assert model.predict_proba_one({}) == pytest.approx(model.predict_proba_one({word: 0}))


def test_few_of_a_large_vocabulary_become_measurements():
    model = trained(Classifier(seed=0), messages(500, lambda r: 100 * r.random()))
    assert model.network.sizes[0] - len(model.columns) <= 64 + 10 + 1


def test_features_beyond_the_bound_share_inputs_and_are_still_learned():
    model = trained(Classifier(max_features=500, seed=0), [({i: 1}, i % 2) for i in range(500)])
    late = [
        ({"word": str(i % 10)}, i % 10 // 5) for i in random.Random(0).sample(range(1500), 1500)
    ]
    assert score(trained(model, late[:1000]), late[1000:]) > 0.95
    assert model.network.sizes[0] == len(model.columns) == 500


# ---- Input


@pytest.mark.parametrize(
    "one", [1, True, np.True_, np.float32(1), np.uint8(1), Decimal(1), Fraction(1)]
)
def test_takes_any_real_number_and_any_mapping(one):
    model = trained(Regressor(), points(20))
    assert model.predict_one(Counter(a=one)) == model.predict_one({"a": 1.0})


@pytest.mark.parametrize("count", [0, 30])
@pytest.mark.parametrize(
    ("kind", "x", "y", "w", "error", "message"),
    [
        (Classifier, {"z": datetime.date.min}, "new", 1, TypeError, "feature 'z'.*as numbers"),
        (Classifier, {"z": np.timedelta64(1, "s")}, "new", 1, TypeError, "'z'.*as numbers"),
        (Classifier, {"z": [1.0]}, "new", 1, TypeError, "feature 'z' to be a number"),
        (Classifier, {"z": np.complex64(1)}, "new", 1, TypeError, "feature 'z' to be a number"),
        (Classifier, {"z": math.inf}, "new", 1, ValueError, "feature 'z' to be finite"),
        (Classifier, {"z": 1e39}, "new", 1, ValueError, "feature 'z' to be finite and within"),
        (Classifier, {"z": 10**400}, "new", 1, ValueError, "feature 'z' to be finite"),
        (Classifier, {}, None, 1, ValueError, "missing value None"),
        (Classifier, {}, math.nan, 1, ValueError, "missing value nan"),
        (Classifier, {}, ["list"], 1, TypeError, "unhashable"),
        (Classifier, {}, "new", math.nan, ValueError, "w to be finite"),
        (Regressor, {}, math.nan, 1, ValueError, "y to be finite"),
        (Regressor, {}, None, 1, TypeError, "y to be a number; got None"),
        (Regressor, {}, "3", 1, TypeError, "y to be a number; got '3'"),
        (Regressor, {}, 1, "2", TypeError, "w to be a number"),
    ],
)
def test_a_refused_sample_changes_nothing(count, kind, x, y, w, error, message):
    model = trained(kind(), points(count))
    before = pickle.dumps(model)
    with pytest.raises(error, match=message):
        model.learn_one({"a": 1, "new feature": 2, "new category": "x", **x}, y, w)
    assert pickle.dumps(model) == before


def test_a_sample_that_diverges_is_not_kept():
    model = trained(Classifier(), points(30))
    with pytest.raises(cmlp.DivergenceError):
        model.learn_one({"a": 1, "b": 1}, "new", w=1e30)
    assert set(model.classes) == {False, True}
    assert score(model, points(1500)) > 0.85


@both
def test_refuses_features_that_are_not_a_dict(kind):
    with pytest.raises(TypeError, match=r"dict of features; got \[1, 2\]"):
        kind().predict_one([1, 2])


@both
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hidden_sizes": 8}, "hidden_sizes"),
        ({"replay": -1}, "replay"),
        ({"window": 0}, "window"),
        ({"max_features": 0}, "max_features"),
        ({"scale": "robust"}, "scale"),
        ({"activation": "step"}, "step"),
        ({"optimizer": "adam"}, "optimizer"),
    ],
)
def test_bad_settings_are_refused_at_once(kind, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kind(**settings)
