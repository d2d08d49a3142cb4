# The C network's lifetime, settings and state. Every method takes a turn before it touches them.

@cython.auto_pickle(False)
cdef class Model:
    cdef cmlp_network *network
    cdef Turns turns
    cdef readonly tuple _extensions  # keeps their code alive

    def __dealloc__(self):
        cmlp_destroy(self.network)

    cdef int adopt(self, cmlp_network *network, tuple extensions) except -1:
        if self.network != NULL:
            cmlp_destroy(network)
            raise TypeError("a network can be initialised only once")
        turns = Turns()
        turns.network = network
        self.network, self.turns, self._extensions = network, turns, extensions
        return 0

    cdef inline Turn take_turn(self, bint writes):
        if self.network == NULL:
            raise TypeError("the network was never initialised")
        return self.turns.take(writes)

    def _create(self, dict settings not None):
        self.adopt(create_network(settings), settings["extensions"])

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
        _owner = view_extensions(extensions, &host)
        with nogil:
            if is_path:
                status = cmlp_load(start, &host, &network, missing)
            else:
                status = cmlp_load_bytes(start, size, &host, &network, missing)
            cause = errno
        check_file(status, cause, source if is_path else None, missing)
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
            check_file(status, cause, path, NULL)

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

    def _describe(self):
        """The settings, and how far training has come."""
        with self.take_turn(False):
            return describe(self.network)

    def _describe_scaler(self, bint targets):
        cdef cmlp_scaler scaler
        with self.take_turn(False):
            scaler = (cmlp_get_target_scaler if targets else cmlp_get_input_scaler)(self.network)
            return describe_scaler(scaler, cmlp_get_config(self.network).dtype)

    def _set_learning_rate(self, rate):
        with self.take_turn(True):
            got = "None, which only SGD takes" if rate is None else rate
            check(cmlp_set_learning_rate(self.network, rate_from(rate)), got)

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
        return new_result(1, count, True, cmlp_get_config(self.network).dtype)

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
        given = readable(values, "parameters")
        with self.take_turn(True):
            flat = self.new_flat()
            copy_into(flat, given, "parameters")
            status = cmlp_set_parameters(self.network, cnp.PyArray_DATA(flat))
            if status != CMLP_OK:
                index = cmlp_last_fault(self.network, NULL).column
                check(status, f"{given[index]} at flat index {index}")


cdef bytes encode_path(str path):
    if "\0" in path:
        raise ValueError(f"expected a path without NUL characters; got {path!r}")
    return os.fsencode(path)
