# What other compiled modules see: the function table of cmlp_python.h, and their own capsules.

from cpython.object cimport PyObject
from cpython.pycapsule cimport (
    PyCapsule_CheckExact,
    PyCapsule_GetName,
    PyCapsule_GetPointer,
    PyCapsule_New,
)
from cpython.ref cimport Py_CLEAR, Py_INCREF

from cmlp.table cimport CMLP_TABLE_NAME, cmlp_loan, cmlp_table


def open_capsule(capsule):
    """A capsule's address and name, or None for anything else."""
    if not PyCapsule_CheckExact(capsule):
        return None
    cdef const char *name = PyCapsule_GetName(capsule)
    address = <uintptr_t>PyCapsule_GetPointer(capsule, name)
    return address, name.decode(errors="replace") if name else None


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
    if status == CMLP_OK or loan.owner == NULL or CMLP_X_SHAPE <= status <= CMLP_WEIGHT_SHAPE:
        return check(status)
    cdef Turn turn = Turn() if loan.trainable else <Turn>loan.turn  # a new one has no workspace
    return raise_for_data(status, loan.network, turn, NULL, ())


cdef void give_back(cmlp_loan *loan) noexcept:
    if loan.owner == NULL:
        return
    if loan.trainable:
        cmlp_set_interrupt(loan.network, NULL, NULL, NULL)
    (<Model>loan.owner).turns.end(<Turn>loan.turn)
    Py_CLEAR(loan.turn)
    Py_CLEAR(loan.owner)
    memset(loan, 0, sizeof(cmlp_loan))


cdef cmlp_table table = cmlp_table(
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
