from cmlp._core.turns cimport Turn, Turns
from cmlp.libcmlp cimport cmlp_matrix, cmlp_network, cmlp_status, cmlp_type, cmlp_workspace
from cmlp.table cimport cmlp_table

cdef cmlp_table table

cdef int check(cmlp_status status, object got=*) except -1


cdef class Model:
    cdef cmlp_network *network
    cdef Turns turns
    cdef tuple names  # the C network's, decoded; assigned only through set_names
    cdef readonly tuple _extensions  # keeps their code alive

    cdef Turn take_turn(self, bint writes)
    cdef int equip(self, Turn turn) except -1
    cdef int adopt(self, cmlp_network *network, tuple extensions) except -1

    # Whoever calls these holds a turn.
    cdef bytes to_bytes(self)
    cdef int restore(self, bytes saved) except -1
    cdef bint has_scaler_to_fit(self) noexcept
    cdef cmlp_type parameter_type(self) noexcept
    cdef bint predicts_far(self) noexcept
    cdef cmlp_status predict_f64(self, cmlp_workspace *workspace, const cmlp_matrix *x,
                                 void *out) noexcept nogil
    cdef int read_names(self) except -1
    cdef int set_names(self, tuple names) except -1
    cdef int fail_on_data(self, const cmlp_workspace *workspace, cmlp_status status, size_t rows,
                          tuple given, tuple names) except -1
