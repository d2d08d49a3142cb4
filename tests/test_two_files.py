"""The C library as cmlp.c and cmlp.h. tests/c/two_files.mk runs the C tests against them."""

import platform
import re
import sys
from pathlib import Path

import pytest
from test_embedding import BARE, check_xor
from toolchain import CORTEX_M4, CSRC, EXAMPLES, WARNINGS, run, symbols

import cmlp

XOR = EXAMPLES / "c/xor.c"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two files") / "vendor" / "cmlp"
    cmlp.write_c_library(str(folder))
    return folder


def test_there_are_two_files_and_the_engine_stands_once(library):
    assert sorted(file.name for file in library.iterdir()) == ["cmlp.c", "cmlp.h"]
    assert (library / "cmlp.h").read_text("utf-8") == (CSRC / "cmlp.h").read_text("utf-8")
    sources = sum(file.stat().st_size for file in CSRC.rglob("*.[ch]"))
    assert (library / "cmlp.c").stat().st_size < 1.3 * sources


def test_one_cc_command_from_another_folder(library, tmp_path):
    relative = Path(library.parent.name, library.name)
    run("cc", *WARNINGS, "-DCMLP_SCALAR", "-DCMLP_NO_FLOAT64", "-I", relative, XOR,
        relative / "cmlp.c", "-lm", "-o", tmp_path / "xor", cwd=library.parents[1])  # fmt: skip
    check_xor(tmp_path / "xor", tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="Microsoft's headers warn of standard C")
@pytest.mark.parametrize(
    "command",
    ["clang", "clang -std=c11 -DCMLP_NO_FLOAT64", "gcc -std=c11", "aarch64-linux-gnu-gcc"],
)
def test_every_engine_is_accepted(library, command):
    assert run(*command.split(), *WARNINGS, "-fsyntax-only", library / "cmlp.c") == ""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="uses x86 flags")
@pytest.mark.parametrize(
    ("march", "isa"), [("x86-64", "baseline"), ("haswell", "avx2"), ("skylake-avx512", "avx512")]
)
def test_one_instruction_set_is_the_best_that_the_flags_allow(library, march, isa):
    flags = [f"-march={march}", "-DCMLP_ONE_ISA", "-DCMLP_NO_FLOAT64", *WARNINGS]
    assert run("gcc", *flags, "-fsyntax-only", library / "cmlp.c") == ""
    code = run("gcc", *flags, "-E", "-P", library / "cmlp.c")
    assert re.findall(r"cmlp_engine cmlp_\w+ = \{", code) == ["cmlp_engine cmlp_baseline_f32 = {"]
    named = '#include "platform/cpu.h"\nconst char *f(void) { return BASELINE_ISA; }'
    assembly = run("gcc", *flags, "-I", CSRC, "-S", "-xc", "-o-", "-", stdin=named)
    assert re.findall(r'\.(?:string|asciz)\s+"(baseline|avx\d+)"', assembly) == [isa]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="looks for x86 instructions")
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_no_product_is_fused_unasked(library, compiler):
    flags = ["-Os", "-mfma", "-DCMLP_SCALAR", "-Dalways_inline=", *BARE]
    assembly = run(compiler, *flags, "-S", "-o", "-", library / "cmlp.c")
    assert "vmul" in assembly
    assert not re.search(r"\bvfn?m(add|sub)", assembly)


def test_the_switches_on_a_microcontroller(library, tmp_path):
    run("arm-none-eabi-gcc", *CORTEX_M4, *WARNINGS, *BARE, "-c", library / "cmlp.c", cwd=tmp_path)
    names = symbols(tmp_path / "cmlp.o", "--extern-only", nm="arm-none-eabi-nm")
    assert "cmlp_step" in names
    assert not names & {"cmlp_save", "cmlp_baseline_f64", "pthread_create", "calloc", "free"}


@pytest.mark.skipif(sys.platform != "linux", reason="uses Debian's wasi-libc")
def test_webassembly(library, tmp_path):
    if not Path("/usr/lib/wasm32-wasi").exists():
        pytest.skip("wasi-libc is not installed")
    run("clang", "--target=wasm32-wasi", "-O1", *WARNINGS, "-DCMLP_NO_THREADS", "-DCMLP_NO_FLOAT64",
        "-I", library, XOR, library / "cmlp.c", "-o", "xor.wasm", cwd=tmp_path)  # fmt: skip
    check_xor("node", tmp_path, "--no-warnings", EXAMPLES / "c/wasi.mjs", "xor.wasm")
