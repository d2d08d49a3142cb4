# cython: cdivision=True
"""Feeds a network from River's dicts: each sample as it comes, and recent ones again.

A sample is an array of doubles: its target, its weight, then a (column, value) pair a feature.
Only what was present is stored, so old samples stay valid as columns are added.
"""

cimport cython
cimport numpy as cnp
from cpython cimport array
from cpython.float cimport PyFloat_AsDouble
from cpython.long cimport PyLong_AsDouble
from cpython.object cimport Py_SIZE
from libc.math cimport INFINITY, NAN, fabs, isnan
from libc.stdint cimport uint64_t

import array
import reprlib
from decimal import Decimal
from numbers import Real

import numpy as np

cnp.import_array()

cdef enum:
    TARGET, WEIGHT, FIRST_PAIR
    NO_FLAG = -1
    REPLAY_PERIOD = 8  # samples. A row costs far less in a large batch than alone.

cdef double LARGEST = 1e30  # so that the difference of two values fits a float32
cdef array.array DOUBLES = array.array("d")
cdef tuple NUMBERS = (Real, np.bool_, Decimal)


cdef inline double as_double(value) except? -1:
    """NaN for None, and infinity for whatever else is no number or is too large."""
    if type(value) is float:
        return value
    if isinstance(value, (int, float)) or isinstance(value, NUMBERS):  # The first test is quick.
        try:
            return PyLong_AsDouble(value) if type(value) is int else PyFloat_AsDouble(value)
        except OverflowError:
            return INFINITY
    return NAN if value is None else INFINITY


cdef refusal(str what, value, str advice=""):
    shown = reprlib.repr(value)
    if isinstance(value, NUMBERS):
        return ValueError(f"expected {what} to be finite and within +-{LARGEST:g}; got {shown}")
    return TypeError(f"expected {what} to be a number; got {shown}{advice}")


cdef inline double checked(str what, value) except? -1:
    cdef double number = as_double(value)
    if not fabs(number) <= LARGEST:
        raise refusal(what, value)
    return number


cdef inline uint64_t scramble(uint64_t z) noexcept:
    """SplitMix64's output for the counter z."""
    z *= 0x9E3779B97F4A7C15ULL
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


