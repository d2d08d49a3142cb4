"""Builds the extension modules, with the C library inside `_core.model`."""

import os
import shutil
import subprocess
import sysconfig
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import PlatformError

# The last two flags only let plain loops vectorise; no result changes with them.
FLAGS = ["-std=c11", "-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]

# clang-cl's headers may hide the intrinsics that the command line does not enable. These flags go
# to the files in csrc/targets/ of that name alone, which run only on a CPU that suits them.
CLANG_CL_TARGETS = {"avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]}

# On x86-64 only a CPU without AVX2 runs these, so they give up some speed for a smaller wheel.
X86_FALLBACKS = {"baseline_f32": ["-O2"], "baseline_f64": ["-Os"]}
SELDOM_RUN = {"config": ["-Os"], "errors": ["-Os"]}


class BuildExtensions(build_ext):
    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc":
            self.use_clang_cl()
        else:
            self.set_flags(
                [*FLAGS, "-g0", "-fvisibility=hidden", "-pthread"], ["-pthread", "-Wl,-x"]
            )
            is_x86 = sysconfig.get_platform().endswith("x86_64")
            self.compile_in_parallel(SELDOM_RUN | (X86_FALLBACKS if is_x86 else {}))
        super().build_extensions()

    def use_clang_cl(self) -> None:
        """Microsoft's compiler has no vector extensions. Its headers and linker are still used."""
        clang = shutil.which("clang-cl")
        if clang is None:
            raise PlatformError("expected clang-cl on the PATH: install LLVM, or use a cmlp wheel")
        self.compiler.initialize()
        self.compiler.cc = clang
        self.compiler.compile_options.remove("/GL")
        # The test of the CPU's features is in Clang's runtime library.
        question = [clang, "/clang:--rtlib=compiler-rt", "/clang:-print-libgcc-file-name"]
        runtime = subprocess.check_output(question, text=True).strip()
        self.set_flags([f"/clang:{flag}" for flag in FLAGS], [runtime])
        self.compile_in_parallel(CLANG_CL_TARGETS)

    def set_flags(self, compiling: list[str], linking: list[str]) -> None:
        for extension in self.extensions:
            extension.extra_compile_args, extension.extra_link_args = compiling, linking

    def compile_in_parallel(self, flags_by_target: dict[str, list[str]]) -> None:
        compile_serially = self.compiler.compile

        def compile_all(sources: list[str], extra_postargs: list[str], **options: Any) -> list[str]:
            def compile_one(source: str) -> str:
                name = Path(source).stem
                flags = extra_postargs + next(
                    (own for start, own in flags_by_target.items() if name.startswith(start)), []
                )
                return compile_serially([source], extra_postargs=flags, **options)[0]

            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return list(pool.map(compile_one, sources))

        self.compiler.compile = compile_all


def module(name: str, c_files: Sequence[str] = (), headers: Sequence[str] = ()) -> Extension:
    return Extension(
        f"cmlp._core.{name}",
        sources=[f"cmlp/_core/{name}.pyx", *c_files],
        depends=[*headers],
        include_dirs=["csrc", numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
    )


def library_files(pattern: str) -> list[str]:
    return sorted(path.as_posix() for path in Path("csrc").rglob(pattern))


modules = [
    module("model", library_files("*.c"), library_files("*.h")),
    *(
        module(name, headers=["csrc/cmlp.h", "csrc/cmlp_python.h", "csrc/base/setting.h"])
        for name in ("calls", "config", "errors", "inputs", "stream", "turns", "views")
    ),
]
directives = {"binding": False, "autotestdict": False, "freethreading_compatible": True}

setup(
    ext_modules=cythonize(modules, build_dir="build/cython", compiler_directives=directives),
    cmdclass={"build_ext": BuildExtensions},
)
