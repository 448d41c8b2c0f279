import errno
import os
import signal
import subprocess
import sys

import pytest

from mxnet import MXNetError
from mxnet._formats import files


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_text_is_read_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "t").write_bytes("1\tgröße\r\n2\t猫\r".encode(encoding))
    assert files.read_text(tmp_path / "t") == "1\tgröße\n2\t猫\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"\x12\x01" + bytes(22), "weights"), (b"<!DOCTYPE html>", "web page"), (bytes(range(256)), "UTF-8")],
)
def test_what_is_not_text_is_named(content, cause):
    with pytest.raises(MXNetError, match=f"name.*{cause}"):
        files.decode_text(content, "name")


def test_a_missing_file_is_both_kinds_of_error(tmp_path):
    with pytest.raises(MXNetError, match="absent") as caught:
        files.read_bytes(tmp_path / "absent")
    assert isinstance(caught.value, OSError) and caught.value.errno == errno.ENOENT


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, fault):
    files.write_text(tmp_path / "f", "old")
    with pytest.raises(type(fault)), files.atomic_write(tmp_path / "f") as file:
        file.write(b"new")
        raise fault
    assert os.listdir(tmp_path) == ["f"] and (tmp_path / "f").read_text() == "old"


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_process_killed_while_writing_leaves_the_old_file(tmp_path):
    files.write_text(tmp_path / "f", "old")
    script = """if True:
        import os, signal, sys
        from mxnet._formats.files import atomic_write
        with atomic_write(sys.argv[1]) as file:
            file.write(bytes(1 << 20))
            os.kill(os.getpid(), signal.SIGKILL)
    """
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "f"]).returncode == -signal.SIGKILL
    assert (tmp_path / "f").read_text() == "old"


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_write_follows_a_link_and_keeps_the_mode(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    files.write_text(tmp_path / "link", "new")
    assert (tmp_path / "real").read_text() == "new" and (tmp_path / "real").stat().st_mode & 0o777 == 0o600
