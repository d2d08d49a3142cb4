"""Settings between a dict, whose types `cmlp._settings` has checked, and C's structs."""

cimport numpy as cnp
from libc.math cimport NAN
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from cmlp._core.views cimport copy_of
from cmlp.libcmlp cimport *

import numpy as np

cnp.import_array()

# The names of C's enums, in their order.
DTYPES = ("float32", "float64")
INITS = (None, "fan_in", "glorot", "he")
SCALES = (None, "minmax", "maxabs", "standard", "auto")
PRECISIONS = (None, "bfloat16")
SCALER_STATES = ("empty", "running", "frozen")

# Where Python's settings differ from C's fields: in name, or as the choice that a number makes.
cdef dict RENAMED = {"bfloat16": "precision", "same_padding": "padding"}
cdef dict CHOICES = {
    "dtype": DTYPES, "init": INITS, "scale": SCALES, "precision": PRECISIONS,
    "padding": ("valid", "same"), "scale_targets": (False, True, "auto"),
}
# These are None at their default, as are the numbers that cmlp chooses.
cdef set OPTIONAL = {"clip_norm", "scale_window", "replay_window", "threads"}

cdef const setting *of_network
cdef const setting *of_layer
cdef settings_finder *of_optimizer


cdef void use_descriptions(const setting *network, const setting *layer,
                           settings_finder *optimizer) noexcept:
    global of_network, of_layer, of_optimizer
    of_network, of_layer, of_optimizer = network, layer, optimizer


cdef str key_of(const setting *each):
    name = each.name.decode()
    return RENAMED.get(name, name)


cdef bint is_optional(const setting *each, str key):
    return key in OPTIONAL or (each.initial == CMLP_AUTO and each.type == NUMBER_SETTING)


def optimizer_types(str name not None):
    """The type of each of a built-in optimizer's own settings."""
    cdef const setting *each = of_optimizer(name.encode())
    types = {}
    while each and each.name:
        types[key_of(each)] = (bool, int, float, str)[each.type]
        each += 1
    return types


cdef int to_c(const setting *each, dict values, void *owner, list texts) except -1:
    """What is None or absent keeps its default. `texts` receives the names that C points to."""
    while each and each.name:
        key = key_of(each)
        value = values.get(key)
        if key in CHOICES and key in values:
            index = CHOICES[key].index(value)
            is_auto = value == "auto" and each.initial == CMLP_AUTO
            set_integer_setting(each, owner, <uint64_t>CMLP_AUTO if is_auto else index)
        elif value is not None and each.type == NAME_SETTING:
            texts.append(value.encode())
            name_setting(each, owner)[0] = <bytes>texts[-1]
        elif value is not None and each.type == NUMBER_SETTING:
            is_refused = is_optional(each, key) and value == each.initial
            number_setting(each, owner)[0] = NAN if is_refused else value
        elif value is not None:
            set_integer_setting(each, owner, value)
        each += 1
    return 0


cdef dict from_c(const setting *each, const void *owner):
    values = {}
    while each and each.name:
        key = key_of(each)
        if each.type == NAME_SETTING:
            value = name_setting(each, owner)[0].decode()
        elif each.type == NUMBER_SETTING:
            value = number_setting(each, owner)[0]
        elif key in CHOICES:
            value = CHOICES[key][<int64_t>integer_setting(each, owner)]
        else:
            value = integer_setting(each, owner)
            value = bool(value) if each.type == FLAG_SETTING else value
        values[key] = None if is_optional(each, key) and value == each.initial else value
        each += 1
    return values


cdef const double *doubles(array) except? NULL:
    """Of a contiguous float64 array, or None."""
    return NULL if array is None else <double *>cnp.PyArray_DATA(array)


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
        to_c(of_layer, settings["layers"][i], &layers[i], owners)
        layers[i].initial = doubles(settings["layers"][i].get("initial"))
    to_c(of_network, settings, config, owners)
    to_c(of_optimizer(config.optimizer), settings, config, owners)
    owners.append(np.array(settings.get("loss_parameters", ()), float))
    config.loss_parameters, config.loss_parameter_count = doubles(owners[-1]), len(owners[-1])
    return owners


cdef dict describe(cmlp_config config, cmlp_info info):
    """The settings as `fill_config` takes them, and how far training has come."""
    cdef size_t i
    return {
        **from_c(of_network, &config),
        **from_c(of_optimizer(config.optimizer), &config),
        "layers": [from_c(of_layer, &config.layers[i]) for i in range(config.layer_count)],
        "loss_parameters": [config.loss_parameters[i] for i in range(config.loss_parameter_count)],
        "isa": info.isa.decode(),
        "uses_bfloat16": info.bfloat16,
        "frozen_layers": info.frozen_layers,
        "samples": info.samples,
        "epochs": info.epochs,
        "last_rate": info.rate,
    }


cdef object describe_scaler(cmlp_scaler scaler, cmlp_type dtype):
    if scaler.kind == CMLP_SCALE_NONE:
        return None
    return {
        "kind": SCALES[scaler.kind],
        "state": SCALER_STATES[scaler.state],
        "shift": copy_of(scaler.exact_shift, scaler.columns, CMLP_FLOAT64),
        "factor": copy_of(scaler.factor, scaler.columns, dtype),
        "unknown": copy_of(scaler.unknown, scaler.columns, dtype),
        "samples": copy_of(scaler.count, scaler.columns, CMLP_FLOAT64),
        "mean": copy_of(scaler.mean, scaler.columns, CMLP_FLOAT64),
        "variance": copy_of(scaler.variance, scaler.columns, CMLP_FLOAT64),
        "minimum": copy_of(scaler.minimum, scaler.columns, CMLP_FLOAT64),
        "maximum": copy_of(scaler.maximum, scaler.columns, CMLP_FLOAT64),
    }
