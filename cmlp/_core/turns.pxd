cimport cython
from cpython.pystate cimport PyThreadState

from cmlp.libcmlp cimport cmlp_bool, cmlp_workspace

# A shorter call keeps the GIL: winning it back from a busy thread would take far longer.
cdef enum:
    LONG_CALL = 262144  # multiply-adds


@cython.final
cdef class Turn:
    cdef void *lock  # the Turns that own this
    cdef cmlp_workspace *workspace  # NULL until the holder makes one
    cdef void (*destroy_workspace)(cmlp_workspace *) noexcept nogil
    cdef PyThreadState *released  # set while the thread is without the GIL
    cdef double last_poll
    cdef bint taken, writes
    cdef unsigned long thread, forks


@cython.final
cdef class Turns:
    cdef list turns, queue
    cdef Py_ssize_t busy
    cdef unsigned long forks

    cdef Turn take(self, bint writes)
    cdef void end(self, Turn turn) noexcept
    cdef Turn begin(self, Turn turn, bint writes)
    cdef Turn wait(self, bint writes)
    cdef Turn free_turn(self)
    cdef bint must_wait(self, bint writes, bint behind_others) except -1
    cdef int forget_lost_threads(self) except -1


cdef cmlp_bool was_interrupted(void *last_poll) noexcept nogil
