"""Making a network, and reading and assigning its state."""

import numpy as np
import pytest
from support import make_data, refused, state

import cmlp
from cmlp import SGD, Adam, Network

EVERYTHING = {
    "hidden": ["tanh", "silu"],
    "output": "linear",
    "loss": "huber",
    "optimizer": Adam(0.01, 0.8, 0.9, 1e-6),
    "dropout": [0.1, 0.2],
    "weight_decay": 0.01,
    "decay_biases": False,
    "clip_norm": 2.0,
    "init": "he",
    "scale": "minmax",
    "scale_targets": True,
    "scale_window": 50,
    "missing": True,
    "replay": 2,
    "replay_window": 30,
    "dtype": "float64",
    "precision": None,
    "steady": True,
    "seed": 2**64 - 1,
    "threads": 3,
}
BAD_VALUES = [
    ({"sizes": [3]}, "at least two sizes"),
    ({"sizes": [3, 0, 2]}, "each size of at least 1; got 0"),
    ({"sizes": [3, 2**40]}, r"at most.*got sizes=\[3, 1099511627776\]"),
    ({"sizes": [2**20, 2**20]}, r"2\^31 parameters"),
    ({"sizes": [1] * 2000}, "1024 layers"),
    ({"sizes": [3, 1], "output": "softmax"}, "two outputs.*use a sigmoid"),
    ({"sizes": [3, 1], "hidden": "gelu"}, "got 'gelu'"),
    ({"sizes": [3, 1], "dropout": 2}, "dropout.*got 2"),
    ({"hidden": "gelu"}, "one of .*'relu'.*got 'gelu'"),
    ({"hidden": "softmax"}, "for the output only"),
    ({"hidden": "exp"}, "for the output only"),
    ({"hidden": ["relu", "relu"]}, r"one entry per hidden layer \(1\); got 2"),
    ({"loss": "mse"}, "'squared_error'.*got 'mse'"),
    ({"loss": "cross_entropy"}, "cross_entropy needs softmax or sigmoid.*'linear'"),
    ({"loss": "poisson", "output": "sigmoid"}, "poisson needs exp"),
    ({"loss": "huber", "output": "softmax"}, "does not suit"),
    *(({"optimizer": SGD(rate)}, f"got learning_rate={rate}") for rate in (-1, np.nan, np.inf)),
    ({"optimizer": SGD(momentum=1)}, "got momentum=1.0"),
    ({"optimizer": SGD(momentum=0, nesterov=True)}, "above 0 for nesterov"),
    ({"optimizer": Adam(beta2=1)}, "beta2=1.0"),
    ({"optimizer": Adam(epsilon=0)}, "epsilon=0.0"),
    ({"weight_decay": -0.1}, "got weight_decay=-0.1"),
    ({"weight_decay": 10**400}, "weight_decay to be finite"),
    *(({"dropout": p}, "dropout of at least 0 and below 1") for p in (1, -0.1, np.nan)),
    ({"dropout": [0.1, 0.1]}, "one entry per hidden layer"),
    *(({"clip_norm": norm}, "positive, finite clip_norm") for norm in (0, -1, np.inf)),
    ({"init": "xavier"}, "'glorot'.*got 'xavier'"),
    ({"scale": "robust"}, "'standard', 'auto'; got 'robust'"),
    ({"scale_targets": True, "output": "sigmoid"}, "needs a linear output"),
    ({"scale_window": 100, "scale": None, "scale_targets": False}, "together with a scaler"),
    ({"scale_window": 100, "optimizer": SGD(0.1)}, "together with a scaler"),
    ({"scale_targets": "standard"}, "'auto'; got 'standard'"),
    ({"precision": "float16"}, "'bfloat16'; got 'float16'"),
    ({"optimizer": SGD(momentum=-1)}, "got momentum=-1.0"),
    ({"scale_window": 1, "scale": "standard"}, "scale_window of at least 2; got 1"),
    *(({"dtype": name}, "'float32', 'float64'") for name in ("float16", int, "f4,,", "x", None)),
    ({"seed": -1}, "seed of at least 0"),
    ({"seed": 2**64}, "seed from 0 to"),
    ({"threads": 0}, "threads from 1"),
]
BAD_TYPES = [
    ({"sizes": 3}, "list such as"),
    ({"sizes": [3, 2.0]}, "each size to be an integer; got 2.0"),
    ({"hidden": np.tanh}, "an activation to be one of"),
    ({"optimizer": "adam"}, r"cmlp.Adam\(...\).*got 'adam'"),
    ({"optimizer": Adam}, r"cmlp.Adam\(...\)"),
    ({"optimizer": Adam(None)}, "learning_rate to be a number"),
    ({"optimizer": SGD("0.1")}, "learning_rate to be a number"),
    ({"weight_decay": True}, "weight_decay to be a number"),
    ({"decay_biases": "no"}, "True or False"),
    ({"missing": 1}, "missing to be True or False"),
    ({"scale_targets": None}, "True or False"),
    ({"scale": True}, "'minmax'"),
    ({"seed": 0.5}, "seed to be an integer"),
]


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [(ValueError, *case) for case in BAD_VALUES] + [(TypeError, *case) for case in BAD_TYPES],
)
def test_impossible_settings(kind, settings, message):
    with pytest.raises(kind, match=message):
        Network(**{"sizes": [3, 4, 2], **settings})


