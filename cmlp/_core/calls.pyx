"""The calls that take data. They reach C through `model`'s tables, as a user's module would."""

cimport cython
cimport numpy as cnp
from cpython.pystate cimport PyThreadState
from libc.stdint cimport uint64_t
from libc.string cimport memset

from cmlp._core cimport views
from cmlp._core.model cimport Model, check, private_table, table
from cmlp._core.turns cimport Turn
from cmlp.libcmlp cimport CMLP_X_SHAPE, cmlp_config, cmlp_data, cmlp_matrix, cmlp_status

from cmlp._base.checks import batch_rows
from cmlp._base.frames import by_name

cnp.import_array()

cdef extern from "Python.h":
    PyThreadState *PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState *)

# A shorter call keeps the GIL: winning it back from a busy thread would take far longer.
cdef double LONG_CALL = 2 ** 18  # multiply-adds


cdef inline bint may_have_names(object x) noexcept:
    return not (cnp.PyArray_CheckExact(x) or type(x) is list or type(x) is dict)


@cython.final
@cython.auto_pickle(False)
cdef class Dataset:
    """Data in C's view, ready for many epochs. `rows` counts those in use."""

    cdef views.Samples view
    cdef tuple given, owners
    cdef readonly tuple names  # of the inputs, if they came as a data frame
    cdef readonly size_t rows

    def select(self, rows):
        """The same data, limited to these row numbers."""
        cdef Dataset part = Dataset()
        part.view, part.given, part.names = self.view, self.given, self.names
        part.owners = self, views.view_subset(rows, &part.view.data)
        part.rows = part.view.data.subset_size
        return part


