"""A save leaves a file what it was to everybody else, and every epoch keeps its graph."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import mxnet as mx
from mxnet import nd, sym
from mxnet._formats import files

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs links, owners and signals")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_records(name, content):
    with mx.recordio.MXRecordIO(name, "w") as writer:
        writer.write(content.encode())


either_writer = pytest.mark.parametrize("save", [files.write_text, save_records])


@either_writer
def test_a_file_that_is_open_for_writing_gets_the_content(save):
    with tempfile.NamedTemporaryFile(dir=".") as named, tempfile.TemporaryFile() as nameless:
        save(named.name, "new!")
        save(f"/dev/fd/{nameless.fileno()}", "new!")
        nameless.seek(0)
        assert named.read().endswith(b"new!") and nameless.read().endswith(b"new!")
    assert not os.listdir()


@pytest.mark.skipif(sys.platform != "linux", reason="needs leases")
def test_a_file_that_another_process_holds_gets_the_content():
    with tempfile.NamedTemporaryFile(dir=".") as held:
        script = "import sys; from mxnet._formats.files import write_text; write_text(sys.argv[1], 'new')"
        subprocess.run([sys.executable, "-c", script, held.name], check=True)
        assert held.read() == b"new"


@either_writer
def test_a_reader_keeps_the_old_content_whole(save):
    Path("f").write_text("old")
    with open("f") as reader:
        save("f", "new!")
        assert reader.read() == "old"


@either_writer
def test_other_names_see_the_content(save):
    Path("f").write_text("old content that is longer")
    os.link("f", "g")
    save("f", "new!")
    assert Path("g").read_bytes().endswith(b"new!") and sorted(os.listdir()) == ["f", "g"]


@either_writer
@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="only root can give a file away")
def test_the_owner_stays(save):
    Path("f").write_text("old")
    os.chown("f", 1234, 1234)
    save("f", "new!")
    assert (os.stat("f").st_uid, os.stat("f").st_gid) == (1234, 1234)


@either_writer
def test_permissions_are_those_of_the_file_and_not_of_its_folder(save):
    with tempfile.TemporaryDirectory() as folder:
        open_file, locked_file = Path(folder, "open"), Path(folder, "locked")
        for file, mode in (open_file, 0o666), (locked_file, 0o444):
            file.write_text("old")
            file.chmod(mode)
        os.chmod(folder, 0o555)
        save("warm", "")  # Everything is imported while it still can be.
        if not (child := os.fork()):
            try:
                if not os.geteuid():
                    os.setuid(1234)
                save(open_file, "new!")
                save(locked_file, "new!")
            except OSError as error:
                os._exit(0 if "locked" in str(error) else 1)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        assert open_file.read_bytes().endswith(b"new!") and locked_file.read_text() == "old"


@pytest.mark.parametrize("signature", ["named", "starred"])
def test_a_handlers_save_outlives_the_save_that_it_interrupts(signature):
    def leave():
        mx.model.save_checkpoint("m", 9, sym.var("x"), {"x": nd.ones(1)}, {})
        raise SystemExit

    handlers = {"named": lambda number, frame: leave(), "starred": lambda *_: leave()}
    earlier = signal.signal(signal.SIGUSR1, handlers[signature])
    try:
        with pytest.raises(SystemExit), files.together("m"):
            files.write_text("first", "half of a pair")
            signal.raise_signal(signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, earlier)
    assert sorted(os.listdir()) == ["m-0009.params", "m-symbol.json"]


def save_epoch(epoch, factor):
    graph = factor and sym.broadcast_mul(sym.var("w"), sym.full(1, factor, name="factor"), name="product")
    mx.model.save_checkpoint("m", epoch, graph, {"w": nd.ones(1)}, {})


def factors(*epochs):
    loaded = (mx.model.load_checkpoint("m", epoch) for epoch in epochs)
    return [graph.eval(**weights)[0].asscalar() for graph, weights, _ in loaded]


def test_every_epoch_loads_with_its_own_graph():
    save_epoch(0, 2), save_epoch(1, 2)
    assert len(os.listdir()) == 3
    save_epoch(2, 3), save_epoch(10_000, 4), save_epoch(3, 5)
    assert factors(0, 1, 2, 10_000, 3) == [2, 2, 3, 4, 5]
    save_epoch(0, 6), save_epoch(1, None)
    assert factors(0, 1, 2, 10_000, 3) == [6, 6, 3, 4, 5]
    assert sym.load("m-symbol.json").eval(w=nd.ones(1))[0].asscalar() == 6
