import copy
import ctypes
import datetime
import gc
import importlib
import pickle
import re
import shutil
import sys
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import reference
from images import ARCHITECTURES
from support import assert_trains_alike, make_data
from toolchain import EXAMPLES, need, run, shared_library

import cmlp

ACTIVATION = "void (const float *, float *, size_t, void *)"
SLOPE = "void (const float *a, const float *z, float *slope, size_t n, void *state)"
FLOATS, SIZE, ANY = ctypes.POINTER(ctypes.c_float), ctypes.c_size_t, ctypes.c_void_p
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(60, 5)), RNG.uniform(size=(60, 3))
FREQUENCY, QUANTILES, DECAY, EPSILON = 1.5, np.array([0.1, 0.5, 0.9]), 0.75, 2**-7

PINBALL = """
#include <stddef.h>
void pinball(const float *z, const float *y, float *loss, float *gradient, size_t n, void *state) {
    for (size_t i = 0; i < n; i++) {
        gradient[i] = (z[i] > y[i]) - ((float *)state)[i];
        loss[i] = gradient[i] * (z[i] - y[i]);
    }
}
"""
SQUARE_IN_CYTHON = """
cdef api void square(const double *a, double *z, size_t n, void *state) noexcept nogil:
    for i in range(n):
        z[i] = a[i] * a[i]

cdef api void slope(const double *a, const double *z, double *d, size_t n, void *s) noexcept nogil:
    for i in range(n):
        d[i] = 2 * a[i]
"""


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """The examples' C functions and a loss, compiled for each precision."""
    folder, built = tmp_path_factory.mktemp("extensions"), {}
    single = PINBALL + "".join(path.read_text() for path in EXAMPLES.glob("extensions/*.c"))
    double = re.sub(r"(sin|cos|sqrt)f\(", r"\1(", single.replace("float", "double"))
    for dtype, source in {"float32": single, "float64": double}.items():
        (folder / f"{dtype}.c").write_text(source)
        built[dtype] = shared_library(folder / f"{dtype}.so", folder / f"{dtype}.c")
    return built


@pytest.fixture
def library(paths):
    return ctypes.CDLL(paths["float32"])


def extensions(paths, dtype="float32"):
    c = ctypes.CDLL(paths[dtype])

    def holding(values):
        return {"state": np.array(values, dtype), "dtype": dtype}

    return SimpleNamespace(
        hidden=cmlp.Activation("sine", c.sine, c.sine_slope, **holding(FREQUENCY)),
        loss=cmlp.Loss("pinball", c.pinball, **holding(QUANTILES)),
        optimizer=cmlp.Optimizer("rmsprop", c.rmsprop, slots=1, **holding([DECAY, EPSILON])),
    )


@pytest.fixture
def ours(paths):
    return extensions(paths)


def capsule(function, name):
    new = ctypes.PYFUNCTYPE(ctypes.py_object, ANY, ctypes.c_char_p, ANY)
    make = new(("PyCapsule_New", ctypes.pythonapi))
    return make(
        ctypes.cast(function, ANY), name and CAPSULE_NAMES.setdefault(name, name.encode()), None
    )


CAPSULE_NAMES = {}  # a capsule does not own its name


def elementwise(function, inputs=1, real=ctypes.c_float):
    """A ctypes callback that sets its output array to `function` of its first input."""

    @ctypes.CFUNCTYPE(None, *[ctypes.POINTER(real)] * (inputs + 1), SIZE, ANY)
    def callback(a, *rest):
        out, n, _ = rest[-3:]
        np.ctypeslib.as_array(out, [n])[:] = function(np.ctypeslib.as_array(a, [n]))

    return callback


def in_python(function, slope, real=ctypes.c_float):
    return cmlp.Activation("mine", elementwise(function, 1, real), elementwise(slope, 2, real))


IMPORTABLE = in_python(np.sin, np.cos)


# ---- The maths


class Twin(reference.Reference):
    def __init__(self, net):
        super().__init__(net)
        self.loss_name = getattr(self.loss_name, "name", self.loss_name)

    def direction(self, i, g):
        if not isinstance(self.optimizer, cmlp.Optimizer):
            return super().direction(i, g)
        self.first[i] = DECAY * self.first[i] + (1 - DECAY) * g**2
        return g / (np.sqrt(self.first[i]) + EPSILON)


