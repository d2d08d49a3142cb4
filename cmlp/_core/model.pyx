"""The C network's lifetime, settings and state. The C library is linked into this module."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_CLEAR, Py_INCREF
from libc.errno cimport errno
from libc.math cimport fabs
from libc.string cimport memset, strcmp

from cmlp._core cimport config as settings, errors, views
from cmlp._core.turns cimport LONG_CALL, Turn, Turns, was_interrupted
from cmlp.libcmlp cimport *
from cmlp.table cimport CMLP_TABLE_NAME, cmlp_loan, cmlp_table

from cmlp._base.arrays import copy_into
from cmlp._base.checks import encode_path, number
from cmlp._base.frames import decode_names, encode_names


cdef extern from "setup/described.h":
    const settings.setting cmlp_network_settings[]
    const settings.setting cmlp_layer_settings[]
    const settings.setting *cmlp_optimizer_settings(const char *) noexcept
    bint cmlp_is_reserved(const char *)


cnp.import_array()
settings.use_descriptions(cmlp_network_settings, cmlp_layer_settings, cmlp_optimizer_settings)

# A bias takes up the shift of an automatic scaler. Beyond this many spreads, float32 would leave
# it under five digits of its own.
cdef double FARTHEST_FOLDED = 256
# From this far, float32 rounds a prediction by a thousandth of the spread.
cdef double FARTHEST_PREDICTED = 16384


cdef str message(cmlp_status status):
    return cmlp_message(status).decode()


cdef int check(cmlp_status status, object got=None) except -1:
    return errors.fail(status, message(status), got) if status else 0


def version():
    return CMLP_VERSION.decode()


def instruction_set():
    """The instruction set that a network made now would use."""
    if cmlp_isa() == NULL:
        errors.fail_on_settings(CMLP_BAD_ISA, message(CMLP_BAD_ISA), {})
    return cmlp_isa().decode()


def default_threads():
    return cmlp_default_threads()


def activation_formulas():
    """Each built-in activation's name, and its C expression in `a` (None for softmax)."""
    cdef const char *formula
    cdef const char *name
    found = {}
    while (name := cmlp_builtin_activation(len(found), &formula)) != NULL:
        found[name.decode()] = formula.decode() if formula else None
    return found


def loss_names():
    found = []
    while cmlp_builtin_loss(len(found)) != NULL:
        found.append(cmlp_builtin_loss(len(found)).decode())
    return tuple(found)


def is_reserved(str name not None):
    """Whether no extension may have this name."""
    return cmlp_is_reserved(name.encode())


def layer_shapes(dict given not None):
    """The shapes of the layers in these settings, up to the first that cannot be made."""
    cdef cmlp_config config = cmlp_default_config(0, NULL, 0)
    _owner = settings.fill_config(&config, given)
    cdef bytearray memory = bytearray(config.layer_count * sizeof(cmlp_layer_shape))
    cdef cmlp_layer_shape *shapes = <cmlp_layer_shape *><char *>memory
    cdef cmlp_status status = cmlp_get_shapes(&config, shapes)
    if status and status != CMLP_BAD_LAYER:
        errors.fail_on_settings(status, message(status), given)
    return [shapes[i] for i in range(config.layer_count) if shapes[i].channels]


def check_derivatives(extension, size_t inputs, size_t outputs, x, y, parameters):
    """The arrays hold contiguous doubles. Sizes that are 0 and arrays that are None are chosen."""
    cdef cmlp_host host
    cdef cmlp_points at
    cdef cmlp_finding found
    _owner = settings.view_extensions((extension,), &host)
    memset(&at, 0, sizeof(at))
    at.inputs, at.outputs, at.parameter_count = inputs, outputs, len(parameters)
    at.rows = len(x) if x is not None else 0 if y is None else len(y)
    at.x, at.y = settings.doubles(x), settings.doubles(y)
    at.parameters = settings.doubles(parameters)
    cdef cmlp_status status = cmlp_check_derivatives(host.extensions, &at, &found)
    if status:
        errors.fail_on_derivative(status, message(status), extension, found)


