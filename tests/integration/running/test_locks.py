"""Run folders on a file system without flock, where a lock is a file that only its holder can be trusted to remove."""

import errno
import subprocess
import sys

import pytest
from without_flock import flock_fails

from pain_cluster.errors import Refusal
from pain_cluster.results.folder import RunFolder

pytestmark = pytest.mark.filterwarnings("ignore:flock not supported")
# Under a name of its own, since filelock can sometimes clear the lock of a dead process on the same node.
_KILLED_HOLDING = """
import errno, fcntl, os, socket, sys, filelock
def flock(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")
fcntl.flock, socket.gethostname = flock, lambda: "node-7"
lock = filelock.FileLock(sys.argv[1])
lock.acquire()
os._exit(0)
"""


def leave_behind(lock):
    subprocess.run([sys.executable, "-Wignore", "-c", _KILLED_HOLDING, lock], check=True)
    assert lock.exists()


def test_a_launch_clears_the_lock_of_its_own_dead_writer(tmp_path):
    with flock_fails(), pytest.raises(Refusal, match="died"), RunFolder(tmp_path).locked():
        leave_behind(tmp_path / ".shards.lock")
        raise Refusal("The writer died")
    assert not list(tmp_path.iterdir())


def test_the_locks_of_a_killed_launch_are_named_and_the_run_goes_on_once_they_are_deleted(tmp_path):
    folder, locks = RunFolder(tmp_path), [tmp_path / ".lock", tmp_path / ".shards.lock"]
    for lock in locks:
        leave_behind(lock)
    with flock_fails():
        with pytest.raises(Refusal, match=rf"\.shards\.lock.*{locks[0]}.*node-7.*delete.*flock"), folder.locked():
            pass
        with pytest.raises(Refusal, match=f"{locks[1]}.*node-7.*delete.*flock"), folder.lock_for_shards(0):
            pass
        for lock in locks:
            lock.unlink()  # which fails if a refused launch has removed it
        with folder.locked():
            assert list(tmp_path.iterdir()) == locks[:1]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP, 524])
def test_a_file_system_that_rejects_locks_is_named(tmp_path, code):
    message = f"Can't lock {tmp_path / '.lock'}.*offers flock"
    with flock_fails(code), pytest.raises(Refusal, match=message), RunFolder(tmp_path).locked():
        pass


def test_a_folder_that_cannot_be_made_is_not_blamed_on_locks(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Refusal, match=f"Can't write to {tmp_path}/file/run"), RunFolder(tmp_path / "file/run").locked():
        pass