def test_settings_and_repr_make_the_same_network():
    net = Network([3, 5, 4, 2], **EVERYTHING)
    assert net.settings == EVERYTHING
    assert state(eval(repr(net), vars(cmlp))) == state(net)


def test_repr_leaves_out_defaults():
    net = Network([2, 3, 1], hidden="tanh", seed=7)
    assert repr(net) == "Network([2, 3, 1], hidden='tanh', loss='squared_error', seed=7)"


@pytest.mark.parametrize(
    ("optimizer", "shown"),
    [
        (SGD(adaptive=True), None),
        (SGD(0.1), "SGD(learning_rate=0.1, momentum=0.9)"),
        (SGD(0.1, 0, adaptive=False), "SGD(learning_rate=0.1, momentum=0.0)"),
        (SGD(0.1, adaptive=True), "SGD(learning_rate=0.1, adaptive=True)"),
        (SGD(momentum=0.25), "SGD(momentum=0.25)"),
        (SGD(nesterov=True), "SGD(nesterov=True)"),
    ],
)
def test_sgd_comes_back_as_it_was_given(optimizer, shown):
    net = Network([2, 1], optimizer=optimizer, seed=7)
    assert net.settings["optimizer"] == optimizer
    assert repr(net).endswith(f"'squared_error', {f'optimizer={shown}, ' if shown else ''}seed=7)")
    assert state(eval(repr(net), vars(cmlp))) == state(net)


def test_plain_sgd_needs_a_rate():
    with pytest.raises(ValueError, match="expected a learning_rate with adaptive=False"):
        SGD(adaptive=False)
    with pytest.raises(TypeError, match="adaptive to be True or False"):
        SGD(0.1, adaptive="no")


def test_the_rate_is_a_number_and_none_restores_the_default():
    net, plain = Network([3, 2]), Network([3, 2], optimizer=SGD(0.01))
    default = net.learning_rate
    net.partial_fit(*make_data(net, 9), batch_size=4)
    assert net.learning_rate == default > 0
    net.learning_rate /= 2
    assert net.settings["optimizer"] == SGD(default / 2, adaptive=True)
    net.learning_rate = plain.learning_rate = None
    assert net.learning_rate == plain.learning_rate == default
    assert (net.settings["optimizer"], plain.settings["optimizer"]) == (SGD(), SGD(momentum=0.9))


def test_threads_can_be_assigned(tmp_path):
    Network([3, 2], threads=4).save(tmp_path / "model")
    net = cmlp.load(tmp_path / "model")
    for count in 2, None:
        net.threads = count
        assert net.threads == net.settings["threads"] == count


def test_settings_may_come_from_numpy():
    given = {name: np.array(value)[()] for name, value in EVERYTHING.items()}
    net = Network(np.array([3, 5, 4, 2]), **{**given, "dtype": np.float64})
    assert state(net) == state(Network([3, 5, 4, 2], **EVERYTHING))