@pytest.fixture
def _reference_knows_them(monkeypatch):
    def sine(a):
        return np.sin(FREQUENCY * a), FREQUENCY * np.cos(FREQUENCY * a)

    def pinball(error):
        return ((error > 0) - QUANTILES) * error, (error > 0) - QUANTILES

    monkeypatch.setitem(reference.ACTIVATIONS, "sine", sine)
    monkeypatch.setitem(reference.ERROR_LOSSES, "pinball", pinball)


SETTINGS = {
    "hidden": lambda e: {"hidden": e.hidden},
    "mixed": lambda e: {"hidden": ["relu", e.hidden], "dropout": 0.2, "scale": "maxabs"},
    "output": lambda e: {"hidden": [e.hidden, "relu"], "output": e.hidden},
    "loss": lambda e: {"loss": e.loss, "output": "sigmoid"},
    "softmax loss": lambda e: {"loss": e.loss, "output": "softmax"},
    "optimizer": lambda e: {"optimizer": e.optimizer},
    "all": lambda e: {**vars(e), "weight_decay": 0.1, "clip_norm": 0.5, "decay_biases": False},
}


@pytest.mark.usefixtures("_reference_knows_them", "isa")
@pytest.mark.parametrize("batch_size", [1, 7])
@pytest.mark.parametrize("case", SETTINGS)
def test_training_matches_the_reference(case, batch_size, dtype, paths):
    settings = {"optimizer": cmlp.SGD(0.002), **SETTINGS[case](extensions(paths, dtype))}
    net = cmlp.Network([5, 67, 18, 3], dtype=dtype, seed=0, **settings)
    twin, weights = Twin(net), np.linspace(0.5, 1.5, len(X))
    close = {"rtol": 0, "atol": 2e-5 if dtype == "float32" else 1e-12}
    for net.frozen_layers in (0, 1):
        twin.frozen_layers = net.frozen_layers
        loss = net.partial_fit(X, Y, batch_size=batch_size, sample_weight=weights)
        np.testing.assert_allclose(loss, twin.partial_fit(X, Y, batch_size, weights), **close)
        np.testing.assert_allclose(net.parameters, twin.parameters, **close)
    np.testing.assert_allclose(net.predict(X), twin.predict(X), **close)
    np.testing.assert_allclose(net.predict(X[0]), twin.predict(X[:1])[0], **close)
    gradient = reference.flatten(twin.evaluate(X, Y)[1])
    np.testing.assert_allclose(net.gradients(X, Y, flat=True), gradient, **close)


@pytest.mark.usefixtures("_reference_knows_them")
@pytest.mark.parametrize("batch_size", [1, 5])
def test_they_serve_convolutions_too(batch_size, dtype, paths):
    own = vars(extensions(paths, dtype))
    net = cmlp.Network(ARCHITECTURES["lenet"], weight_decay=0.1, dtype=dtype, seed=0, **own)
    assert_trains_alike(net, Twin(net), *make_data(net, 10), batch_size)


def test_an_optimizer_gets_the_rate_the_step_and_its_slots():
    calls = []

    @ctypes.CFUNCTYPE(None, FLOATS, FLOATS, FLOATS, SIZE, ctypes.c_double, ctypes.c_uint64, ANY)
    def record(parameters, gradient, slots, n, rate, step, state):
        calls.append((n, rate, step, state))
        for i in range(n):
            slots[i], slots[n + i] = parameters[i], slots[n + i] + 1

    net = cmlp.Network([5, 3], optimizer=cmlp.Optimizer("r", record, slots=2, learning_rate=0.5))
    net.step(X[0], Y[0])
    net.learning_rate = 0.25
    net.step(X, Y)
    assert calls == [(18, 0.5, 1, None), (18, 0.25, 2, None)]
    np.testing.assert_array_equal(net.optimizer_state["slot_0"], net.parameters)
    np.testing.assert_array_equal(net.optimizer_state["slot_1"], np.full(18, 2))


def test_functions_run_on_the_calling_thread():
    threads = set()
    noted = in_python(lambda a: (threads.add(threading.get_ident()), np.tanh(a))[1], np.cos)
    net = cmlp.Network([5, 512, 512, 3], hidden=noted, threads=4)
    net.partial_fit(np.tile(X, (5, 1)), np.tile(Y, (5, 1)), batch_size=300)
    net.predict(np.tile(X, (20, 1)))
    assert threads == {threading.get_ident()}


