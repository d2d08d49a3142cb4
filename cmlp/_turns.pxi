# How threads share a network, and how a long call hears Ctrl-C.

cdef extern from "Python.h":
    int run_signal_handlers "PyErr_CheckSignals"()  # leaves any exception set, for `check`
    unsigned long PyThread_get_thread_ident()

cdef extern from "<time.h>" nogil:
    const int TIME_UTC
    cdef struct timespec:
        long tv_sec, tv_nsec
    int timespec_get(timespec *, int)

cdef double SECONDS_BETWEEN_POLLS = 0.03  # taking the GIL can cost milliseconds
cdef double SECONDS_BETWEEN_TRIES = 0.0001
cdef unsigned long forks = 0


def _count_fork():
    global forks
    forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_count_fork)


cdef cmlp_bool was_interrupted(void *last_poll) noexcept nogil:
    cdef timespec time
    timespec_get(&time, TIME_UTC)
    cdef double now = time.tv_sec + 1e-9 * time.tv_nsec
    if fabs(now - (<double *>last_poll)[0]) < SECONDS_BETWEEN_POLLS:
        return False
    (<double *>last_poll)[0] = now
    with gil:
        return run_signal_handlers() < 0


@cython.final
@cython.auto_pickle(False)
cdef class Turn:
    """One thread's use of a network, with the workspace for it. Turns are reused."""

    cdef cmlp_workspace *workspace
    cdef double last_poll
    cdef bint taken, writes
    cdef unsigned long thread, forks

    def __dealloc__(self):
        cmlp_destroy_workspace(self.workspace)


@cython.final
@cython.auto_pickle(False)
cdef class Turns:
    """A fair lock for many readers or one writer. The GIL guards its fields, so an uncontended
    turn costs a few stores."""

    cdef const cmlp_network *network
    cdef list turns, queue
    cdef Py_ssize_t busy

    def __cinit__(self):
        self.turns, self.queue = [], []

    cdef inline Turn take(self, bint writes):
        cdef Turn turn
        if self.busy == 0 and self.turns and not self.queue:
            turn = <Turn>self.turns[0]
        else:
            turn = self.wait(writes)
        turn.taken, turn.writes = True, writes
        turn.thread, turn.forks = PyThread_get_thread_ident(), forks
        self.busy += 1
        return turn

    cdef inline void end(self, Turn turn) noexcept:
        turn.taken = False
        self.busy -= 1

    cdef bint must_wait(self, bint writes, bint behind_others) except -1:
        cdef Turn other
        cdef bint blocked = False, nested = False
        for other in self.turns:
            if other.taken and other.forks != forks and other.thread != PyThread_get_thread_ident():
                if other.writes:
                    raise RuntimeError("the process was forked while a thread trained this network")
                self.end(other)
            blocked |= other.taken and (writes or other.writes)
            nested |= other.taken and other.thread == PyThread_get_thread_ident()
        if blocked and nested:
            raise RuntimeError("a network cannot be used from inside one of its own calls")
        return blocked or (behind_others and not nested)

    cdef Turn wait(self, bint writes):
        cdef Turn turn
        ticket = (forks, object())
        self.queue = [waiting for waiting in self.queue if waiting[0] == forks] + [ticket]
        try:
            while True:
                turn = self.free_turn()
                if not self.must_wait(writes, self.queue[0] is not ticket):
                    return turn
                sleep(SECONDS_BETWEEN_TRIES)
        finally:
            self.queue.remove(ticket)

    cdef Turn free_turn(self):
        cdef Turn turn
        for turn in self.turns:
            if not turn.taken:
                return turn
        turn = Turn()
        check(cmlp_create_workspace(self.network, &turn.workspace))
        cmlp_set_interrupt(self.network, turn.workspace, was_interrupted, &turn.last_poll)
        self.turns.append(turn)
        return turn
