"""A save that is killed, or that fills the disk, leaves the old file whole."""

import errno
import signal
import subprocess
import sys

import pytest
from support import state

import cmlp
from trust.helpers import output_of, python, trained

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX resource limits")

# Past RLIMIT_FSIZE a write fails as on a full disk or, if SIGXFSZ is let through, is fatal.
SAVE_WITH_LITTLE_ROOM = """
    import resource, signal, sys
    import cmlp

    path, room, on_signal = sys.argv[1:]
    signal.signal(signal.SIGXFSZ, getattr(signal, on_signal))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(room), int(room)))
    net = cmlp.load(path)
    net.reset_optimizer()
    try:
        net.save(path)
    except OSError as error:
        print(error.errno)
"""


@pytest.fixture
def model(tmp_path):
    trained().save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("fraction", [0, 0.5, 0.9999])
def test_a_full_disk(model, fraction):
    old = model.read_bytes()
    cause = output_of(SAVE_WITH_LITTLE_ROOM, model, int(fraction * len(old)), "SIG_IGN")
    assert int(cause) == errno.EFBIG
    assert model.read_bytes() == old
    assert list(model.parent.iterdir()) == [model]


def test_a_death_in_the_middle_of_the_write(model):
    old = model.read_bytes()
    command = python(SAVE_WITH_LITTLE_ROOM, model, len(old) // 2, "SIG_DFL")
    assert subprocess.run(command, timeout=300).returncode == -signal.SIGXFSZ
    assert model.read_bytes() == old
    net = trained(hidden="tanh")
    net.save(model)
    assert state(cmlp.load(model)) == state(net)


def test_the_file_is_whole_at_every_moment_up_to_a_kill(model):
    code = """
        import sys
        import cmlp

        net = cmlp.load(sys.argv[1])
        while True:
            net.step([1] * 8, [0] * 3)
            net.save(sys.argv[1])
    """
    with subprocess.Popen(python(code, model)) as child:
        try:
            while (seen := cmlp.load(model).samples) < 100:
                assert child.poll() is None
        finally:
            child.kill()
    assert cmlp.load(model).samples >= seen


def test_the_longest_file_name(tmp_path):
    net, path = trained(), tmp_path / ("m" * 255)
    net.save(path)
    assert state(cmlp.load(path)) == state(net)