def test_the_default_loss_suits_the_output():
    outputs = "softmax", "sigmoid", "exp", "tanh"
    losses = [Network([2, 2], output=output).settings["loss"] for output in outputs]
    assert losses == ["cross_entropy", "cross_entropy", "poisson", "squared_error"]


@pytest.mark.parametrize(
    ("init", "output", "bound"),
    [
        ("fan_in", "relu", 1 / 200),
        ("glorot", "relu", 6 / 500),
        ("he", "tanh", 6 / 200),
    ],
)
def test_initial_weights_are_uniform(init, output, bound):
    net = Network([200, 300], output=output, init=init, seed=0)
    weights, biases = net.weights[0] / bound**0.5, net.biases[0] / bound**0.5
    assert 0.999 < abs(weights).max() <= 1
    np.testing.assert_allclose(np.histogram(weights, 10, (-1, 1))[0], 6000, rtol=0.05)
    assert abs(biases).max() == pytest.approx(1 if init == "fan_in" else 0, abs=0.02)


@pytest.mark.parametrize(("hidden", "bound"), [("relu", 6 / 200), ("tanh", 3 / 200)])
def test_by_default_inner_layers_suit_their_activation(hidden, bound):
    weights = Network([5, 200, 300, 1], hidden=hidden, seed=0).weights[1] / bound**0.5
    assert 0.999 < abs(weights).max() <= 1
    np.testing.assert_allclose(np.histogram(weights, 10, (-1, 1))[0], 6000, rtol=0.05)


def test_seeds(isa):
    def drawn(**settings):
        return Network([5, 5, 5, 5], init="he", **settings)

    unseeded = drawn()
    assert unseeded.seed != drawn().seed
    assert state(drawn(seed=unseeded.seed)) == state(unseeded)
    assert not np.isin(drawn(seed=1).weights, drawn(seed=2).weights).any()
    assert len(np.unique(drawn(seed=1).weights)) == 75
    precise = drawn(seed=1, dtype="float64").parameters
    np.testing.assert_array_equal(precise.astype("float32"), drawn(seed=1).parameters)


@pytest.fixture
def net():
    net = Network([3, 4, 2], optimizer=SGD(0.01), seed=0)  # unscaled, so assignments are exact
    net.partial_fit(*make_data(net, 5))
    net.step({0: 1}, [0, 0])
    return net


def test_the_order_of_the_parameters(net):
    net.parameters = range(26)
    assert net.weights[0][1].tolist() == [3, 4, 5]
    assert net.weights[1][1].tolist() == [20, 21, 22, 23]
    assert [b.tolist() for b in net.biases] == [[12, 13, 14, 15], [24, 25]]


def test_gradients_come_like_the_parameters(net):
    data = make_data(net, 5)
    weights, biases = net.gradients(*data)
    net.parameters = net.gradients(*data, flat=True)
    np.testing.assert_equal((weights, biases), (net.weights, net.biases))


def test_reads_are_read_only_copies(net):
    arrays = [net.parameters, *net.weights, *net.biases, *net.optimizer_state.values()]
    kept = [array.copy() for array in arrays]
    net.step([1, 2, 3], [4, 5])
    np.testing.assert_equal(arrays, kept)
    assert not any(array.flags.writeable for array in arrays)


def test_assigning_keeps_the_rest(net):
    velocity, biases = net.optimizer_state, net.biases
    net.weights = [np.ones((4, 3)), [[2] * 4] * 2]
    assert net.weights[1].tolist() == [[2] * 4] * 2
    np.testing.assert_equal((net.optimizer_state, net.biases), (velocity, biases))


