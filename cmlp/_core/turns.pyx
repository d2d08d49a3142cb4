"""How threads share a network, and how a long call hears Ctrl-C."""

cimport cython
from cpython.time cimport time
from libc.math cimport fabs

import os
from time import sleep


cdef extern from "Python.h":
    int run_signal_handlers "PyErr_CheckSignals"()  # leaves any exception set, for the caller
    unsigned long PyThread_get_thread_ident()

cdef double SECONDS_BETWEEN_POLLS = 0.03  # taking the GIL can cost milliseconds
cdef double SECONDS_BETWEEN_TRIES = 0.0001
cdef unsigned long forks = 0, forking_thread = 0  # the one thread that lived through the last fork


def _note_fork():
    global forks, forking_thread
    forks, forking_thread = forks + 1, PyThread_get_thread_ident()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


cdef cmlp_bool was_interrupted(void *last_poll) noexcept nogil:
    cdef double now = time()
    if fabs(now - (<double *>last_poll)[0]) < SECONDS_BETWEEN_POLLS:
        return False
    (<double *>last_poll)[0] = now
    with gil:
        return run_signal_handlers() < 0


@cython.final
@cython.auto_pickle(False)
cdef class Turn:
    """One thread's use of a network, with the workspace for it. Turns are reused.

    A `with` block ends the turn. Calls that count nanoseconds use `Turns.end` instead.
    """

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        if self.taken:
            (<Turns>self.lock).end(self)

    def __dealloc__(self):
        if self.workspace:
            self.destroy_workspace(self.workspace)


@cython.final
@cython.auto_pickle(False)
cdef class Turns:
    """A fair lock for many readers or one writer.

    A critical section guards its fields. Where Python has a GIL, that is the GIL itself, and an
    uncontended turn costs a few stores. Like the GIL, it is let go while the thread sleeps.
    """

    def __cinit__(self):
        self.turns, self.queue, self.forks = [], [], forks

    cdef Turn take(self, bint writes):
        with cython.critical_section(self):
            if self.busy == 0 and self.turns and not self.queue:
                return self.begin(<Turn>self.turns[0], writes)
            return self.wait(writes)

    cdef void end(self, Turn turn) noexcept:
        with cython.critical_section(self):
            turn.taken = False
            self.busy -= 1

    cdef Turn begin(self, Turn turn, bint writes):
        turn.taken, turn.writes = True, writes
        turn.thread, turn.forks = PyThread_get_thread_ident(), forks
        self.busy += 1
        return turn

    cdef int forget_lost_threads(self) except -1:
        """After a fork, the turns and places in the queue of the other threads would never end."""
        cdef Turn turn
        for turn in self.turns[:]:
            if turn.taken and turn.forks != forks and turn.thread != forking_thread:
                if turn.writes:
                    raise RuntimeError("the process was forked while a thread trained this network")
                turn.workspace = NULL  # it may be half built, so it is neither reused nor freed
                self.end(turn)
                self.turns.remove(turn)
        self.queue = [ticket for ticket in self.queue if ticket[0] == forks]
        self.forks = forks
        return 0

    cdef bint must_wait(self, bint writes, bint behind_others) except -1:
        cdef Turn other
        cdef bint blocked = False, nested = False
        for other in self.turns:
            blocked |= other.taken and (writes or other.writes)
            nested |= other.taken and other.thread == PyThread_get_thread_ident()
        if blocked and nested:
            raise RuntimeError("a network cannot be used from inside one of its own calls")
        return blocked or (behind_others and not nested)

    cdef Turn wait(self, bint writes):
        cdef Turn turn
        if self.forks != forks:
            self.forget_lost_threads()
        ticket = (forks, object())
        self.queue.append(ticket)
        try:
            while True:
                turn = self.free_turn()
                if not self.must_wait(writes, self.queue[0] is not ticket):
                    return self.begin(turn, writes)
                sleep(SECONDS_BETWEEN_TRIES)
        finally:
            self.queue.remove(ticket)

    cdef Turn free_turn(self):
        cdef Turn turn
        for turn in self.turns:
            if not turn.taken:
                return turn
        turn = Turn()
        turn.lock = <void *>self
        self.turns.append(turn)
        return turn