def test_long_calls_do_not_hold_the_gil(tmp_path):
    (tmp_path / "gil.c").write_text(
        "int PyGILState_Check(void);\n"
        "void note(float *a, float *z, unsigned long n, int *calls) {\n"
        "    while (n--) z[n] = a[n];\n"
        "    calls[PyGILState_Check()]++;\n"
        "}\n"
    )
    note = ctypes.CDLL(shared_library(tmp_path / "gil.so", tmp_path / "gil.c")).note
    calls = np.zeros(2, np.intc)
    unit = cmlp.Activation("note", note, elementwise(np.ones_like, 2), state=calls)
    cmlp.Network([5, 8, 3], hidden=unit).partial_fit(np.tile(X, (10, 1)), np.tile(Y, (10, 1)))
    assert calls.tolist() == [600, 0]


def test_values_that_are_not_finite_leave_the_weights_alone():
    net = cmlp.Network([5, 4, 3], hidden=in_python(np.sin, lambda a: a * np.nan))
    before = net.parameters
    with pytest.raises(cmlp.DivergenceError):
        net.step(X[0], Y[0])
    np.testing.assert_array_equal(net.parameters, before)


# ---- Ways to pass a function


def with_ctypes(path):
    library = ctypes.CDLL(path)
    library.sine.argtypes = [np.ctypeslib.ndpointer(np.float32), FLOATS, SIZE, FLOATS]
    return library.sine, library.sine_slope, ctypes.byref(ctypes.c_float(FREQUENCY))


def with_capsules(path):
    library = ctypes.CDLL(path)
    return (
        capsule(library.sine, None),
        capsule(library.sine_slope, SLOPE),
        ctypes.c_float(FREQUENCY),
    )


def with_cffi(path):
    ffi = pytest.importorskip("cffi").FFI()
    ffi.cdef(ACTIVATION.replace("(", "sine(") + ";" + SLOPE.replace("(", "sine_slope(") + ";")
    library = ffi.dlopen(path)
    return library.sine, library.sine_slope, ffi.new("float *", FREQUENCY)


def with_numba(_):
    numba = pytest.importorskip("numba")
    floats, size = numba.types.CPointer(numba.float32), numba.intp

    @numba.cfunc(numba.void(floats, floats, size, floats))
    def sine(a, z, n, state):
        for i in range(n):
            z[i] = np.sin(state[0] * a[i])

    @numba.cfunc(numba.void(floats, floats, floats, size, floats))
    def slope(a, z, out, n, state):
        for i in range(n):
            out[i] = state[0] * np.cos(state[0] * a[i])

    return sine, slope, np.float32([FREQUENCY])


def test_cython_capsules(tmp_path, monkeypatch):
    pytest.importorskip("Cython")
    need("cc")
    (tmp_path / "square.pyx").write_text(SQUARE_IN_CYTHON)
    build = [sys.executable, "-m", "Cython.Build.Cythonize", "--inplace", "square.pyx"]
    run(*build, cwd=tmp_path, env={"CFLAGS": "-O0"})
    monkeypatch.syspath_prepend(tmp_path)
    functions = importlib.import_module("square").__pyx_capi__
    unit = cmlp.Activation("square", functions["square"], functions["slope"])
    assert unit.dtype == "float64"
    unit.check()


@pytest.mark.parametrize("make", [with_ctypes, with_capsules, with_cffi, with_numba])
def test_each_kind_of_function_works_with_no_other_owner(make, paths, ours, tmp_path):
    unshared = tmp_path / "copy.so"  # so that nothing else keeps it loaded
    shutil.copy(paths["float32"], unshared)
    function, slope, state = make(str(unshared))
    net = cmlp.Network([5, 9, 3], hidden=cmlp.Activation("s", function, slope, state=state), seed=0)
    del function, slope, state
    gc.collect()
    twin = cmlp.Network([5, 9, 3], hidden=ours.hidden, seed=0)
    assert net.partial_fit(X, Y) == pytest.approx(twin.partial_fit(X, Y), rel=1e-5)


def test_owners_live_as_long_as_any_copy_of_the_network(library):
    state = np.ones(1, np.float32)
    unit = cmlp.Activation("s", library.sine, library.sine_slope, state=state)
    net, alive = copy.deepcopy(cmlp.Network([5, 4, 3], hidden=unit)), weakref.ref(state)
    del state, unit
    assert alive() is not None
    del net
    assert alive() is None


def test_each_kind_of_state(library):
    class Settings(ctypes.Structure):
        _fields_ = (("frequency", ctypes.c_float),)

    value = ctypes.c_float(2)
    pointer = ctypes.pointer(value)
    states = [value, pointer, ctypes.cast(pointer, ANY), capsule(pointer, "any"), Settings(2)]
    for state in [*states, (ctypes.c_float * 1)(2), np.float32([2])]:
        unit = cmlp.Activation("s", library.sine, library.sine_slope, state=state)
        net = cmlp.Network([1, 1], output=unit)
        net.parameters = [1, 0]
        assert net.predict([0.5])[0] == pytest.approx(np.sin(1))
    for state, error in [(7, TypeError), (b"7", TypeError), (np.ones(4)[::2], ValueError)]:
        with pytest.raises(error, match="state"):
            cmlp.Loss("s", library.pinball, state=state)


