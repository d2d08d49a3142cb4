from Cython.Build import cythonize
from setuptools import Extension, setup

import cmlp

headers = [cmlp.get_include()]
learn = Extension("forecaster._learn", ["forecaster/_learn.pyx"], include_dirs=headers)
forecast = Extension("forecaster._forecast", ["forecaster/_forecast.c"], include_dirs=headers)
setup(ext_modules=[*cythonize([learn], build_dir="build"), forecast])
