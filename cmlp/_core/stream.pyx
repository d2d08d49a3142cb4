# cython: auto_pickle=False
"""Turns River's dicts into a network's inputs, and grows the network as new features come.

A category is an input that is 1 where it occurs. A number is a count, which is 0 where it is
absent, until it shows itself to be a measurement, which is then unknown. From the first time that
a measurement is absent, it also has a flag: an input that is 1 where it is present.
"""

cimport cython
cimport numpy as cnp
from cpython cimport array
from cpython.float cimport PyFloat_AsDouble
from cpython.long cimport PyLong_AsDouble
from cpython.object cimport Py_SIZE
from libc.math cimport INFINITY, NAN, fabs, floor, isnan

import array
import datetime
import reprlib
import zlib
from collections.abc import Hashable
from decimal import Decimal
from enum import Enum
from numbers import Number, Real

import numpy as np

cnp.import_array()

cpdef enum:
    COUNT = -1  # An input's role is one of these two, or else the number of its measurement.
    FLAG = -2
    NO_FLAG = -1

cdef enum:
    LARGEST_COUNT = 10  # Any number but a whole one up to this is a measurement.
    SPARE_MEASUREMENTS = 64  # Each costs time in every event, so they exceed its mean size by this.
    DENSE_ENOUGH = 4  # inputs for each feature of an event

cdef double LARGEST = 1e30  # so that the difference of two values fits a float32
# Automatic scaling takes zeros for absences, and does not centre a column that has many. A dict
# tells the two apart, so a 0 in it goes in as this.
cdef double STATED_ZERO = 1e-300
cdef array.array INTEGERS = array.array("q")
cdef tuple NUMBERS = (Real, np.bool_, Decimal)
cdef tuple TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
cdef tuple NO_CATEGORIES = (Number, *NUMBERS, *TIMES)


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


cdef inline bint is_category(value) except -1:
    if type(value) is float or type(value) is int or type(value) is bool or value is None:
        return False
    if isinstance(value, str) or isinstance(value, Enum):
        return True
    return isinstance(value, Hashable) and not isinstance(value, NO_CATEGORIES)


cdef refusal(str what, value, str expected):
    shown = reprlib.repr(value)
    if isinstance(value, NUMBERS) and not isinstance(value, TIMES):
        return ValueError(f"expected {what} to be finite and within +-{LARGEST:g}; got {shown}")
    advice = ". Give it as numbers, such as its hour" if isinstance(value, TIMES) else ""
    return TypeError(f"expected {what} to be {expected}; got {shown}{advice}")


cdef inline double checked(str what, value) except? -1:
    cdef double number = as_double(value)
    if not fabs(number) <= LARGEST:
        raise refusal(what, value, "a number")
    return number


cdef inline double feature_value(name, value) except? -1:
    """NaN if it is missing."""
    if type(value) is not float and type(value) is not int and isinstance(value, TIMES):
        if value != value:
            return NAN
        raise refusal(f"feature {name!r}", value, "a number or a category")
    cdef double number = as_double(value)
    if fabs(number) > LARGEST:
        raise refusal(f"feature {name!r}", value, "a number or a category")
    return number


cdef inline bint is_count(double number) noexcept:
    return 0 <= number <= LARGEST_COUNT and number == floor(number)


cdef inline dict as_dict(x):
    if type(x) is dict:
        return x
    if not hasattr(x, "items"):
        raise TypeError(f"expected x to be a dict of features; got {reprlib.repr(x)}")
    return dict(x.items())


cdef inline int add(row, Py_ssize_t column, double value) except -1:
    """To a dense row, or to a sparse one."""
    if type(row) is dict:
        (<dict>row)[column] = <double>(<dict>row).get(column, 0.0) + value
    else:
        (<double *>cnp.PyArray_DATA(<cnp.ndarray>row))[column] += value
    return 0


