cimport numpy as cnp

from cmlp._core.turns cimport Turn, Turns
from cmlp.libcmlp cimport cmlp_data, cmlp_network, cmlp_status, cmlp_workspace
from cmlp.table cimport cmlp_table


# What `calls` needs of the C library beyond the public table.
cdef struct PrivateTable:
    cmlp_status (*check)(const cmlp_network *, cmlp_workspace *, const cmlp_data *) noexcept nogil
    cmlp_status (*fit_scalers)(cmlp_network *, cmlp_workspace *, const cmlp_data *) noexcept nogil
    cmlp_status (*set_rate_multiplier)(cmlp_network *, double) noexcept nogil

cdef cmlp_table table
cdef PrivateTable private_table

cdef int check(cmlp_status status, object got=*) except -1


cdef class Model:
    cdef cmlp_network *network
    cdef Turns turns
    cdef tuple names  # only through get_names and set_names
    cdef readonly tuple _extensions  # keeps their code alive

    cdef Turn take_turn(self, bint writes)
    cdef int equip(self, Turn turn) except -1
    cdef int adopt(self, cmlp_network *network, tuple extensions) except -1

    # Whoever calls these holds a turn.
    cdef cnp.ndarray new_flat(self)
    cdef tuple get_names(self)
    cdef int set_names(self, tuple names) except -1
    cdef int fail_on_data(self, const cmlp_workspace *workspace, cmlp_status status, size_t rows,
                          tuple given, tuple names) except -1