cdef bint hides_a_far_shift(cmlp_scaler scaler, double far=FARTHEST_FOLDED) noexcept:
    """For a float32 network."""
    cdef size_t i
    for i in range(scaler.columns if scaler.kind == CMLP_SCALE_AUTO else 0):
        if fabs(scaler.exact_shift[i] * (<const float *>scaler.factor)[i]) > far:
            return True
    return False


cdef bint is_to_fit(cmlp_scaler scaler) noexcept:
    return scaler.kind == CMLP_SCALE_AUTO or (scaler.kind and scaler.state == CMLP_EMPTY)


@cython.auto_pickle(False)
cdef class Model:
    """A C network. Every method takes a turn before it touches it."""

    def __cinit__(self):
        self.turns, self.names = Turns(), ()

    def __dealloc__(self):
        cmlp_destroy(self.network)

    cdef Turn take_turn(self, bint writes):
        cdef Turn turn = self.turns.take(writes)
        if turn.workspace == NULL:
            self.equip(turn)
        return turn

    cdef int equip(self, Turn turn) except -1:
        """Gives the turn a workspace, or else ends it."""
        if self.network == NULL:
            self.turns.end(turn)
            raise TypeError("the network was never initialised")
        cdef cmlp_status status = cmlp_create_workspace(self.network, &turn.workspace)
        if status:
            self.turns.end(turn)
            return check(status)
        turn.destroy_workspace = cmlp_destroy_workspace
        cmlp_set_interrupt(self.network, turn.workspace, was_interrupted, &turn.last_poll)
        return 0

    # ---- Making and saving

    cdef int adopt(self, cmlp_network *network, tuple extensions) except -1:
        try:
            with self.turns.take(True):
                if self.network != NULL:
                    raise TypeError("a network can be initialised only once")
                self.network, self._extensions, network = network, extensions, NULL
                self.read_names()
        finally:
            cmlp_destroy(network)
        return 0

    def _create(self, dict given not None):
        cdef cmlp_config config = cmlp_default_config(0, NULL, 0)
        cdef cmlp_network *network
        cdef cmlp_status status
        _owner = settings.fill_config(&config, given)
        with nogil:
            status = cmlp_create(&config, &network)
        if status:
            errors.fail_on_settings(status, message(status), given)
        self.adopt(network, given["extensions"])

    def _load(self, source, tuple extensions not None):
        """From bytes, or from a path given as str."""
        cdef cmlp_host host
        cdef cmlp_network *network
        cdef cmlp_status status
        cdef char[CMLP_NAME_SIZE] missing
        cdef bint is_path = isinstance(source, str)
        cdef bytes content = encode_path(source) if is_path else source
        cdef const char *start = content
        cdef size_t size = len(content)
        cdef int cause
        _owner = settings.view_extensions(extensions, &host)
        with nogil:
            if is_path:
                status = cmlp_load(start, &host, &network, missing)
            else:
                status = cmlp_load_bytes(start, size, &host, &network, missing)
            cause = errno
        if status:
            path = source if is_path else None
            errors.fail_on_file(status, message(status), cause, path, missing)
        self.adopt(network, extensions)

    def _save(self, str path not None):
        cdef bytes encoded = encode_path(path)
        cdef const char *name = encoded
        cdef cmlp_status status
        cdef int cause
        with self.take_turn(False):
            with nogil:
                status = cmlp_save(self.network, name)
                cause = errno
            if status:
                errors.fail_on_file(status, message(status), cause, path, NULL)

    cdef bytes to_bytes(self):
        cdef size_t size = cmlp_saved_size(self.network)
        cdef bytes saved = PyBytes_FromStringAndSize(NULL, size)
        cdef char *start = saved
        with nogil:
            cmlp_save_bytes(self.network, start, size, NULL)
        return saved

    cdef int restore(self, bytes saved) except -1:
        """The threads belong to this machine, and not to the model."""
        cdef size_t threads = cmlp_get_config(self.network).threads
        check(cmlp_restore(self.network, <char *>saved, len(saved)))
        cmlp_set_threads(self.network, threads)
        return self.read_names()

    def _to_bytes(self):
        with self.take_turn(False):
            return self.to_bytes()

    def _restore(self, bytes saved not None):
        with self.take_turn(True):
            self.restore(saved)

    # ---- Settings and state

    def _describe(self):
        """The settings, and how far training has come."""
        with self.take_turn(False):
            config, info = cmlp_get_config(self.network), cmlp_get_info(self.network)
            return {**settings.describe(config[0], info), "extensions": self._extensions}

    def _describe_scaler(self, bint targets):
        cdef cmlp_scaler scaler
        with self.take_turn(False):
            scaler = (cmlp_get_target_scaler if targets else cmlp_get_input_scaler)(self.network)
            return settings.describe_scaler(scaler, cmlp_get_config(self.network).dtype)

    cdef bint has_scaler_to_fit(self) noexcept:
        return (is_to_fit(cmlp_get_input_scaler(self.network))
                or is_to_fit(cmlp_get_target_scaler(self.network)))

    def _set_learning_rate(self, rate):
        with self.take_turn(True):
            got = "None, which only SGD takes" if rate is None else rate
            check(cmlp_set_learning_rate(self.network, settings.rate_from(rate)), got)

    def _get_weight_decay(self):
        """Quicker than `_describe`, for those who ask before each step."""
        with self.take_turn(False):
            return cmlp_get_config(self.network).weight_decay

    def _set_weight_decay(self, double decay):
        with self.take_turn(True):
            check(cmlp_set_weight_decay(self.network, decay), decay)

    def _set_frozen_layers(self, size_t count):
        with self.take_turn(True):
            check(cmlp_set_frozen_layers(self.network, count), count)

    def _set_threads(self, size_t threads):
        with self.take_turn(True):
            cmlp_set_threads(self.network, threads)

    def _grow(self, size_t inputs, size_t outputs):
        with self.take_turn(True):
            check(cmlp_grow(self.network, inputs, outputs))

    def reset_optimizer(self):
        """Clear the velocity, or Adam's moments and step count. The weights stay."""
        with self.take_turn(True):
            cmlp_reset_optimizer(self.network)

    def _calm_optimizer(self):
        with self.take_turn(True):
            cmlp_calm_optimizer(self.network)

    def copy_from(self, other, share=1.0):
        """copy_from($self, other, share=1.0)\n--\n
        Move this network's function `share` of the way to that of another with the same layers.

        This is for target networks and weight averaging. The two may have different scalers. The
        optimizer's state stays, and a network without feature names takes the other's.
        """
        if not isinstance(other, Model):
            raise TypeError(f"expected other to be a cmlp.Network; got {type(other).__name__}")
        cdef Model source = <Model>other
        cdef double fraction = share if type(share) is float else number("share", share)
        if not 0 <= fraction <= 1:
            raise ValueError(f"expected a share from 0 to 1; got {share}")
        if source is self:
            return
        # Every thread takes the two turns in the same order, so that none waits for ever.
        cdef Model first = self if <PyObject *>self < <PyObject *>source else source
        cdef Model second = source if first is self else self
        with first.take_turn(first is self), second.take_turn(second is self):
            blend(self, source, fraction)

    cdef cmlp_type parameter_type(self) noexcept:
        if (cmlp_get_config(self.network).dtype == CMLP_FLOAT64
                or hides_a_far_shift(cmlp_get_input_scaler(self.network))
                or hides_a_far_shift(cmlp_get_target_scaler(self.network))):
            return CMLP_FLOAT64
        return CMLP_FLOAT32

    cdef bint predicts_far(self) noexcept:
        cdef const cmlp_config *config = cmlp_get_config(self.network)
        return (config.dtype == CMLP_FLOAT32
                and not strcmp(config.layers[config.layer_count - 1].activation, "linear")
                and hides_a_far_shift(cmlp_get_target_scaler(self.network), FARTHEST_PREDICTED))

    cdef cmlp_status predict_f64(self, cmlp_workspace *workspace, const cmlp_matrix *x,
                                 void *out) noexcept nogil:
        return cmlp_predict_f64(self.network, workspace, x, <double *>out)

    def _get_flat(self, bint exact=False):
        """The parameters: as float64 if `exact`, or if float32 would lose digits."""
        with self.take_turn(False):
            exact |= self.parameter_type() == CMLP_FLOAT64
            dtype = CMLP_FLOAT64 if exact else CMLP_FLOAT32
            flat = views.new_flat(cmlp_get_info(self.network), dtype)
            if exact:
                cmlp_get_parameters_f64(self.network, <double *>cnp.PyArray_DATA(flat))
            else:
                cmlp_get_parameters(self.network, cnp.PyArray_DATA(flat))
            return flat

    def _set_flat(self, values):
        cdef cmlp_status status
        cdef cmlp_type dtype
        given = views.readable(values, "parameters")
        is_far = given.dtype == float and (abs(given) > FARTHEST_FOLDED).any()
        with self.take_turn(True):
            dtype = CMLP_FLOAT64 if is_far else self.parameter_type()
            flat = views.new_flat(cmlp_get_info(self.network), dtype)
            copy_into(flat, given, "parameters")
            if dtype == CMLP_FLOAT64:
                status = cmlp_set_parameters_f64(self.network, <double *>cnp.PyArray_DATA(flat))
            else:
                status = cmlp_set_parameters(self.network, cnp.PyArray_DATA(flat))
            if status != CMLP_OK:
                index = cmlp_last_fault(self.network, NULL).column
                check(status, f"{given[index]} at flat index {index}")

    def _get_slots(self):
        """The optimizer's numbers for each parameter, by name."""
        cdef const char *name
        slots = {}
        with self.take_turn(False):
            info = cmlp_get_info(self.network)
            for slot in range(info.slots):
                name = cmlp_get_slot_name(self.network, slot)
                flat = views.new_flat(info, cmlp_get_config(self.network).dtype)
                check(cmlp_get_optimizer_slot(self.network, slot, cnp.PyArray_DATA(flat)))
                slots[name.decode() if name else f"slot_{slot}"] = flat
        return slots

    cdef int read_names(self) except -1:
        cdef size_t size
        cdef const char *text = cmlp_get_feature_names(self.network, &size)
        self.names = decode_names(text[:size]) if size else ()
        return 0

    cdef int set_names(self, tuple names) except -1:
        cdef bytes text = encode_names(names)
        check(cmlp_set_feature_names(self.network, text, len(text)))
        self.names = names
        return 0

    def _get_names(self):
        with self.take_turn(False):
            return self.names

    def _set_names(self, tuple names not None):
        with self.take_turn(True):
            self.set_names(names)

    cdef int fail_on_data(self, const cmlp_workspace *workspace, cmlp_status status, size_t rows,
                          tuple given, tuple names) except -1:
        cdef const cmlp_config *config = cmlp_get_config(self.network)
        expected = message(status)
        if status == CMLP_DIVERGED or status == CMLP_OVERFLOW:
            if config.learning_rate > cmlp_get_info(self.network).default_rate:
                expected += ": lower the learning rate, or use the default optimizer and scaling"
            elif config.scale == CMLP_SCALE_NONE:
                expected += ": rescale the data (see scale)"
            else:
                expected += ": look for huge values, sample weights or parameters"
        return errors.fail_on_data(
            status, expected, config, cmlp_last_fault(self.network, workspace), rows, given,
            names or self.names,
        )


