# Turns the C library's statuses into exceptions. C says what was expected; this adds what came.

cdef int propagate() except -1:
    """Raises the exception that is already set."""
    return -1


cdef str message(cmlp_status status):
    return cmlp_message(status).decode()


cdef int check(cmlp_status status, object got=None) except -1:
    if status == CMLP_OK:
        return 0
    if status == CMLP_INTERRUPTED:
        propagate()
    if status == CMLP_OUT_OF_MEMORY:
        raise MemoryError
    raise ValueError(message(status) if got is None else f"{message(status)}; got {got}")


cdef int check_file(cmlp_status status, int cause, object path, const char *missing) except -1:
    """`path` is None for a model in memory."""
    if status == CMLP_IO_ERROR:
        raise OSError(cause, os.strerror(cause), path)
    if status == CMLP_MISSING_EXTENSION:
        name = missing.decode(errors="replace")
        raise ValueError(
            f"{message(status)}: pass the Activation, Loss or Optimizer named {name!r}, "
            "as in cmlp.load(path, extensions=[...])"
        )
    if status >= CMLP_NOT_A_MODEL and path is not None:
        raise ValueError(f"{path!r}: {message(status)}")
    return check(status)


cdef str counted(size_t count, str noun):
    return f"{count} {noun}{'s' * (count != 1)}"


cdef str shape_error(cmlp_status status, const cmlp_config *config, const cmlp_data *data,
                     tuple given):
    cdef size_t inputs = config.inputs, outputs = config.layers[config.layer_count - 1].units
    shapes = [(inputs,) if is_event(values) else np.shape(values) for values in given]
    if status != CMLP_X_SHAPE:
        name, shape = ("y", shapes[1]) if status == CMLP_Y_SHAPE else ("sample_weight", shapes[2])
        return (
            f"{message(status)}; got {name} of shape {shape}, for x of shape {shapes[0]} "
            f"({counted(data.x.rows, 'sample')}) and {counted(outputs, 'output')}"
        )
    remedy = ""
    if len(shapes[0]) == 1 and inputs == 1:
        remedy = ". A 1-D x is one sample: for many, use x.reshape(-1, 1)"
    elif len(shapes[0]) > 2:
        remedy = ". Flatten each sample, as in x.reshape(len(x), -1)"
    return f"expected x of shape ({inputs},) or (rows, {inputs}); got {shapes[0]}{remedy}"


cdef int raise_for_data(cmlp_status status, const cmlp_network *network, Turn turn,
                        const cmlp_data *data, tuple given) except -1:
    """`given` is x, y and sample_weight, or as many of them as the call has."""
    cdef const cmlp_config *config = cmlp_get_config(network)
    cdef cmlp_fault fault = cmlp_last_fault(network, turn.workspace)
    if status == CMLP_DIVERGED or status == CMLP_OVERFLOW:
        raise DivergenceError(f"at row {fault.row}, {message(status)}", fault.row)
    if CMLP_X_SHAPE <= status <= CMLP_WEIGHT_SHAPE:
        raise ValueError(shape_error(status, config, data, given))
    if status == CMLP_SPARSE_SHIFT:
        check(status, f"scale={SCALES[config.scale]!r}")
    if status == CMLP_NO_ROWS:
        check(status, "none")
    found = f"{fault.value:.9g} in row {fault.row}"
    if status == CMLP_BAD_SPARSE and given and is_event(given[0]):
        raise ValueError(
            f"expected input indices from 0 to {config.inputs - 1}; got {fault.value:.0f}. "
            "To add inputs, see Network.grow"
        )
    if status == CMLP_BAD_SPARSE:
        check(status, f"{found}, for {config.inputs} inputs")
    if status == CMLP_BAD_CLASS:
        check(status, f"{found}, for {config.layers[config.layer_count - 1].units} classes")
    if status == CMLP_BAD_DISTRIBUTION:
        check(status, f"a sum of {found}")
    return check(status, f"{found}, column {fault.column}" if status > CMLP_BAD_SPARSE else None)


cdef str culprits(cmlp_status status, dict settings):
    """The settings that a status complains of, as keyword arguments."""
    if status == CMLP_BAD_ISA:
        return repr(os.environ.get("CMLP_ISA"))
    names = {
        CMLP_BAD_ACTIVATION: "activations", CMLP_BAD_LOSS: "loss",
        CMLP_UNSUITED_LOSS: "loss activations", CMLP_BAD_RATE: "learning_rate",
        CMLP_BAD_MOMENTUM: "momentum nesterov", CMLP_BAD_ADAM: "beta1 beta2 epsilon",
        CMLP_BAD_DECAY: "weight_decay", CMLP_BAD_DROPOUT: "dropout", CMLP_BAD_CLIP: "clip_norm",
        CMLP_BAD_SCALE_TARGETS: "activations", CMLP_BAD_SCALE_WINDOW: "scale_window scale",
        CMLP_BAD_EXTENSION: "extensions dtype",
    }.get(status, "sizes")
    return ", ".join([f"{name}={reprlib.repr(settings.get(name))}" for name in names.split()])