def test_a_state_array_must_have_the_declared_type(paths):
    function, slope, _ = with_ctypes(paths["float32"])
    with pytest.raises(TypeError, match="state of float32, as function declares; got float64"):
        cmlp.Activation("s", function, slope, state=np.ones(1))


@pytest.mark.parametrize(
    ("signature", "dtype"),
    [
        ("void (float const *, float *, Py_ssize_t, void *)", "float32"),
        ("void(*)(const double *restrict a, double *z, unsigned long n, struct s *p)", "float64"),
        ("void (__pyx_t_5numpy_float64_t *, __pyx_t_5numpy_float64_t *, npy_intp, t *)", "float64"),
        ("void (const real *, void *, count, double *)", "float32"),
        ("void (float *, float *, int, void *)", None),
        ("void (float *, float *, size_t)", None),
        ("void (int *, float *, size_t, void *)", None),
        ("void (float **, float *, size_t, void *)", None),
        ("void (float *, float *, size_t, double)", None),
        ("double (float *, float *, size_t, void *)", None),
        ("float (float)", None),
    ],
)
def test_signatures(signature, dtype, library):
    function = capsule(library.sine, signature)
    if dtype:
        assert cmlp.Activation("s", function, library.sine_slope).dtype == dtype
    else:
        with pytest.raises(
            TypeError, match=r"expected function to be void \(const real \*a, .*got"
        ):
            cmlp.Activation("s", function, library.sine_slope)


@pytest.mark.parametrize("make", [with_ctypes, with_capsules, with_cffi, with_numba])
def test_swapped_functions_and_the_wrong_precision_are_refused(make, paths):
    function, slope, _ = make(paths["float32"])
    with pytest.raises(TypeError, match=r"to be void .* got void \(float \*, float \*"):
        cmlp.Activation("s", slope, function)
    with pytest.raises(TypeError, match="both float32 and float64"):
        cmlp.Activation("s", function, slope, dtype="float64")


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"function": np.sin}, TypeError, "to be a C function"),
        ({"function": 4096}, TypeError, "to be a C function"),
        ({"function": datetime.datetime_CAPI}, TypeError, "named 'datetime.datetime_CAPI'"),
        ({"function": ctypes.CFUNCTYPE(None)()}, ValueError, "null pointer"),
        ({"name": None}, TypeError, "name to be a string"),
        *(({"name": bad}, ValueError, "1 to 31 bytes") for bad in ["", "é" * 16, "a\0", "\ud800"]),
        *(({"name": taken}, ValueError, "no built-in") for taken in ["relu", "huber", "adam"]),
        ({"slots": 9}, ValueError, "slots from 0 to 8"),
        ({"learning_rate": "fast"}, TypeError, "learning_rate"),
        ({"dtype": "int32"}, ValueError, "dtype"),
    ],
)
def test_bad_arguments(changes, error, message, library):
    with pytest.raises(error, match=message):
        cmlp.Optimizer(**{"name": "x" * 31, "function": library.rmsprop, "slots": 8, **changes})


def test_a_network_refuses_what_does_not_fit(ours, library):
    with pytest.raises(ValueError, match=r"network's dtype.*'sine'.*float64"):
        cmlp.Network([2, 2, 1], hidden=ours.hidden, dtype="float64")
    with pytest.raises(ValueError, match="other extension"):
        cmlp.Network([2, 2, 1], hidden=ours.hidden, loss=cmlp.Loss("sine", library.pinball))
    with pytest.raises(TypeError, match="activation"):
        cmlp.Network([2, 2, 1], hidden=ours.loss)


# ---- Checking derivatives


