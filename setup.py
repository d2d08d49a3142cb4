"""Builds the C library into the one extension module. All else is in pyproject.toml."""

import os
from concurrent.futures import ThreadPoolExecutor
from glob import glob

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# The last two flags only let plain loops vectorise; no result changes with them.
FLAGS = ["-std=c11", "-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]


class BuildExtension(build_ext):
    def build_extension(self, extension: Extension) -> None:
        extension.extra_compile_args = [*FLAGS, "-g0", "-fvisibility=hidden", "-pthread"]
        extension.extra_link_args = ["-pthread"]
        compile_serially = self.compiler.compile

        def compile_in_parallel(sources: list[str], **options: object) -> list[str]:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return list(pool.map(lambda one: compile_serially([one], **options)[0], sources))

        self.compiler.compile = compile_in_parallel
        super().build_extension(extension)


core = Extension(
    "cmlp._core",
    sources=["cmlp/_core.pyx", *sorted(glob("csrc/**/*.c", recursive=True))],
    depends=sorted(glob("csrc/**/*.h", recursive=True)),
    include_dirs=["csrc", numpy.get_include()],
    define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
)

setup(
    ext_modules=cythonize([core], build_dir="build/cython"),
    cmdclass={"build_ext": BuildExtension},
)