@cython.final
cdef class Stream:
    """The features seen so far, the last `window` samples, and the network that learns them.

    If it `imputes`, a missing feature takes its recent mean, and from the first time that it is
    missing it has a second column, its flag, which is 1 where it is present. Otherwise it is 0.
    """

    cdef readonly object network
    cdef Py_ssize_t inputs, outputs  # the network's
    cdef bint is_float32
    cdef readonly dict columns  # of each feature's value
    cdef array.array defaults, counts, flags  # one entry a column
    cdef Py_ssize_t unflagged  # how many features have no flag
    cdef list recent  # a ring
    cdef uint64_t seed, seen
    cdef Py_ssize_t window, replay
    cdef double replay_weight
    cdef bint imputes

    def __init__(self, *, window, replay, replay_weight, imputes, seed):
        self.window, self.replay, self.replay_weight = window, replay, replay_weight
        self.imputes, self.seed = imputes, scramble(seed)
        self.columns, self.recent = {}, []
        self.defaults, self.counts, self.flags = DOUBLES[:], DOUBLES[:], array.array("q")

    @cython.critical_section
    def learn(self, x, target, weight, Py_ssize_t outputs, new_network):
        """One update, and now and then a replay. `new_network(inputs, outputs)` is called once."""
        self.learn_sample(x, target, weight, outputs, new_network)

    @cython.critical_section
    def predict(self, x):
        """The network's outputs, or none before the first sample. New features are ignored."""
        return self.outputs_for(x)

    @cython.critical_section
    def probabilities(self, x, dict labels):
        """Each label's output, rescaled: River expects a sum of 1 in double precision."""
        cdef list shares = self.outputs_for(x)
        if len(labels) == 1:  # The softmax's second output is still spare.
            return {label: 1.0 for label in labels}
        cdef double total = 0
        for output in labels.values():
            total += <double>shares[output]
        return {label: <double>shares[output] / total for label, output in labels.items()}

    cdef learn_sample(self, x, target, weight, Py_ssize_t outputs, new_network):
        cdef array.array sample = self.admit(x, target, weight)
        self.fit_network_to(Py_SIZE(self.defaults), outputs, new_network)
        cdef double y = sample.data.as_doubles[TARGET], w = sample.data.as_doubles[WEIGHT]
        if w == 1:
            self.network.step(self.row(sample), y)
        else:
            self.network.step(self.row(sample), y, sample_weight=w)
        self.remember(sample)
        if self.replay and self.seen % REPLAY_PERIOD == 0:
            self.replay_batch()

    cdef list outputs_for(self, x):
        cdef array.array sample = self.read(x, None)
        return [] if self.network is None else self.network.predict(self.row(sample)).tolist()

    cdef inline fit_network_to(self, Py_ssize_t inputs, Py_ssize_t outputs, new_network):
        outputs = max(outputs, self.outputs)
        if self.network is None:
            self.network = new_network(inputs, outputs)
            self.is_float32 = self.network.dtype == np.float32
        elif self.inputs < inputs or self.outputs < outputs:
            self.network.grow(inputs - self.inputs, outputs - self.outputs)
        self.inputs, self.outputs = inputs, outputs

    # ---- From dicts to samples

    cdef array.array read(self, x, list unknown):
        """Checks x and changes nothing. Features without a column go to `unknown`, if given."""
        if type(x) is not dict:
            if not hasattr(x, "items"):
                raise TypeError(f"expected x to be a dict of features; got {reprlib.repr(x)}")
            x = dict(x.items())
        cdef array.array sample = array.clone(DOUBLES, FIRST_PAIR + 2 * len(<dict>x), False)
        cdef Py_ssize_t end = FIRST_PAIR
        cdef double number
        for name, value in (<dict>x).items():
            number = as_double(value)
            if isnan(number):
                continue
            if fabs(number) > LARGEST:
                advice = ". Encode it first, as river.preprocessing.OneHotEncoder does"
                raise refusal(f"feature {name!r}", value, advice)
            column = self.columns.get(name)
            if column is not None:
                sample.data.as_doubles[end] = <Py_ssize_t>column
                sample.data.as_doubles[end + 1] = number
                end += 2
            elif unknown is not None:
                unknown.append((name, number))
        if end < Py_SIZE(sample):
            array.resize(sample, end)
        return sample

    cdef array.array admit(self, x, target, weight):
        """Checks a sample, then adds the columns that it needs, and returns it."""
        cdef double y = checked("y", target), w = checked("w", weight)
        cdef list unknown = []
        cdef array.array sample = self.read(x, unknown)
        sample.data.as_doubles[TARGET], sample.data.as_doubles[WEIGHT] = y, w
        if unknown:
            self.add_features(sample, unknown)
        if self.imputes and self.count_unflagged(sample) < self.unflagged:
            self.flag_missing(sample)
        if not Py_SIZE(self.defaults):
            self.add_column(0)  # A network needs an input, even if it is constant.
        return sample

    cdef Py_ssize_t add_column(self, double default) except -1:
        self.defaults.append(default)
        self.counts.append(0)
        self.flags.append(NO_FLAG)
        return Py_SIZE(self.defaults) - 1

    cdef add_features(self, array.array sample, list features):
        # Sorted, so that the order of a dict never matters; by repr, as names may be of any type.
        for name, value in sorted(features, key=repr):
            self.columns[name] = self.add_column(value if self.imputes else 0)
            sample.fromlist([self.columns[name], value])
        self.unflagged += len(features)

    cdef inline Py_ssize_t count_unflagged(self, array.array sample) noexcept:
        cdef Py_ssize_t k, count = 0
        for k in range(FIRST_PAIR, Py_SIZE(sample), 2):
            count += self.flags.data.as_longlongs[<Py_ssize_t>sample.data.as_doubles[k]] == NO_FLAG
        return count

    cdef flag_missing(self, array.array sample):
        cdef Py_ssize_t column, flag
        cdef set present = set(sample[FIRST_PAIR::2])
        for column in self.columns.values():
            if self.flags.data.as_longlongs[column] == NO_FLAG and column not in present:
                flag = self.add_column(0)
                self.flags.data.as_longlongs[column] = flag
                self.unflagged -= 1

    cdef remember(self, array.array sample):
        cdef Py_ssize_t k, column
        cdef double *means = self.defaults.data.as_doubles
        cdef double *counts = self.counts.data.as_doubles
        if self.imputes:
            for k in range(FIRST_PAIR, Py_SIZE(sample), 2):
                column = <Py_ssize_t>sample.data.as_doubles[k]
                counts[column] = min(counts[column] + 1, self.window)
                means[column] += (sample.data.as_doubles[k + 1] - means[column]) / counts[column]
        if len(self.recent) == self.window:
            self.recent[self.seen % self.window] = sample
        elif self.replay:
            self.recent.append(sample)
        self.seen += 1

    # ---- From samples to rows, in the network's own precision, which it reads fastest

    cdef inline cnp.ndarray new_rows(self, int axes, Py_ssize_t rows):
        cdef cnp.npy_intp[2] shape = [rows, Py_SIZE(self.defaults)]
        cdef int dtype = cnp.NPY_FLOAT if self.is_float32 else cnp.NPY_DOUBLE
        return cnp.PyArray_SimpleNew(axes, &shape[2 - axes], dtype)

    cdef inline void write(self, array.array sample, cnp.ndarray rows, Py_ssize_t row) noexcept:
        cdef Py_ssize_t start = row * Py_SIZE(self.defaults)
        if self.is_float32:
            expand(self, sample, <float *>cnp.PyArray_DATA(rows) + start)
        else:
            expand(self, sample, <double *>cnp.PyArray_DATA(rows) + start)

    cdef inline cnp.ndarray row(self, array.array sample):
        cdef cnp.ndarray row = self.new_rows(1, 1)
        self.write(sample, row, 0)
        return row

    cdef replay_batch(self):
        """One update from recent samples, drawn at random."""
        cdef cnp.npy_intp i, rows = REPLAY_PERIOD * self.replay
        cdef uint64_t first_draw = self.seed + self.seen * self.replay
        cdef array.array sample
        cdef cnp.ndarray inputs = self.new_rows(2, rows)
        cdef cnp.ndarray targets = cnp.PyArray_SimpleNew(1, &rows, cnp.NPY_DOUBLE)
        cdef cnp.ndarray weights = cnp.PyArray_SimpleNew(1, &rows, cnp.NPY_DOUBLE)
        cdef double *y = <double *>cnp.PyArray_DATA(targets)
        cdef double *w = <double *>cnp.PyArray_DATA(weights)
        for i in range(rows):
            sample = self.recent[scramble(first_draw + i) % <uint64_t>len(self.recent)]
            self.write(sample, inputs, i)
            y[i] = sample.data.as_doubles[TARGET]
            w[i] = sample.data.as_doubles[WEIGHT] * self.replay_weight
        self.network.step(inputs, targets, sample_weight=weights)


cdef inline void expand(Stream stream, array.array sample, cython.floating *row) noexcept:
    cdef Py_ssize_t k, column
    cdef const double *defaults = stream.defaults.data.as_doubles
    cdef const long long *flags = stream.flags.data.as_longlongs
    cdef const double *pairs = sample.data.as_doubles
    for column in range(Py_SIZE(stream.defaults)):
        row[column] = <cython.floating>defaults[column]
    for k in range(FIRST_PAIR, Py_SIZE(sample), 2):
        column = <Py_ssize_t>pairs[k]
        row[column] = <cython.floating>pairs[k + 1]
        if flags[column] != NO_FLAG:
            row[flags[column]] = 1