cdef int blend(Model model, Model source, double share) except -1:
    cdef cmlp_status status
    if model.names and source.names and model.names != source.names:
        raise ValueError("expected the two networks to have the same feature_names, in one order")
    if cmlp_get_info(model.network).parameters < LONG_CALL:
        status = cmlp_copy_from(model.network, source.network, share)
    else:
        with nogil:
            status = cmlp_copy_from(model.network, source.network, share)
    check(status)
    return model.set_names(source.names) if share and source.names and not model.names else 0


# ---- The function table of cmlp_python.h

cdef int borrow(object network, cmlp_bool for_training, cmlp_loan *loan) except -1:
    memset(loan, 0, sizeof(cmlp_loan))
    if not isinstance(network, Model):
        raise TypeError(f"expected a cmlp.Network; got {type(network).__name__}")
    cdef Model model = <Model>network
    cdef Turn turn = model.take_turn(for_training)
    Py_INCREF(model)
    Py_INCREF(turn)
    loan.network, loan.owner, loan.turn = model.network, <PyObject *>model, <PyObject *>turn
    if for_training:
        # cmlp_step always uses the network's own workspace, so this loan's other calls do too.
        loan.trainable = model.network
        cmlp_set_interrupt(model.network, NULL, was_interrupted, &turn.last_poll)
    else:
        loan.workspace = turn.workspace
    return 0