@pytest.mark.parametrize("real", [ctypes.c_float, ctypes.c_double])
def test_check_passes_right_slopes_and_catches_wrong_ones(real):
    for name, unit in reference.ACTIVATIONS.items():
        if name != "softmax":
            value, slope = (lambda a, u=unit, k=k: u(a)[k] for k in (0, 1))
            in_python(value, slope, real).check()
            in_python(value, slope, real).check([0, 1e-4, -1e-4, 3])  # at and beside a kink
            with pytest.raises(ValueError, match="as finite differences give"):
                in_python(value, lambda a, s=slope: 1.02 * s(a), real).check()
    in_python(lambda a: np.sin(30 * a), lambda a: 30 * np.cos(30 * a), real).check()
    with pytest.raises(ValueError, match=r"derivative of 0\.01 .* got 0$"):
        in_python(lambda a: np.maximum(a, a / 100), lambda a: a > 0, real).check()


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda a: a - a.mean(), lambda a: np.full_like(a, 1 - 1 / len(a))),
        (lambda a: np.maximum(a, a.max() - 5), lambda a: a > a.max() - 5),
        (lambda a: a[::-1], np.ones_like),
    ],
)
def test_check_catches_an_activation_that_couples_its_units(function, slope):
    with pytest.raises(ValueError, match=r"each unit alone; unit \d changed.*cmlp\.Layer"):
        in_python(function, slope).check()


def test_check_of_a_loss(paths, dtype):
    loss = extensions(paths, dtype).loss
    loss.check()
    loss.check(X[:, :3], Y)
    with pytest.raises(ValueError, match="z's shape"):
        loss.check(X[:, :3], Y[:5])

    @ctypes.CFUNCTYPE(None, *[FLOATS] * 4, SIZE, ANY)
    def forgets_the_two(z, y, loss, gradient, n, state):
        loss[0], gradient[0] = (z[0] - y[0]) ** 2, z[0] - y[0]

    with pytest.raises(ValueError, match="finite differences"):
        cmlp.Loss("square", forgets_the_two).check()
    with pytest.raises(ValueError, match="to write finite numbers"):
        cmlp.Loss("square", forgets_the_two).check([1, 2])


def test_check_notices_an_undeclared_precision(paths):
    double = ctypes.CDLL(paths["float64"])
    unit = cmlp.Activation("s", double.sine, double.sine_slope, state=np.ones(1))
    with pytest.raises(ValueError, match="numbers of float32; it wrote more"):
        unit.check()


# ---- Saving and copying


def test_saving_records_names_and_resumes_exactly(ours, tmp_path):
    net, path, given = cmlp.Network([5, 9, 3], **vars(ours)), tmp_path / "net", vars(ours).values()
    net.partial_fit(X, Y)
    net.save(path)
    for missing in given:
        with pytest.raises(ValueError, match=rf"'{missing.name}'.*extensions=\["):
            cmlp.load(path, extensions=[other for other in given if other is not missing])
    copies = [cmlp.load(path, extensions=given), copy.deepcopy(net), copy.copy(net)]
    net.partial_fit(X, Y)
    for other in copies:
        other.partial_fit(X, Y)
        np.testing.assert_array_equal(other.parameters, net.parameters)
        assert other.settings == net.settings


def test_loading_refuses_another_extension_of_the_same_name(ours, library, tmp_path):
    cmlp.Network([5, 3], optimizer=ours.optimizer).save(tmp_path / "net")
    for impostor in [
        cmlp.Optimizer("rmsprop", library.rmsprop, slots=0),
        cmlp.Optimizer("rmsprop", library.rmsprop, slots=2),
        cmlp.Optimizer("rmsprop", library.rmsprop, slots=1, dtype="float64"),
        cmlp.Loss("rmsprop", library.pinball),
    ]:
        with pytest.raises(ValueError, match="extension"):
            cmlp.load(tmp_path / "net", extensions=[impostor])


def test_a_pickle_names_a_modules_extension(monkeypatch):
    net = cmlp.Network([5, 4, 3], hidden=IMPORTABLE)
    pickled = pickle.dumps(net)
    np.testing.assert_array_equal(pickle.loads(pickled).predict(X), net.predict(X))
    monkeypatch.delitem(globals(), "IMPORTABLE")
    with pytest.raises(TypeError, match=r"cannot pickle Activation\('mine'.*net\.save"):
        pickle.dumps(net)
    with pytest.raises(ImportError, match="IMPORTABLE to be the extension 'mine'"):
        pickle.loads(pickled)


def test_export_c_refuses_only_an_activation(ours, tmp_path):
    with pytest.raises(ValueError, match="built-in layers and activations only; got 'sine'"):
        cmlp.Network([5, 4, 3], hidden=ours.hidden).export_c(tmp_path / "m.c", "m")
    assert not (tmp_path / "m.c").exists()
    cmlp.Network([5, 3], loss=ours.loss, optimizer=ours.optimizer).export_c(tmp_path / "m.c", "m")
    assert "m_predict" in (tmp_path / "m.c").read_text()
