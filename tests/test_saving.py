"""save, load, pickle and copy."""

import copy
import json
import os
import pickle
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from fixtures.write_automatic import CHECKPOINTS, HELD_OUT, stream
from support import assert_close, make_data, state

import cmlp

FIXTURES = Path(__file__).with_name("fixtures")
# What a network of version 1 left out of its repr.
OLD_DEFAULTS = {"Network": partial(cmlp.Network, scale=None, scale_targets=False)}


@pytest.fixture
def net():
    net = cmlp.Network([3, 4, 2], dropout=0.2, scale="maxabs", scale_targets=True, seed=0)
    net.partial_fit(*make_data(net, 5))
    net.fit(*make_data(net, 5), epochs=2)
    net.step({0: 1}, [0, 0])
    net.frozen_layers = 1
    return net


@pytest.fixture
def path(net, tmp_path):
    net.save(tmp_path / "model.cmlp")
    return tmp_path / "model.cmlp"


def test_every_kind_of_copy_goes_on_exactly_and_apart(net, path):
    copies = [cmlp.load(path), copy.copy(net), copy.deepcopy(net)]
    copies += [pickle.loads(pickle.dumps(net, n)) for n in range(pickle.HIGHEST_PROTOCOL + 1)]
    for each in net, *copies:
        assert (each.frozen_layers, each.epochs, each.samples) == (1, 2, 16)
        each.frozen_layers = 0
        each.fit(*make_data(net, 9), epochs=2, batch_size=2)
    assert {state(each) for each in copies} == {state(net)}


class Labelled(cmlp.Network):
    def __init__(self, labels):
        super().__init__([2, len(labels)], output="softmax")
        self.labels = labels


def test_a_subclass_keeps_its_type_and_attributes():
    net = Labelled(["no", "yes"])
    for each in copy.deepcopy(net), pickle.loads(pickle.dumps(net)):
        assert (type(each), each.labels, each.seed) == (Labelled, net.labels, net.seed)
        assert each.labels is not net.labels


class Slotted(cmlp.Network):
    __slots__ = ("note",)


class Forgetful(cmlp.Network):
    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "hook"}


def test_a_subclass_chooses_what_is_pickled():
    slotted, forgetful = Slotted([1, 1]), Forgetful([1, 1])
    slotted.note, slotted.other, forgetful.note, forgetful.hook = "a", "b", "c", lambda: None
    slotted, forgetful = pickle.loads(pickle.dumps([slotted, forgetful]))
    assert (slotted.note, slotted.other, vars(forgetful)) == ("a", "b", {"note": "c"})


@pytest.mark.parametrize("form", [str, Path, os.fsencode])
def test_forms_of_path(net, tmp_path, form):
    path = form(tmp_path / "mødel 模型")
    net.save(path)
    assert state(cmlp.load(path)) == state(net)


def test_saving_replaces_the_file_whole_and_leaves_nothing_else(path):
    old, other = path.read_bytes(), cmlp.Network([1, 1])
    os.link(path, path.with_name("old"))
    other.save(path)
    assert state(cmlp.load(path)) == state(other)
    assert path.with_name("old").read_bytes() == old
    assert sorted(os.listdir(path.parent)) == [path.name, "old"]


@pytest.mark.parametrize("saving", [True, False], ids=["save", "load"])
def test_bad_paths(net, tmp_path, saving):
    use = net.save if saving else cmlp.load
    with pytest.raises(FileNotFoundError, match="absent"):
        use(tmp_path / "absent" / "model")
    with pytest.raises((IsADirectoryError, PermissionError)):
        use(tmp_path)
    with pytest.raises(ValueError, match="NUL"):
        use(f"{tmp_path}/a\0b")
    with pytest.raises(TypeError, match="PathLike"):
        use(None)
    assert not os.listdir(tmp_path)


def assert_refused(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"{path.name}.*({message})"):
        cmlp.load(path)


def test_a_file_cut_anywhere(path):
    whole = path.read_bytes()
    for size in range(len(whole)):
        assert_refused(path, whole[:size], "truncated")


