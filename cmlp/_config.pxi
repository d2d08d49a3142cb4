# Settings between a dict, whose types _settings.py has checked, and cmlp_config.

DTYPES = ("float32", "float64")
INITS = (None, "fan_in", "glorot", "he")
SCALES = (None, "minmax", "maxabs", "standard")
SCALER_STATES = ("empty", "running", "frozen")


def version():
    return CMLP_VERSION.decode()


def instruction_set():
    """The instruction set that a network made now would use."""
    if cmlp_isa() == NULL:
        check(CMLP_BAD_ISA, culprits(CMLP_BAD_ISA, {}))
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


cdef cnp.ndarray zeroed(size_t size):
    """Memory that Python frees."""
    return np.zeros(size, np.uint8)


cdef object view_extensions(tuple extensions, cmlp_host *host):
    cdef cnp.ndarray memory = zeroed(len(extensions) * sizeof(cmlp_extension))
    cdef cmlp_extension *entry = <cmlp_extension *>cnp.PyArray_DATA(memory)
    memset(host, 0, sizeof(cmlp_host))
    host.extensions, host.extension_count = entry, len(extensions)
    for extension in extensions:
        name, addresses = extension.name.encode(), extension._addresses
        memcpy(entry.name, <char *>name, min(len(name), CMLP_NAME_SIZE))
        entry.dtype = DTYPES.index(extension.dtype.name)
        entry.state = <void *><uintptr_t>addresses.get("state", 0)
        entry.activation = <cmlp_activation_fn *><uintptr_t>addresses.get("activation", 0)
        entry.slope = <cmlp_slope_fn *><uintptr_t>addresses.get("slope", 0)
        entry.loss = <cmlp_loss_fn *><uintptr_t>addresses.get("loss", 0)
        entry.optimizer = <cmlp_optimizer_fn *><uintptr_t>addresses.get("optimizer", 0)
        entry.slots = getattr(extension, "slots", 0)
        entry += 1
    return memory


cdef double rate_from(object rate) except? -2:
    """A negative rate must be refused, even the one that means "automatic" in C."""
    return CMLP_AUTOMATIC_RATE if rate is None else NAN if rate < 0 else rate


cdef object rate_to(double rate):
    return None if rate == CMLP_AUTOMATIC_RATE else rate


cdef cmlp_network *create_network(dict settings) except NULL:
    cdef str name
    sizes, dropout = settings["sizes"], (*settings["dropout"], 0.0)
    cdef size_t depth = len(sizes) - 1, i
    cdef cnp.ndarray memory = zeroed(depth * sizeof(cmlp_layer))
    cdef cmlp_layer *layers = <cmlp_layer *>cnp.PyArray_DATA(memory)
    activations = [name.encode() for name in settings["activations"]]
    for i in range(depth):
        layers[i] = cmlp_layer(sizes[i + 1], activations[i], dropout[i])

    cdef cmlp_config config = cmlp_default_config(sizes[0], layers, depth)
    loss, optimizer = (settings["loss"] or "").encode(), settings["optimizer"].encode()
    config.loss = <const char *>loss if loss else NULL
    config.optimizer = optimizer
    config.dtype = DTYPES.index(settings["dtype"])
    config.learning_rate = rate_from(settings["learning_rate"])
    config.momentum = settings.get("momentum", 0.0)
    config.nesterov = settings.get("nesterov", False)
    config.beta1 = settings.get("beta1", config.beta1)
    config.beta2 = settings.get("beta2", config.beta2)
    config.epsilon = settings.get("epsilon", config.epsilon)
    config.weight_decay = settings["weight_decay"]
    config.decay_biases = settings["decay_biases"]
    config.clip_norm = 0 if settings["clip_norm"] is None else settings["clip_norm"] or NAN
    config.init = INITS.index(settings["init"])
    config.scale = SCALES.index(settings["scale"])
    config.scale_targets = settings["scale_targets"]
    config.scale_window = settings["scale_window"] or 0
    config.seed = settings["seed"]
    config.threads = settings["threads"] or 0
    _owner = view_extensions(settings["extensions"], &config.host)

    cdef cmlp_network *network
    cdef cmlp_status status
    with nogil:
        status = cmlp_create(&config, &network)
    if status != CMLP_OK:
        check(status, culprits(status, settings))
    return network


cdef dict describe(const cmlp_network *network):
    cdef cmlp_config config = cmlp_get_config(network)[0]
    cdef cmlp_info info = cmlp_get_info(network)
    cdef size_t i, depth = config.layer_count
    return {
        "sizes": tuple([config.inputs] + [config.layers[i].units for i in range(depth)]),
        "activations": tuple([config.layers[i].activation.decode() for i in range(depth)]),
        "dropout": tuple([config.layers[i].dropout for i in range(depth - 1)]),
        "dtype": DTYPES[config.dtype],
        "loss": config.loss.decode(),
        "optimizer": config.optimizer.decode(),
        "learning_rate": rate_to(config.learning_rate),
        "momentum": config.momentum,
        "nesterov": config.nesterov,
        "beta1": config.beta1,
        "beta2": config.beta2,
        "epsilon": config.epsilon,
        "weight_decay": config.weight_decay,
        "decay_biases": config.decay_biases,
        "clip_norm": config.clip_norm or None,
        "init": INITS[config.init],
        "scale": SCALES[config.scale],
        "scale_targets": config.scale_targets,
        "scale_window": config.scale_window or None,
        "seed": config.seed,
        "threads": config.threads or None,
        "isa": info.isa.decode(),
        "slots": info.slots,
        "frozen_layers": info.frozen_layers,
        "samples": info.samples,
        "epochs": info.epochs,
        "last_rate": rate_to(info.rate),
    }


cdef object describe_scaler(cmlp_scaler scaler, cmlp_type dtype):
    if scaler.kind == CMLP_SCALE_NONE:
        return None
    return {
        "kind": SCALES[scaler.kind],
        "state": SCALER_STATES[scaler.state],
        "shift": copy_of(scaler.shift, scaler.columns, dtype),
        "factor": copy_of(scaler.factor, scaler.columns, dtype),
        "samples": copy_of(scaler.count, scaler.columns, CMLP_FLOAT64),
        "mean": copy_of(scaler.mean, scaler.columns, CMLP_FLOAT64),
        "variance": copy_of(scaler.variance, scaler.columns, CMLP_FLOAT64),
        "minimum": copy_of(scaler.minimum, scaler.columns, CMLP_FLOAT64),
        "maximum": copy_of(scaler.maximum, scaler.columns, CMLP_FLOAT64),
    }
