"""The C library as cmlp.c and cmlp.h. tests/c/two_files.mk runs the C tests against them."""

import platform
import re
import sys
from pathlib import Path

import pytest
from test_embedding import BARE, check_xor
from toolchain import CORTEX_M4, CSRC, EXAMPLES, WARNINGS, run, symbols

import cmlp
from cmlp._amalgamate import write_library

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


# A small library with every kind of clash. Each number that it prints depends on getting one right.
CLASHING = {
    "cmlp.h": """
        typedef struct { int (*run)(int); int size; const char *name; } cmlp_table;
        int cmlp_first(void), cmlp_second(void);
    """,
    "common.h": """
        #pragma once
        #define LIMIT 100
        typedef struct hidden hidden;
        static inline int twice(int x) { return 2 * x; }
    """,
    "first.c": """
        #include "cmlp.h"
        #include "common.h"
        #define STEP 1
        enum { START = 3 };
        static const int offset = 4, table[] = {5, 6};
        struct hidden { int step; };
        static const hidden own = {STEP};
        static int helper(void) { return twice(START) + own.step + offset + table[1]; }
        int cmlp_first(void) { return helper(); }
    """,
    "more/second.c": """
        #include "cmlp.h"
        #define STEP 20
        #define LIMIT 7
        typedef enum { STOP, START } state;
        struct pair { int a; };
        static int table = 300, (*offset)(int);
        static int twice(int x) { return x + x + LIMIT; }
        static __attribute__((noinline)) int helper(void) { return (offset = twice)(START); }
        int cmlp_second(void) { return helper() + STEP + table + (struct pair){0}.a; }
    """,
    "third.c": """
        #include <stdio.h>
        #include "common.h"
        #include "targets/targets.h"
        int main(void) {
            printf("%d %d %d", cmlp_first(), cmlp_second(), LIMIT);
            printf(" %s %d %d", cmlp_narrow.name, cmlp_narrow.size, cmlp_narrow.run(1));
            printf(" %s %d %d", cmlp_wide.name, cmlp_wide.size, cmlp_wide.run(1));
        }
    """,
    "targets/targets.h": """
        #pragma once
        #include "../cmlp.h"
        extern const cmlp_table cmlp_narrow, cmlp_wide;
    """,
    **{
        f"targets/{name}.c": f"""
            #include "targets.h"
            #define ENGINE cmlp_{name}
            #define WIDTH {width}
            #include "../engine/all.h"
        """
        for name, width in [("narrow", 1), ("wide", 8)]
    },
    "engine/types.h": """
        #pragma once
        typedef struct pair { char bytes[WIDTH]; } size;
        typedef struct { size size; int (*run)(int); } holder;
        #ifndef BONUS
        #define BONUS 0
        #endif
    """,
    "engine/all.h": """
        #if WIDTH > 1
        #include "types.h"
        #endif
        #include "types.h"
        #define LOCAL static inline
        #define UNITS(X) X(up, +) X(down, -)
        #define DEFINE(name, sign) LOCAL int name##_unit(int x) { return x sign 2 * WIDTH; }
        #define AS_TERM(name, ...) +name##_id * name##_unit(x)
        UNITS(DEFINE)
        #undef DEFINE
        #define FIRST(name, ...) name##_id,
        #define DEFINE(...) FIRST(__VA_ARGS__)
        enum { NONE, UNITS(DEFINE) };
        LOCAL int run(int x) { return BONUS UNITS(AS_TERM); }
        const cmlp_table ENGINE = {.run = run, .size = sizeof((holder *)0)->size, .name = "run"};
    """,
}


def test_units_keep_their_privacy(tmp_path):
    for name, text in CLASHING.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(re.sub(r"^ +", "", text, flags=re.M))
    units = list(tmp_path.rglob("*.c"))
    write_library(tmp_path, tmp_path / "out")
    for sources in units, [tmp_path / "out/cmlp.c"]:
        run("cc", *WARNINGS, "-DBONUS=1000", "-I", tmp_path, *sources, "-o", tmp_path / "program")
        assert run(tmp_path / "program") == "17 329 100 run 1 1001 run 8 987"
