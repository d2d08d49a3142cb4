"""A save that is killed, or that fills the disk, leaves the old file whole. One that succeeds
reaches the disk, and changes nothing but the file's contents."""

import errno
import os
import re
import signal
import subprocess
import sys

import pytest
from support import state
from toolchain import run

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
    trained((8, 100, 200, 3)).save(tmp_path / "model")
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


def test_the_file_is_synced_then_renamed_then_its_folder_is_synced(model):
    save = python("import sys, cmlp; cmlp.Network([1, 1]).save(sys.argv[1])", model)
    trace = run("strace", "-y", "-e", "trace=/fsync|rename", *save)
    calls = re.findall(r"^(fsync|rename)\w*\((?:\d+<(.*)>|.*model.*)\) += 0", trace, re.M)
    assert [name for name, _ in calls] == ["fsync", "rename", "fsync"]
    assert calls[0][1].endswith(".tmp")
    assert calls[2][1] == str(model.parent.resolve())


@pytest.mark.parametrize("exists", [True, False], ids=["whole", "dangling"])
def test_saving_through_a_chain_of_links(tmp_path, exists, monkeypatch):
    (tmp_path / "runs").mkdir()
    links = {"best": "runs/best", "runs/best": tmp_path / "runs/last", "runs/last": "../model"}
    for link, target in links.items():
        (tmp_path / link).symlink_to(target)
    if exists:
        (tmp_path / "model").write_text("old")
    monkeypatch.chdir(tmp_path)
    net = trained()
    net.save("best")
    assert state(cmlp.load("model")) == state(net)
    assert all(os.readlink(link) == str(target) for link, target in links.items())
    assert sorted(os.listdir()) == ["best", "model", "runs"]


@pytest.mark.parametrize(
    ("target", "cause"), [("link", errno.ELOOP), ("absent/model", errno.ENOENT)]
)
def test_a_link_that_leads_nowhere_stays(tmp_path, target, cause):
    link = tmp_path / "link"
    link.symlink_to(target)
    with pytest.raises(OSError, match=os.strerror(cause)):
        trained().save(link)
    assert os.readlink(link) == target
    assert list(tmp_path.iterdir()) == [link]


def test_the_permissions_stay(model):
    model.chmod(0o640)
    trained().save(model)
    assert model.stat().st_mode & 0o777 == 0o640


def test_the_owner_stays(model):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    os.chown(model, 1234, 5678)
    trained().save(model)
    assert (model.stat().st_uid, model.stat().st_gid) == (1234, 5678)


def test_a_colleagues_save_keeps_the_group(model):
    if os.geteuid() != 0:
        pytest.skip("only root can act as another user")
    code = """
        import os, sys
        import cmlp

        os.chdir(sys.argv[1])
        net = cmlp.load("model")
        os.setgroups([5678]), os.setgid(4321), os.setuid(4321)
        net.save("model")
    """
    model.parent.chmod(0o777)
    os.chown(model, 1234, 5678)
    output_of(code, model.parent)
    assert (model.stat().st_uid, model.stat().st_gid) == (4321, 5678)


def load_from_pipe(file, copies=1):
    code = "import sys; sys.stdout.buffer.write(open(sys.argv[1], 'rb').read() * int(sys.argv[2]))"
    with subprocess.Popen(python(code, file, copies), stdout=subprocess.PIPE) as writer:
        return cmlp.load(f"/dev/fd/{writer.stdout.fileno()}")


def test_loading_from_a_pipe(model):
    assert model.stat().st_size > 65536  # more than a pipe holds
    assert state(load_from_pipe(model)) == state(cmlp.load(model))
    with pytest.raises(ValueError, match="corrupt"):
        load_from_pipe(model, copies=2)
    model.write_bytes(model.read_bytes()[:65536])
    with pytest.raises(ValueError, match="truncated"):
        load_from_pipe(model)
