"""Measures how long Ctrl-C can wait in each long call.

It fails if the large network is over the limit. The very large one is only reported: a single pass
over its memory, which is never interrupted, can take longer than that.

A timer's signal is kept pending, so the longest gap between two runs of its handler is the worst
wait. Gaps are in the thread's own CPU time, which other programs do not lengthen.
"""

import os
import signal
import sys
import time
from contextlib import suppress
from itertools import pairwise

import cmlp
from trust.long_calls import LONG_CALLS, SIZES, repeated

LIMIT = 0.2
SECONDS_PER_CALL = 0.5
# The fastest arithmetic and the slowest, each on a large network and a very large one.
SETUPS = [
    (sizes, isa, dtype)
    for sizes in (SIZES, (1024, 4096, 4096, 1))
    for isa, dtype in (("avx512", "float32"), ("baseline", "float64"))
]


def longest_wait(call, *arguments):
    times = [time.thread_time()]

    def handle(*_):
        times.append(time.thread_time())
        if times[-1] - times[0] > SECONDS_PER_CALL:
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    with suppress(KeyboardInterrupt):
        call(*arguments)
    signal.setitimer(signal.ITIMER_REAL, 0)
    times.append(time.thread_time())
    return max(later - earlier for earlier, later in pairwise(times))


def main():
    worst = 0.0
    for sizes, isa, dtype in SETUPS:
        os.environ["CMLP_ISA"] = isa
        net = cmlp.Network(sizes, dtype=dtype, seed=0, threads=1)
        print(f"{sizes}, {dtype}, at most {isa}")
        for name, call in LONG_CALLS.items():
            wait = longest_wait(call, net, repeated(sizes[0]), repeated(1))
            print(f"  {name:22} {wait:6.3f} s")
            worst = max(worst, wait if sizes == SIZES else 0)
    return worst > LIMIT


if __name__ == "__main__":
    sys.exit(main())