@cython.auto_pickle(False)
cdef class Core(Model):
    cdef tuple arrange(self, x):
        """x, with any named columns in the network's order; and then their names, or None."""
        return by_name(x, self.get_names(), table.get_config(self.network).inputs)

    cdef int learn_names(self, tuple names, uint64_t samples_before) except -1:
        """A frame names the inputs once any of it is learned, even if the call then failed."""
        if table.get_info(self.network).samples != samples_before and names != self.get_names():
            self.set_names(names)
        return 0

    cdef inline void release_gil_for(self, Turn turn, size_t rows) noexcept:
        """Until `regain_gil`, no Python object may be touched."""
        cdef const cmlp_config *config = table.get_config(self.network)
        cdef double cost = 1024 + <double>config.inputs * config.layers[0].units
        cdef size_t i
        for i in range(1, config.layer_count):
            cost += <double>config.layers[i - 1].units * config.layers[i].units
        turn.released = PyEval_SaveThread() if rows * cost >= LONG_CALL else NULL

    cdef inline void regain_gil(self, Turn turn) noexcept:
        if turn.released:
            PyEval_RestoreThread(turn.released)

    cdef inline double train(self, x, y, weights, size_t batch_size, subset, out) except? -1:
        cdef views.Samples view
        cdef double loss
        cdef size_t rows
        cdef uint64_t samples = 0
        cdef tuple names = None
        cdef void *predictions = NULL
        cdef const cmlp_config *config
        cdef cmlp_status status
        cdef Turn turn = self.take_turn(True)
        try:
            config = table.get_config(self.network)
            if may_have_names(x):
                samples = table.get_info(self.network).samples
                x, names = self.arrange(x)
            owners = views.view_samples(x, y, weights, config.inputs, &view)
            rows = view.data.x.rows
            if subset is not None:
                subset = views.view_subset(subset, &view.data)
                rows, view.is_sample = view.data.subset_size, False
            if out is not None and view.data.x.columns == config.inputs:
                predictions = views.writable(
                    out, rows, config.layers[config.layer_count - 1].units, view.is_sample,
                    config.dtype, owners,
                )
            self.release_gil_for(turn, rows)
            status = table.train(
                self.network, turn.workspace, &view.data, batch_size, predictions, &loss
            )
            self.regain_gil(turn)
            if status:
                self.fail_on_data(turn.workspace, status, view.data.x.rows, (x, y, weights), names)
            return loss
        finally:
            try:
                if names is not None:
                    self.learn_names(names, samples)
            finally:
                self.turns.end(turn)

    def step(self, x, y, *, sample_weight=None, out=None):
        """step($self, x, y, *, sample_weight=None, out=None)\n--\n
        Make one update, and return the loss of its training pass.

        `x` is one sample (1-D, or a sparse `{index: value}`) or one mini-batch (2-D). `out`
        receives what `predict(x)` would have given just before.
        """
        return self.train(x, y, sample_weight, <size_t>-1, None, out)

    def partial_fit(self, X, y, *, batch_size=1, sample_weight=None, rows=None, out=None):
        """partial_fit($self, X, y, *, batch_size=1, sample_weight=None, rows=None, out=None)\n--\n
        Make one pass over the rows in order, and return the mean loss.

        The same as calling `step` on each batch, but looped in C. Given an array of row numbers
        as `rows`, it learns from `X[rows]` and `y[rows]`, without copying them.
        """
        cdef bint plain = type(batch_size) is int and 0 < batch_size < 2 ** 30
        cdef size_t batch = batch_size if plain else batch_rows(batch_size)
        return self.train(X, y, sample_weight, batch, rows, out)

    cdef inline object infer(self, x, Py_ssize_t depth, Py_ssize_t output, out):
        """The activations at `depth` (-1: the outputs) or, if `output` >= 0, its gradient."""
        cdef cmlp_matrix view
        cdef bint is_sample
        cdef size_t columns
        cdef tuple names = None
        cdef void *result = NULL
        cdef const cmlp_config *config
        cdef cmlp_status status
        cdef Turn turn = self.take_turn(False)
        try:
            config = table.get_config(self.network)
            if may_have_names(x):
                x, names = self.arrange(x)
            owner = views.view_inputs(x, config.inputs, &view, &is_sample)
            if view.columns != config.inputs:
                self.fail_on_data(turn.workspace, CMLP_X_SHAPE, view.rows, (x,), names)
            if not 0 <= depth <= <Py_ssize_t>config.layer_count:
                depth = config.layer_count
            columns = config.layers[depth - 1].units if depth and output < 0 else config.inputs
            if out is None:
                out = views.new_result(view.rows, columns, is_sample, config.dtype)
                result = cnp.PyArray_DATA(<cnp.ndarray>out)
            else:
                result = views.writable(out, view.rows, columns, is_sample, config.dtype, (owner,))
            self.release_gil_for(turn, view.rows)
            if output < 0:
                status = table.transform(self.network, turn.workspace, &view, depth, result)
            else:
                status = table.input_gradient(self.network, turn.workspace, &view, output, result)
            self.regain_gil(turn)
            if status:
                self.fail_on_data(turn.workspace, status, view.rows, (x,), names)
            return out
        finally:
            self.turns.end(turn)

    def predict(self, X, *, out=None):
        """predict($self, X, *, out=None)\n--\n
        The output activations: `(outputs,)` for one sample, `(rows, outputs)` for many.
        """
        return self.infer(X, -1, -1, out)

    def _transform(self, X, size_t depth):
        return self.infer(X, depth, -1, None)

    def _input_gradient(self, X, size_t output):
        return self.infer(X, -1, output, None)

    def _dataset(self, X, y, sample_weight, bint for_training, tuple names=None):
        """Views the data. For training, it is checked here, once for all the epochs.

        A frame is matched with `names`, if given, in place of the network's.
        """
        cdef Dataset dataset = Dataset()
        cdef cmlp_data *data = &dataset.view.data
        cdef cmlp_status status
        cdef Turn turn
        with self.take_turn(False) as turn:
            inputs = table.get_config(self.network).inputs
            X, names = by_name(X, names or self.get_names(), inputs)
            dataset.owners = views.view_samples(X, y, sample_weight, inputs, &dataset.view)
            dataset.given, dataset.names, dataset.rows = (X, y, sample_weight), names, data.x.rows
            if for_training:
                self.release_gil_for(turn, dataset.rows)
                status = private_table.check(self.network, turn.workspace, data)
                self.conclude(turn, status, dataset)
                data.checked = True
        return dataset

    cdef int conclude(self, Turn turn, cmlp_status status, Dataset dataset) except -1:
        self.regain_gil(turn)
        if status:
            rows = dataset.view.data.x.rows
            self.fail_on_data(turn.workspace, status, rows, dataset.given, dataset.names)
        return 0

    def _evaluate(self, Dataset dataset not None, bint with_gradient):
        """The loss, and its flat gradient or None."""
        cdef double loss
        cdef void *memory
        cdef cmlp_status status
        cdef Turn turn
        with self.take_turn(False) as turn:
            gradient = self.new_flat() if with_gradient else None
            memory = cnp.PyArray_DATA(gradient) if with_gradient else NULL
            self.release_gil_for(turn, dataset.rows)
            status = table.evaluate(self.network, turn.workspace, &dataset.view.data, &loss, memory)
            self.conclude(turn, status, dataset)
            return loss, gradient

    def _fit_epoch(self, Dataset dataset not None, size_t batch, bint shuffle, double multiplier):
        """The rate's multiplier lasts for this turn only, so no other thread can use or save it."""
        cdef const cmlp_data *data = &dataset.view.data
        cdef double loss
        cdef cmlp_status status
        cdef Turn turn
        with self.take_turn(True) as turn:
            samples = table.get_info(self.network).samples
            status = private_table.set_rate_multiplier(self.network, multiplier)
            check(status, f"{multiplier} from schedule")
            self.release_gil_for(turn, dataset.rows)
            status = table.fit_epoch(self.network, turn.workspace, data, batch, shuffle, &loss)
            private_table.set_rate_multiplier(self.network, 1)
            try:
                self.conclude(turn, status, dataset)
            finally:
                if dataset.names is not None:
                    self.learn_names(dataset.names, samples)
            return loss

    def _fit_input_scaler(self, X):
        """Checks X, fills the inputs' scaler if it is empty, and returns the number of rows."""
        cdef cmlp_data data
        cdef bint is_sample
        cdef cmlp_status status
        cdef Turn turn
        memset(&data, 0, sizeof(data))
        with self.take_turn(True) as turn:
            inputs = table.get_config(self.network).inputs
            _owner = views.view_inputs(X, inputs, &data.x, &is_sample)
            self.release_gil_for(turn, data.x.rows)
            status = private_table.fit_scalers(self.network, turn.workspace, &data)
            self.regain_gil(turn)
            if status:
                self.fail_on_data(turn.workspace, status, data.x.rows, (X,), None)
            return data.x.rows
