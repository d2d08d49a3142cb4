"""The C library with no Python, built each way from the sources in the installed package.

Builds are slow, so there is one per test, and only one of them has vector instructions.
"""

import pickle
import re
import sys

import microcontroller
import numpy as np
import pytest
from toolchain import CORTEX_M4, CSRC, EXAMPLES, WARNINGS, need, run, symbols

import cmlp

SOURCES = sorted(CSRC.rglob("*.c"))
DECLARED = set(re.findall(r"^CMLP_API [^(;]*?(\w+)\(", (CSRC / "cmlp.h").read_text(), re.M))
QUICK = ["-DCMLP_SCALAR=ON", "-DCMAKE_BUILD_TYPE=Debug"]
BARE = ["-DCMLP_NO_THREADS", "-DCMLP_NO_FILES", "-DCMLP_NO_FLOAT64", "-DCMLP_NO_MALLOC"]

linux = pytest.mark.skipif(sys.platform != "linux", reason="expects ELF's file and symbol names")


def cmake(source, folder, *options, target="all"):
    run("cmake", "-S", source, "-B", folder, *options)
    run("cmake", "--build", folder, "--target", target)
    return folder


def install(tmp_path, *options):
    """The installed tree, moved: nothing in it may depend on where it was built."""
    build = cmake(CSRC, tmp_path / "build", "-DCMAKE_INSTALL_LIBDIR=lib", *options)
    run("cmake", "--install", build, "--prefix", tmp_path / "staged")
    return (tmp_path / "staged").rename(tmp_path / "prefix")


def build_examples(tmp_path, *options, target="all"):
    flags = [f"-DCMAKE_{language}_FLAGS={' '.join(WARNINGS)}" for language in ("C", "CXX")]
    return cmake(EXAMPLES / "c", tmp_path / "examples", *flags, *options, target=target)


def check_xor(program, folder, *arguments):
    """It learns, and Python reads from its file what C did."""
    lines = run(program, *arguments, cwd=folder).splitlines()
    answers = [float(line.split()[-1]) for line in lines]
    np.testing.assert_allclose(answers, [0, 1, 1, 0], atol=0.1)
    predicted = cmlp.load(folder / "xor.cmlp").predict([[0, 0], [0, 1], [1, 0], [1, 1]])
    np.testing.assert_allclose(predicted.ravel(), answers, atol=2e-6)


def check_pkg_config(prefix, folder):
    paths = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    assert run("pkg-config", "--modversion", "cmlp", env=paths).strip() == cmlp.__version__
    flags = run("pkg-config", "--cflags", "--libs", "cmlp", env=paths).split()
    run("cc", EXAMPLES / "c/xor.c", *flags, f"-Wl,-rpath,{prefix}/lib", cwd=folder)
    check_xor(folder / "a.out", folder)


def check_resuming_in_c(program, folder, dtype):
    """Python trains, C goes on from memory, and the result is the one that Python would get."""
    table = np.random.default_rng(0).normal(size=(200, 7))
    x, y = table[:, :5], table[:, 5:]
    net = cmlp.Network([5, 70, 9, 2], dropout=0.1, scale="standard", dtype=dtype, seed=0)
    net.partial_fit(x, y)
    net.save(folder / "before")
    samples = "\n".join(" ".join(map(repr, row)) for row in table.tolist())
    run(program, "before", "after", cwd=folder, stdin=samples)
    net.partial_fit(x, y)
    assert (folder / "after").read_bytes() in pickle.dumps(net)
    np.testing.assert_array_equal(cmlp.load(folder / "after").parameters, net.parameters)
    assert "model" in run(program, EXAMPLES / "c/xor.c", "after", cwd=folder, status=1)


