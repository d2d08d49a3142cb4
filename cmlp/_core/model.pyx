"""The C network's lifetime, settings and state. The C library is linked into this module."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_CLEAR, Py_INCREF
from libc.errno cimport errno
from libc.string cimport memset

from cmlp._core cimport config as settings, errors, views
from cmlp._core.turns cimport Turn, Turns, was_interrupted
from cmlp.libcmlp cimport *
from cmlp.table cimport CMLP_TABLE_NAME, cmlp_loan, cmlp_table

from cmlp._base.arrays import copy_into
from cmlp._base.checks import encode_path

cnp.import_array()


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

    def _to_bytes(self):
        cdef char *start
        with self.take_turn(False):
            saved = PyBytes_FromStringAndSize(NULL, cmlp_saved_size(self.network))
            start = saved
            with nogil:
                cmlp_save_bytes(self.network, start)
            return saved

    def _restore(self, bytes saved not None):
        with self.take_turn(True):
            check(cmlp_restore(self.network, <char *>saved, len(saved)))

    # ---- Settings and state

    def _describe(self):
        """The settings, and how far training has come."""
        with self.take_turn(False):
            return settings.describe(cmlp_get_config(self.network)[0], cmlp_get_info(self.network))

    def _describe_scaler(self, bint targets):
        cdef cmlp_scaler scaler
        with self.take_turn(False):
            scaler = (cmlp_get_target_scaler if targets else cmlp_get_input_scaler)(self.network)
            return settings.describe_scaler(scaler, cmlp_get_config(self.network).dtype)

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

    def _grow(self, size_t inputs, size_t outputs):
        with self.take_turn(True):
            check(cmlp_grow(self.network, inputs, outputs))

    def reset_optimizer(self):
        """Clear the velocity, or Adam's moments and step count. The weights stay."""
        with self.take_turn(True):
            cmlp_reset_optimizer(self.network)

    cdef cnp.ndarray new_flat(self):
        cdef size_t count = cmlp_get_info(self.network).parameters
        return views.new_result(1, count, True, cmlp_get_config(self.network).dtype)

    def _get_flat(self, slot=None):
        """The parameters, or one slot of the optimizer's state."""
        with self.take_turn(False):
            flat = self.new_flat()
            if slot is None:
                cmlp_get_parameters(self.network, cnp.PyArray_DATA(flat))
            else:
                check(cmlp_get_optimizer_slot(self.network, slot, cnp.PyArray_DATA(flat)))
            return flat

    def _set_flat(self, values):
        cdef cmlp_status status
        given = views.readable(values, "parameters")
        with self.take_turn(True):
            flat = self.new_flat()
            copy_into(flat, given, "parameters")
            status = cmlp_set_parameters(self.network, cnp.PyArray_DATA(flat))
            if status != CMLP_OK:
                index = cmlp_last_fault(self.network, NULL).column
                check(status, f"{given[index]} at flat index {index}")

    cdef tuple get_names(self):
        return self.names

    cdef int set_names(self, tuple names) except -1:
        self.names = names
        return 0

    def _get_names(self):
        with self.take_turn(False):
            return self.get_names()

    def _set_names(self, tuple names not None):
        with self.take_turn(True):
            self.set_names(names)

    cdef int fail_on_data(self, const cmlp_workspace *workspace, cmlp_status status, size_t rows,
                          tuple given, tuple names) except -1:
        return errors.fail_on_data(
            status, message(status), cmlp_get_config(self.network),
            cmlp_last_fault(self.network, workspace), rows, given, names or self.get_names(),
        )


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
    transform=cmlp_transform,
    evaluate=cmlp_evaluate,
    input_gradient=cmlp_input_gradient,
)
_function_table = PyCapsule_New(&table, CMLP_TABLE_NAME, NULL)
private_table = PrivateTable(
    check=cmlp_check, fit_scalers=cmlp_fit_scalers, set_rate_multiplier=cmlp_set_rate_multiplier
)
