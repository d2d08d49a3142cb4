"""What a network takes from its machine: threads within a container's quota, and memory."""

import os
import re
import sys
from pathlib import Path

import pytest
from toolchain import CSRC, WARNINGS, run
from trust.helpers import output_of

import cmlp

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc and /sys")


def build(folder, code, *arguments):
    run("cc", *WARNINGS, "-pthread", "-I", CSRC, *arguments, "-x", "c", "-", "-o", "program",
        stdin=code, cwd=folder)  # fmt: skip
    return folder / "program"


# Prints the quota (-1 for none) and the default threads, for the /proc and /sys of its folder.
SHOW_QUOTA = """
    #include "platform/team.c"
    int main(void) { printf("%td %zu", (ptrdiff_t)cpu_quota(), cmlp_default_threads()); }
"""
V1 = "4:cpuset:/other\n3:cpu,cpuacct:/docker/abc\n0::/other\n"
V2 = "0::/pods/pod:1/app\n"


def v1(group, quota):
    return {f"cpu{group}/cpu.cfs_quota_us": quota, f"cpu{group}/cpu.cfs_period_us": 100000}


QUOTAS = {
    "v2, own namespace": ("0::/\n", {"cpu.max": "400000 100000"}, 4),
    "v2, no limit": ("0::/\n", {"cpu.max": "max 100000"}, -1),
    "v2, half a CPU": ("0::/\n", {"cpu.max": "50000 100000"}, 1),
    "v2, rounded up": (V2, {"pods/pod:1/app/cpu.max": "125000 50000"}, 3),
    "v2, a tighter parent": (V2, {"pods/pod:1/app/cpu.max": "8 1", "pods/cpu.max": "5 1"}, 5),
    "v2, a looser parent": (V2, {"pods/pod:1/app/cpu.max": "3 1", "pods/cpu.max": "5 1"}, 3),
    "v2, a neighbour's limit": (V2, {"pods/pod:2/cpu.max": "3 1"}, -1),
    "v1, mounted as the root": (V1, v1("", 100000), 1),
    "v1, on the host": (V1, v1("", -1) | v1("/docker/abc", 600000) | v1("/other", 1), 6),
    "v1, no limit": (V1, v1("", -1), -1),
    "nonsense": ("::\n:\nwhat\n0::/", {"cpu.max": "100000 0"}, -1),
    "no cgroups": ("", {}, -1),
}


@pytest.fixture(scope="module")
def show_quota(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quota")
    return build(folder, SHOW_QUOTA, '-DSYSTEM_ROOT="."', CSRC / "platform/memory.c")


@pytest.mark.parametrize(("groups", "settings", "expected"), QUOTAS.values(), ids=QUOTAS)
def test_the_default_threads_follow_the_quota(show_quota, groups, settings, expected, tmp_path):
    files = {f"sys/fs/cgroup/{name}": f"{value}\n" for name, value in settings.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    quota, threads = map(int, run(show_quota, cwd=tmp_path, env={"OMP_NUM_THREADS": ""}).split())
    cpus = len(os.sched_getaffinity(0))
    assert (quota, threads) == (expected, cpus if expected < 0 else min(cpus, expected))


RESIDENT_BYTES = r"""
    import pickle, re, sys
    import numpy as np
    import cmlp

    def resident():
        with open("/proc/self/smaps_rollup") as totals:
            return 1024 * int(re.search(r"Anonymous: +(\d+)", totals.read())[1])

    def train():
        net = cmlp.Network([784, int(sys.argv[1]), 10], optimizer=cmlp.SGD(1e-4, momentum=0.9))
        net.partial_fit(X, y)
        return net

    X, y = np.ones((40, 784), np.float32), np.ones((40, 10), np.float32)
    first, before = train(), resident()
    others = [train() for _ in range(8)]
    print((resident() - before) / len(others) / len(pickle.dumps(first)))
"""


@pytest.mark.parametrize("units", [128, 384])
def test_resident_memory_stays_near_the_state(units):
    """The states take 0.8 and 2.4 MB, where a huge page has 2."""
    assert float(output_of(RESIDENT_BYTES, units)) < 1.4


def test_a_large_layer_asks_for_huge_pages():
    if not Path("/sys/kernel/mm/transparent_hugepage").exists() or "QEMU_LD_PREFIX" in os.environ:
        pytest.skip("needs transparent huge pages")

    def advised_bytes():
        maps = re.findall(r"^Size: +(\d+).*?^VmFlags:([^\n]*)", smaps.read_text(), re.M | re.S)
        return sum(1024 * int(size) for size, flags in maps if "hg" in flags.split())

    smaps = Path("/proc/self/smaps")
    before = advised_bytes()
    net = cmlp.Network([100_000, 32, 1])
    assert advised_bytes() - before >= 4 * 100_000 * 32 - 2**21
    del net
    assert advised_bytes() <= before


# Takes blocks from an arena at every offset. Fails if one is unaligned or dirty, and else prints
# the most bytes that one wasted.
ARENA_WASTE = """
    #include "platform/memory.c"
    #include <stdio.h>
    static unsigned char arena[4096];
    static size_t offset, asked;
    static void *take(size_t bytes, void *state) {
        return (void)state, asked = bytes, arena + offset;
    }
    int main(void) {
        size_t most = 0;
        for (size_t bytes = 1; bytes < 200; bytes++)
            for (offset = 0; offset < 64; offset++) {
                memset(arena, 1, sizeof arena);
                unsigned char *block = cmlp_allocate(&(cmlp_host){.allocate = take}, bytes);
                if ((uintptr_t)block % 8 || block + bytes > arena + offset + asked) return 1;
                if (block[0] || block[bytes - 1] || arena[offset + asked] != 1) return 2;
                if (asked - bytes > most) most = asked - bytes;
            }
        printf("%zu %d", most, cmlp_allocate(&(cmlp_host){0}, 1) != NULL);
    }
"""


def test_without_vectors_or_malloc_a_block_wastes_a_few_bytes(tmp_path):
    program = build(tmp_path, ARENA_WASTE, "-DCMLP_SCALAR", "-DCMLP_NO_MALLOC")
    waste, has_heap = map(int, run(program).split())
    assert waste < 16
    assert not has_heap