@pytest.mark.parametrize(
    ("name", "value", "kind", "message"),
    [
        ("parameters", np.zeros(25), ValueError, r"shape \(26,\); got \(25,\)"),
        ("parameters", 0, ValueError, r"got \(\)"),
        ("parameters", [0] * 25 + [1e39], ValueError, r"finite.*1e\+39 at flat index 25"),
        ("weights", [np.ones((4, 3))], ValueError, r"one array per layer \(2\); got 1"),
        ("weights", [np.ones((4, 3)), np.ones((4, 2))], ValueError, r"\[1\] of shape \(2, 4\)"),
        ("weights", 0, TypeError, "list of arrays"),
        ("biases", [np.ones(4), 0], ValueError, r"biases\[1\] of shape \(2,\)"),
        ("biases", [np.ones(4), [0, np.nan]], ValueError, "finite"),
        ("biases", [np.ones(4), ["0", "1"]], TypeError, "real numbers"),
        ("learning_rate", -1, ValueError, "got -1.0"),
        ("learning_rate", np.nan, ValueError, "got nan"),
        ("learning_rate", "0.1", TypeError, "to be a number"),
        ("weight_decay", -1, ValueError, "got -1.0"),
        ("frozen_layers", 3, ValueError, "from 0 to 2; got 3"),
        ("frozen_layers", -1, ValueError, "from 0 to 2; got -1"),
        ("frozen_layers", True, TypeError, "integer"),
        ("threads", 0, ValueError, "threads from 1"),
        ("missing", True, AttributeError, "missing is fixed"),
        ("dropout", 0.5, AttributeError, "dropout is fixed"),
        ("momentum", 0.5, AttributeError, "momentum is fixed"),
    ],
)
def test_bad_assignments(net, name, value, kind, message):
    with refused(net, kind, message):
        setattr(net, name, value)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda net: net.transform([1, 2, 3], 1), ValueError, "layer from -1 to 0; got 1"),
        (lambda net: net.input_gradient([1, 2, 3], 2), ValueError, "output from -2 to 1; got 2"),
        (lambda net: net.grow(-1), ValueError, "inputs of at least 0"),
        (lambda net: net.grow(1, 2**40), ValueError, "at most"),
        (lambda net: net.grow(outputs=1.0), TypeError, "integer"),
        (lambda net: net.partial_fit([1, 2, 3], [4, 5], batch_size=0), ValueError, "at least 1"),
        (lambda net: net.partial_fit([1, 2, 3], [4, 5], batch_size=1.0), TypeError, "integer"),
        (lambda net: net.__init__([1, 1]), TypeError, "only once"),
    ],
)
def test_bad_arguments(net, call, kind, message):
    with refused(net, kind, message):
        call(net)


def test_negative_indices_count_from_the_end():
    net, x = Network([3, 4, 5, 2], hidden="tanh"), [1, 2, 3]
    np.testing.assert_array_equal(net.transform(x), net.transform(x, 1))
    np.testing.assert_array_equal(net.transform(x, -2), net.transform(x, 0))
    np.testing.assert_array_equal(net.input_gradient(x, -1), net.input_gradient(x, 1))


def test_a_linear_model_has_no_features():
    with pytest.raises(ValueError, match="expected a hidden layer"):
        Network([3, 2]).transform([1, 2, 3])


def test_a_network_that_was_never_initialised():
    with pytest.raises(TypeError, match="never initialised"):
        Network.__new__(Network).predict([1])


@pytest.mark.parametrize(
    ("optimizer", "names"),
    [(SGD(momentum=0), []), (SGD(0.1), ["velocity"]), (Adam(), ["first_moment", "second_moment"])],
)
def test_the_names_of_the_optimizers_state(optimizer, names):
    assert list(Network([2, 2], optimizer=optimizer).optimizer_state) == names


def test_only_sgd_has_an_automatic_rate():
    net = Network([2, 2], optimizer=Adam())
    with refused(net, ValueError, "None, which only SGD takes"):
        net.learning_rate = None


def test_a_new_input_changes_nothing_until_it_is_trained():
    net = Network([3, 4, 2], hidden="tanh", scale="standard", scale_targets=True, seed=0)
    x, y = make_data(net, 20)
    net.partial_fit(x, y)
    before = net.predict(x)
    net.grow(inputs=14, outputs=1)
    x = np.c_[x, make_data(net, 20, seed=1)[0][:, :14]]
    assert net.sizes == (17, 4, 3)
    np.testing.assert_allclose(net.predict(x), np.c_[before, np.zeros(20)], rtol=1e-6)
    net.step(x, np.c_[y, x[:, -1]])
    assert net.weights[0].all()
    assert net.scaler.samples.tolist() == [40] * 3 + [20] * 14