@linux
def test_installed_static_library(tmp_path):
    need("cmake", "c++", "pkg-config")
    prefix = install(tmp_path, "-DCMAKE_BUILD_TYPE=Quick", "-DCMAKE_C_FLAGS=-Og")
    exported = symbols(prefix / "lib/libcmlp.a", "--defined-only", "--extern-only")
    assert exported >= DECLARED
    assert [name for name in exported if not name.startswith("cmlp_")] == []
    assert [header.name for header in (prefix / "include").iterdir()] == ["cmlp.h"]
    programs = build_examples(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    check_xor(programs / "xor", tmp_path)
    for example in "arena", "images", "events", "extension", "realtime":
        run(programs / example)
    for dtype in ("float32", "float64"):
        check_resuming_in_c(programs / "resume", tmp_path, dtype)
    check_pkg_config(prefix, tmp_path)


@linux
def test_installed_shared_library(tmp_path):
    need("cmake", "c++", "pkg-config")
    prefix = install(tmp_path, "-DBUILD_SHARED_LIBS=ON", *QUICK)
    library = prefix / "lib/libcmlp.so"
    assert symbols(library, "--dynamic", "--defined-only") == DECLARED
    called = symbols(library, "--dynamic", "--undefined-only")
    assert {"pthread_create", "fwrite"} <= called
    assert not called & {"printf", "puts", "perror", "stdout", "stderr", "exit", "abort"}
    programs = build_examples(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", target="xor")
    check_xor(programs / "xor", tmp_path)
    check_pkg_config(prefix, tmp_path)


@linux
@pytest.mark.parametrize(
    ("switch", "gone"),
    [
        ("CMLP_NO_THREADS", "pthread_create"),
        ("CMLP_NO_FILES", "cmlp_save"),
        ("CMLP_NO_FLOAT64", "cmlp_baseline_f64"),
        ("CMLP_NO_MALLOC", "calloc"),
    ],
)
def test_add_subdirectory_without_a_feature(switch, gone, tmp_path):
    need("c++")
    options = [f"-DCMLP_SOURCES={CSRC}", f"-D{switch}=ON", *QUICK]
    programs = build_examples(tmp_path, *options, target="arena")
    run(programs / "arena")
    optional = {"pthread_create", "cmlp_save", "cmlp_baseline_f64", "calloc"}
    assert optional - symbols(programs / "cmlp/libcmlp.a") == {gone}


def build_arena_for_arm(folder, *flags):
    run("arm-none-eabi-gcc", "-std=c11", "-Os", *WARNINGS, *BARE, *flags, "-I", CSRC,
        EXAMPLES / "c/arena.c", *SOURCES, "-lm", "-o", "arena.elf", cwd=folder)  # fmt: skip
    return folder / "arena.elf"


def test_the_arena_links_for_a_microcontroller(tmp_path):
    flags = ["--specs=nano.specs", "--specs=nosys.specs", "-ffunction-sections"]
    program = build_arena_for_arm(tmp_path, *CORTEX_M4, *flags, "-Wl,--gc-sections")
    linked = symbols(program, nm="arm-none-eabi-nm")
    assert "cmlp_step_f32" in linked
    assert not linked & {"_open", "_write", "_read", "_sbrk", "_malloc_r", "_free_r"}


def test_what_training_costs_on_a_microcontroller(tmp_path):
    """docs/c.md has the figures. Instructions are counted, not timed."""
    need("arm-none-eabi-gcc", "qemu-arm")
    cmlp.write_c_library(tmp_path)
    figures, _ = microcontroller.measure(tmp_path)
    assert figures["status"] == 0
    assert figures["correct"] >= 85
    assert figures["flash"] <= 64 * 1024
    assert figures["arena"] <= 5.25 * 1024
    assert figures["stack_for_saving"] <= 2 * 1024
    assert figures["stack_for_steps"] <= 2 * 1024
    assert figures["instructions"] <= 10_000


def test_the_arena_learns_on_32_bit_arm(tmp_path):
    need("qemu-arm")
    run("qemu-arm", build_arena_for_arm(tmp_path, "-mcpu=cortex-a7", "--specs=rdimon.specs"))


FLUSHING = """
    #include "platform/float_mode.h"
    static volatile float subnormal = 1e-40f, one = 1, product;
    static __attribute__((noinline)) int survives(void) { return (product = subnormal * one) > 0; }
    int main(void) {
        uint64_t callers = start_flushing();
        int inside = survives();
        set_float_mode(callers);
        return inside || !survives();
    }
"""


@pytest.mark.parametrize("cpu", ["cortex-a7", "cortex-m4"])
def test_subnormals_are_flushed_on_32_bit_arm(cpu, tmp_path):
    """With no C library, QEMU can run either CPU's code as a Linux program."""
    start = 'void _start(void) { __asm__("mov r0, %0; mov r7, #1; svc 0" :: "r"(main())); }'
    run("arm-none-eabi-gcc", "-O2", f"-mcpu={cpu}", "-mthumb", "-mfloat-abi=hard", "-nostdlib",
        "-I", CSRC, "-x", "c", "-", "-o", "flush.elf", stdin=FLUSHING + start,
        cwd=tmp_path)  # fmt: skip
    run("qemu-arm", tmp_path / "flush.elf")


@pytest.mark.parametrize(
    ("compiler", "standard"), [("gcc", "c99"), ("g++", "c++11"), ("clang++", "c++20")]
)
def test_the_header_stands_alone(compiler, standard):
    language = "c++" if "++" in compiler else "c"
    flags = [f"-std={standard}", *WARNINGS, "-fsyntax-only", "-I", CSRC, "-x", language]
    assert run(compiler, *flags, "-", stdin='#include "cmlp.h"\n') == ""


@pytest.mark.parametrize(
    ("compiler", "standard"), [("gcc", "c99"), ("clang", "c99"), ("g++", "c++11")]
)
def test_an_extension_needs_no_cast(compiler, standard):
    language = "c++" if "++" in compiler else "c"
    flags = [f"-std={standard}", *WARNINGS, "-pedantic-errors", "-fsyntax-only", "-x", language]
    assert run(compiler, *flags, "-I", CSRC, EXAMPLES / "c/extension.c") == ""


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_fast_maths_is_refused(flag):
    command = ["gcc", flag, "-fsyntax-only", CSRC / "targets/baseline_f32.c"]
    assert "checks for NaN" in run(*command, status=1)
    assert run(*command, "-fno-fast-math") == ""


def test_a_typed_call_refuses_the_other_type():
    program = '#include "cmlp.h"\nvoid f(cmlp_network *n, double *x) { cmlp_step_f32(n, x, x, 0); }'
    flags = ["-pedantic-errors", "-fsyntax-only", "-I", CSRC, "-x", "c", "-"]
    assert "incompatible pointer type" in run("gcc", *flags, stdin=program, status=1)


LEFT_OUT = """
    #include "cmlp.h"
    int main(void) {
        const cmlp_layer layers[] = {{.kind = "max_pool", .kernel = {1, 1}},
                                     {.units = 1, .activation = "linear"}};
        const cmlp_config pooled = cmlp_default_config(1, layers, 2),
                          dense = cmlp_default_config(1, layers + 1, 1);
        float x[] = {1, 2, 3, 4, 5}, out[5];
        const cmlp_matrix rows = cmlp_dense(x, CMLP_FLOAT32, 5, 1);
        const cmlp_data data = {.x = rows, .y = rows};
        cmlp_network *net;
        return cmlp_create(&pooled, &net) != CMLP_BAD_LAYER || cmlp_create(&dense, &net) ||
               cmlp_train(net, NULL, &data, 2, NULL, NULL) != CMLP_BAD_ARGUMENT ||
               cmlp_evaluate(net, NULL, &data, NULL, NULL) != CMLP_BAD_ARGUMENT ||
               cmlp_fit_epoch(net, NULL, &data, 1, true, NULL) ||
               cmlp_backward(net, NULL, &data, out) != CMLP_BAD_ARGUMENT ||
               cmlp_predict(net, NULL, &rows, out);
    }
"""


@linux
def test_what_is_left_out_is_refused(tmp_path):
    run("cc", *WARNINGS, "-DCMLP_SCALAR", "-DCMLP_NO_FLOAT64", "-DCMLP_NO_IMAGES",
        "-DCMLP_NO_BATCHES", "-I", CSRC, *SOURCES, "-lm", "-x", "c", "-", stdin=LEFT_OUT,
        cwd=tmp_path)  # fmt: skip
    run(tmp_path / "a.out")