def test_a_file_altered_anywhere(path):
    whole = path.read_bytes()
    # The magic, the version and the size take 8 bytes each.
    messages = ["not a cmlp model", "newer format|corrupt", "truncated|corrupt", "corrupt"]
    for at in range(len(whole)):
        altered = bytearray(whole)
        altered[at] ^= 1 << at % 8
        assert_refused(path, altered, messages[min(at // 8, 3)])
    assert_refused(path, whole + b"\0", "corrupt")


def test_a_newer_format(path):
    whole = path.read_bytes()
    assert whole[-4:] == zlib.crc32(whole[:-4]).to_bytes(4, "little")
    body = whole[:8] + (4).to_bytes(8, "little") + whole[16:-4]
    assert_refused(path, body + zlib.crc32(body).to_bytes(4, "little"), "newer format: upgrade")


def test_load_does_not_unpickle(net, path):
    assert_refused(path, pickle.dumps(net), "not a cmlp model")


def test_a_damaged_pickle(net):
    with pytest.raises(ValueError, match="corrupt"):
        pickle.loads(pickle.dumps(net).replace(b"relu", b"tanh"))


def fixtures(pattern, is_wanted=bool):
    paths = sorted(path for path in FIXTURES.glob(f"{pattern}.cmlp") if is_wanted(path.name))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


def open_fixture(path):
    """It has what was saved."""
    net, known = cmlp.load(path), json.loads(path.with_suffix(".json").read_text())
    assert (net.samples, net.epochs) == (known["samples"], 2)
    assert_close(net.predict(known["x"]), np.array(known["predictions"]))
    return net, known


# Version 2 had other rules for adaptive steps and automatic scaling.
BY_OLD_RULES = "v2_adam", "v2_adaptive", "v2_defaults", "v2_images"


@fixtures("v2_*", lambda name: name.startswith(BY_OLD_RULES))
def test_files_from_under_other_rules_go_on_learning(path, isa):
    net, known = open_fixture(path)
    assert repr(net) == repr(eval(known["repr"], vars(cmlp)))
    before = net.loss(known["x"], known["y"])
    net.fit(known["x"], known["y"], epochs=20, batch_size=1)
    assert net.loss(known["x"], known["y"]) < before


@fixtures("v?_*_float??", lambda name: not name.startswith(BY_OLD_RULES))
def test_files_of_each_version_go_on_as_they_would_have(path, isa, tmp_path):
    net, known = open_fixture(path)
    net.save(tmp_path / "again")
    defaults = OLD_DEFAULTS if path.name.startswith("v1") else {}
    assert repr(net) == repr(eval(known["repr"], vars(cmlp) | defaults))
    for each in net, cmlp.load(tmp_path / "again"):
        each.fit(known["x"], known["y"], epochs=2, batch_size=1)
        assert_close(each.predict(known["x"]), np.array(known["after_two_more_online_epochs"]))


@fixtures("v1_automatic_*")
def test_version_1_with_the_automatic_rate_goes_on_learning(path):
    """Its first steps undo little, and it ends as well as in the version that saved it."""
    net, known = open_fixture(path)
    assert net.settings["optimizer"].learning_rate is None
    x, y = stream(known["stream"])
    losses = []
    for end in net.samples + 1, *CHECKPOINTS:
        net.partial_fit(x[net.samples : end], y[net.samples : end])
        losses.append(net.loss(x[-HELD_OUT:], y[-HELD_OUT:]))
    assert max(losses) < 1.25 * known["loss"]
    assert losses[-1] < 1.1 * known["later_losses"][-1]


def test_a_subnormal_shift_in_a_file_counts_as_none(tmp_path):
    """Training flushes it to 0, and so would list its column as shifted a second time."""
    net, path = cmlp.Network([1, 1], seed=0), tmp_path / "model.cmlp"
    net.partial_fit(1000 + np.arange(50.0)[:, None], np.zeros(50))
    net.save(path)
    shift = net._describe_scaler(False)["shift"].tobytes()
    body = path.read_bytes()[:-4].replace(shift, np.float64(1e-310).tobytes(), 1)
    path.write_bytes(body + zlib.crc32(body).to_bytes(4, "little"))
    assert cmlp.load(path)._describe_scaler(False)["shift"] == 0
