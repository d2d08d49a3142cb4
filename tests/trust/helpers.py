"""Networks and child processes for the reliability tests."""

import subprocess
import sys
import textwrap

import numpy as np
from support import make_data

import cmlp


def trained(sizes=(8, 100, 100, 3), **settings):
    """A network after enough online steps that its rows lag, and its fast paths are in use."""
    net = cmlp.Network(sizes, seed=0, **settings)
    net.partial_fit(*make_data(net, 76, density=0.5))
    return net


def is_finite(net):
    return all(np.isfinite(a).all() for a in (net.parameters, *net.optimizer_state.values()))


def python(code, *arguments):
    """The command that runs code in a new interpreter."""
    return [sys.executable, "-P", "-c", textwrap.dedent(code), *map(str, arguments)]


def output_of(code, *arguments):
    command = python(code, *arguments)
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, check=True, timeout=300
    ).stdout
