"""Settings between a dict, whose types `cmlp._settings` has checked, and C's structs."""

cimport cython
cimport numpy as cnp
from libc.math cimport NAN
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy, memset

from cmlp._core.views cimport copy_of
from cmlp.libcmlp cimport *

cnp.import_array()

# The names of C's enums, in their order.
DTYPES = ("float32", "float64")
INITS = (None, "fan_in", "glorot", "he")
SCALES = (None, "minmax", "maxabs", "standard", "auto")
PRECISIONS = (None, "bfloat16")
SCALER_STATES = ("empty", "running", "frozen")


cdef exchange_config(Exchange e, cmlp_config *c):
    """Each setting, once for both directions."""
    c.inputs = e.plain("inputs", c.inputs)
    c.height = e.plain("height", c.height)
    c.width = e.plain("width", c.width)
    c.bfloat16 = e.choice("precision", c.bfloat16, PRECISIONS)
    c.dtype = e.choice("dtype", c.dtype, DTYPES)
    c.loss = e.text("loss", c.loss)
    c.optimizer = e.text("optimizer", c.optimizer)
    c.learning_rate = e.optional("learning_rate", c.learning_rate, CMLP_AUTOMATIC_RATE)
    c.momentum = e.optional("momentum", c.momentum, CMLP_AUTO)
    c.adaptive = e.plain("adaptive", c.adaptive)
    c.nesterov = e.plain("nesterov", c.nesterov)
    c.beta1 = e.plain("beta1", c.beta1)
    c.beta2 = e.plain("beta2", c.beta2)
    c.epsilon = e.plain("epsilon", c.epsilon)
    c.weight_decay = e.plain("weight_decay", c.weight_decay)
    c.decay_biases = e.plain("decay_biases", c.decay_biases)
    c.clip_norm = e.optional("clip_norm", c.clip_norm, 0)
    c.init = e.choice("init", c.init, INITS)
    c.scale = e.choice("scale", c.scale, SCALES)
    c.scale_targets = e.choice("scale_targets", c.scale_targets + 1, ("auto", False, True)) - 1
    c.scale_window = e.optional("scale_window", c.scale_window, 0)
    c.missing = e.plain("missing", c.missing)
    c.replay = e.plain("replay", c.replay)
    c.replay_window = e.optional("replay_window", c.replay_window, 0)
    c.steady = e.plain("steady", c.steady)
    c.seed = e.plain("seed", c.seed)
    c.threads = e.optional("threads", c.threads, 0)


cdef exchange_layer(Exchange e, cmlp_layer *c):
    c.units = e.plain("units", c.units)
    c.activation = e.text("activation", c.activation)
    c.dropout = e.plain("dropout", c.dropout)
    c.kind = e.text("kind", c.kind)
    c.kernel[0], c.kernel[1] = e.plain("kernel", (c.kernel[0], c.kernel[1]))
    c.stride[0], c.stride[1] = e.plain("stride", (c.stride[0], c.stride[1]))
    c.same_padding = e.choice("padding", c.same_padding, ("valid", "same"))
    c.parameters = e.plain("parameters", c.parameters)
    c.initial = e.doubles("initial")


@cython.final
@cython.internal
@cython.auto_pickle(False)
cdef class Exchange:
    """Each method takes a field's name and its value in C, and returns its new value in C.

    Towards C, that is the entry in `values`, if there is one. Towards Python it is the old value,
    which is entered in `values`.
    """

    cdef dict values
    cdef list owners  # of the text that C points to; None towards Python

    def __cinit__(self, dict values, list owners=None):
        self.values, self.owners = values, owners

    cdef plain(self, str name, value):
        if self.owners is None:
            self.values[name] = value
        return self.values.get(name, value)

    cdef choice(self, str name, int index, tuple options):
        return options.index(self.plain(name, options[index]))

    cdef optional(self, str name, value, unset):
        """None stands for C's `unset`. That number itself becomes NaN, for C to refuse."""
        value = self.plain(name, None if value == unset else value)
        return unset if value is None else NAN if value == unset else value

    cdef const char *text(self, str name, const char *value) except? NULL:
        given = self.plain(name, value.decode() if value else None)
        if self.owners is None or given is None:
            return value
        encoded = given.encode()
        self.owners.append(encoded)
        return encoded

    cdef double *doubles(self, str name) except? NULL:
        """Towards C only, from a contiguous float64 array."""
        given = self.values.get(name)
        return NULL if given is None else <double *>cnp.PyArray_DATA(given)


cdef double rate_from(object rate) except? -2:
    """A negative rate must be refused, even the one that means "automatic" in C."""
    return CMLP_AUTOMATIC_RATE if rate is None else NAN if rate < 0 else rate


cdef object view_extensions(tuple extensions, cmlp_host *host):
    """Returns the owner of the memory that `host` points to."""
    cdef bytearray memory = bytearray(len(extensions) * sizeof(cmlp_extension))
    cdef cmlp_extension *entry = <cmlp_extension *><char *>memory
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
        entry.forward = <cmlp_forward_fn *><uintptr_t>addresses.get("forward", 0)
        entry.backward = <cmlp_backward_fn *><uintptr_t>addresses.get("backward", 0)
        entry.slots = getattr(extension, "slots", 0)
        entry += 1
    return memory


cdef object fill_config(cmlp_config *config, dict settings):
    """Writes the settings over the defaults. Returns the owner of all that `config` points to."""
    cdef bytearray memory = bytearray(len(settings["layers"]) * sizeof(cmlp_layer))
    cdef cmlp_layer *layers = <cmlp_layer *><char *>memory
    cdef size_t i
    owners = [memory, view_extensions(settings["extensions"], &config.host)]
    config.layers, config.layer_count = layers, len(settings["layers"])
    for i in range(config.layer_count):
        exchange_layer(Exchange(settings["layers"][i], owners), &layers[i])
    exchange_config(Exchange(settings, owners), config)
    return owners


cdef dict describe(cmlp_config config, cmlp_info info):
    """The settings as `fill_config` takes them, and how far training has come."""
    cdef cmlp_layer layer
    cdef size_t i
    described = {
        "layers": [{} for _ in range(config.layer_count)],
        "isa": info.isa.decode(),
        "uses_bfloat16": info.bfloat16,
        "slots": info.slots,
        "frozen_layers": info.frozen_layers,
        "samples": info.samples,
        "epochs": info.epochs,
        "last_rate": info.rate,
    }
    for i in range(config.layer_count):
        layer = config.layers[i]
        exchange_layer(Exchange(described["layers"][i]), &layer)
    exchange_config(Exchange(described), &config)
    return described


cdef object describe_scaler(cmlp_scaler scaler, cmlp_type dtype):
    if scaler.kind == CMLP_SCALE_NONE:
        return None
    return {
        "kind": SCALES[scaler.kind],
        "state": SCALER_STATES[scaler.state],
        "shift": copy_of(scaler.exact_shift, scaler.columns, CMLP_FLOAT64),
        "factor": copy_of(scaler.factor, scaler.columns, dtype),
        "samples": copy_of(scaler.count, scaler.columns, CMLP_FLOAT64),
        "mean": copy_of(scaler.mean, scaler.columns, CMLP_FLOAT64),
        "variance": copy_of(scaler.variance, scaler.columns, CMLP_FLOAT64),
        "minimum": copy_of(scaler.minimum, scaler.columns, CMLP_FLOAT64),
        "maximum": copy_of(scaler.maximum, scaler.columns, CMLP_FLOAT64),
    }