@cython.final
cdef class Stream:
    """The features seen so far, and the network that learns them.

    `scale` is the network's. With "standard" and "minmax" every number is a measurement, and with
    "maxabs" and None, none is.
    """

    cdef readonly object network
    cdef Py_ssize_t inputs, outputs  # the network's
    cdef readonly dict numbers, categories  # the inputs of names, and of (name, category)
    cdef array.array roles  # for each input
    cdef array.array measurements, flags  # the two inputs of each measurement
    cdef double events, features_seen
    cdef Py_ssize_t max_features
    cdef object scale
    cdef bint is_automatic, shifts_all

    def __init__(self, scale, max_features):
        self.__setstate__({"scale": scale, "max_features": max_features})

    def __reduce__(self):
        return Stream, (self.scale, self.max_features), self.__getstate__()

    @cython.critical_section
    def __getstate__(self):
        return {
            "scale": self.scale, "max_features": self.max_features, "network": self.network,
            "numbers": self.numbers, "categories": self.categories, "roles": self.roles,
            "measurements": self.measurements, "flags": self.flags,
            "events": self.events, "features_seen": self.features_seen,
        }

    def __setstate__(self, dict state):
        self.scale, self.max_features = state["scale"], state["max_features"]
        self.is_automatic = self.scale == "auto"
        self.shifts_all = self.scale in ("standard", "minmax")
        self.network = state.get("network")
        sizes = (0,) if self.network is None else self.network.sizes
        self.inputs, self.outputs = sizes[0], sizes[-1]
        self.numbers = dict(state.get("numbers", ()))
        self.categories = dict(state.get("categories", ()))
        self.roles, self.measurements, self.flags = [
            array.array("q", state.get(name, ())) for name in ("roles", "measurements", "flags")
        ]
        self.events, self.features_seen = state.get("events", 0), state.get("features_seen", 0)

    @cython.critical_section
    def learn(self, x, target, weight, Py_ssize_t outputs, new_network):
        """One step. `new_network(inputs, outputs)` is called once."""
        cdef double y = checked("y", target), w = checked("w", weight)
        self.learn_event(as_dict(x), y, w, outputs, new_network)

    @cython.critical_section
    def predict(self, x):
        """The network's outputs, or none before the first sample. New features are ignored."""
        return self.outputs_for(as_dict(x))

    @cython.critical_section
    def row(self, x):
        """The network's input for these features."""
        cdef bint has_news
        return self.encode(as_dict(x), &has_news)

    @cython.critical_section
    def probabilities(self, x, dict labels):
        """Each label's share of their outputs. Outputs that have no label yet get none."""
        cdef list shares = self.outputs_for(as_dict(x))
        cdef double total = 0
        for output in labels.values():
            total += <double>shares[output]
        if total == 0:
            return {label: 1.0 / len(labels) for label in labels}
        return {label: <double>shares[output] / total for label, output in labels.items()}

    cdef learn_event(self, dict x, double y, double w, Py_ssize_t outputs, new_network):
        cdef bint has_news = False
        row = self.encode(x, &has_news)
        self.events += 1
        self.features_seen += len(x)
        if has_news:
            self.add_features(x)
            self.find_measurements(x)
            self.flag_absent(x)
        if not Py_SIZE(self.roles):
            self.add_input(FLAG)  # A network needs an input, even if it is constant.
        self.fit_network_to(Py_SIZE(self.roles), max(outputs, self.outputs), new_network)
        if has_news or self.events == 1:
            row = self.encode(x, &has_news)
        if w == 1:
            self.network.step(row, y)
        else:
            self.network.step(row, y, sample_weight=w)

    cdef list outputs_for(self, dict x):
        cdef bint has_news
        row = self.encode(x, &has_news)
        return [] if self.network is None else self.network.predict(row).tolist()

    cdef inline fit_network_to(self, Py_ssize_t inputs, Py_ssize_t outputs, new_network):
        if self.network is None:
            self.network = new_network(inputs, outputs)
        elif self.inputs < inputs or self.outputs < outputs:
            self.network._grow(inputs - self.inputs, outputs - self.outputs)
        self.inputs, self.outputs = inputs, outputs

    # ---- From a dict to a row

    cdef object encode(self, dict x, bint *has_news):
        """Checks x, and changes nothing. Notes whether learning it would change the inputs."""
        cdef Py_ssize_t column, role, count = Py_SIZE(self.measurements), present = 0
        cdef cnp.npy_intp width = max(1, Py_SIZE(self.roles))
        cdef double number
        cdef bint is_dense = self.shifts_all or width <= DENSE_ENOUGH * (len(x) + count)
        cdef bint may_measure = self.may_measure()
        row = cnp.PyArray_ZEROS(1, &width, cnp.NPY_DOUBLE, False) if is_dense else {}
        cdef array.array is_present = array.clone(INTEGERS, count, count > 0)
        for name, value in x.items():
            if is_category(value):
                number, column = 1, self.find(self.categories, (name, value), has_news)
            else:
                number = feature_value(name, value)
                if isnan(number):
                    continue
                column = self.find(self.numbers, name, has_news)
            if column < 0:
                continue
            add(row, column, STATED_ZERO if number == 0 and self.is_automatic else number)
            role = self.roles.data.as_longlongs[column]
            if role >= 0:
                is_present.data.as_longlongs[role] = True
            elif may_measure and not is_count(number):
                has_news[0] = True
        for role in range(count):
            column, present = self.flags.data.as_longlongs[role], is_present.data.as_longlongs[role]
            if not present:
                add(row, self.measurements.data.as_longlongs[role], NAN)
                has_news[0] |= column == NO_FLAG
            elif column != NO_FLAG:
                add(row, column, 1)
        return row

    cdef inline Py_ssize_t find(self, dict known, key, bint *has_news) except -2:
        """A feature's input, or -1. Once there is no room for more, new ones share by a hash."""
        found = known.get(key)
        if found is not None:
            return found
        if self.room() > 0:
            has_news[0] = True
            return -1
        cdef Py_ssize_t column = zlib.crc32(ascii(key).encode()) % Py_SIZE(self.roles)
        return column if self.roles.data.as_longlongs[column] == COUNT else -1

    # ---- New inputs. Each step sorts, so that the order of a dict never matters.

    cdef inline Py_ssize_t room(self) noexcept:
        return self.max_features - len(self.numbers) - len(self.categories)

    cdef inline bint may_measure(self) noexcept:
        cdef double excess = Py_SIZE(self.measurements) - SPARE_MEASUREMENTS
        return self.is_automatic and excess * self.events <= self.features_seen

    cdef Py_ssize_t add_input(self, Py_ssize_t role) except -1:
        self.roles.append(role)
        return Py_SIZE(self.roles) - 1

    cdef measure(self, Py_ssize_t column):
        self.roles.data.as_longlongs[column] = Py_SIZE(self.measurements)
        self.measurements.append(column)
        self.flags.append(NO_FLAG)

    cdef add_features(self, dict x):
        cdef list new = []
        for name, value in x.items():
            if is_category(value):
                if (name, value) not in self.categories:
                    new.append(((name, value), True))
            elif name not in self.numbers and not isnan(feature_value(name, value)):
                new.append((name, False))
        new.sort(key=repr)  # as names may be of any type
        for key, categorical in new[:self.room()]:
            (self.categories if categorical else self.numbers)[key] = self.add_input(COUNT)
            if self.shifts_all and not categorical:
                self.measure(Py_SIZE(self.roles) - 1)

    cdef find_measurements(self, dict x):
        cdef list found = []
        cdef double number
        for name, value in x.items():
            column = self.numbers.get(name)
            if column is None or self.roles[column] != COUNT or is_category(value):
                continue
            number = feature_value(name, value)
            if not isnan(number) and not is_count(number):
                found.append(column)
        for column in sorted(found):
            if self.may_measure():
                self.measure(column)

    cdef flag_absent(self, dict x):
        cdef Py_ssize_t k, flag
        if NO_FLAG not in self.flags:
            return
        cdef set present = {
            self.numbers.get(name) for name, value in x.items()
            if not is_category(value) and not isnan(feature_value(name, value))
        }
        for k in range(Py_SIZE(self.flags)):
            if self.flags[k] == NO_FLAG and self.measurements[k] not in present:
                flag = self.add_input(FLAG)
                self.flags[k] = flag