cdef int raise_for(const cmlp_loan *loan, cmlp_status status) except -1:
    if status == CMLP_OK or loan.owner == NULL:
        return check(status)
    return (<Model>loan.owner).fail_on_data(loan.workspace, status, 0, (), None)


cdef void give_back(cmlp_loan *loan) noexcept:
    if loan.owner == NULL:
        return
    if loan.trainable:
        cmlp_set_interrupt(loan.network, NULL, NULL, NULL)
    (<Model>loan.owner).turns.end(<Turn>loan.turn)
    Py_CLEAR(loan.turn)
    Py_CLEAR(loan.owner)
    memset(loan, 0, sizeof(cmlp_loan))


table = cmlp_table(
    version=CMLP_VERSION,
    size=sizeof(cmlp_table),
    borrow=borrow,
    raise_for=raise_for,
    give_back=give_back,
    message=&cmlp_message,
    get_config=cmlp_get_config,
    get_info=cmlp_get_info,
    set_learning_rate=cmlp_set_learning_rate,
    get_parameters=cmlp_get_parameters,
    set_parameters=cmlp_set_parameters,
    dense=cmlp_dense,
    create_workspace=cmlp_create_workspace,
    destroy_workspace=cmlp_destroy_workspace,
    last_fault=cmlp_last_fault,
    step=cmlp_step,
    train=cmlp_train,
    fit_epoch=cmlp_fit_epoch,
    run=cmlp_run,
    predict=cmlp_predict,
    predict_log_proba=cmlp_predict_log_proba,
    transform=cmlp_transform,
    evaluate=cmlp_evaluate,
    input_gradient=cmlp_input_gradient,
    get_shapes=cmlp_get_shapes,
    set_rate_multiplier=cmlp_set_rate_multiplier,
    copy_from=cmlp_copy_from,
    get_parameters_f64=cmlp_get_parameters_f64,
    set_parameters_f64=cmlp_set_parameters_f64,
    step_f32=cmlp_step_f32,
    step_f64=cmlp_step_f64,
    step_sparse=cmlp_step_sparse,
    backward=cmlp_backward,
    fit_scalers=cmlp_fit_scalers,
    check=cmlp_check,
    run_f32=cmlp_run_f32,
    run_f64=cmlp_run_f64,
    run_sparse=cmlp_run_sparse,
    row_losses=cmlp_row_losses,
    backpropagate=cmlp_backpropagate,
    train_delayed=cmlp_train_delayed,
    predict_std=cmlp_predict_std,
    predict_interval=cmlp_predict_interval,
)
_function_table = PyCapsule_New(&table, CMLP_TABLE_NAME, NULL)
