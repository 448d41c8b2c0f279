"""What programs expect of importing mxnet, and of its lesser modules."""

import subprocess
import sys

import pytest

import mxnet as mx


@pytest.mark.parametrize("imports", ["multiprocessing, urllib, mxnet", "mxnet, multiprocessing, urllib"])
def test_submodules_of_the_standard_library_load_on_first_use(imports):
    program = f"""
import sys, {imports}
assert not {{"multiprocessing.pool", "urllib.request", "mxnet.ndarray"}} & sys.modules.keys()
assert multiprocessing.pool.ThreadPool and urllib.request.urlretrieve
assert not hasattr(urllib, "urlretrieve")
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_star_import_gives_the_submodules():
    names = {}
    exec("from mxnet import *", names)
    assert [names[name] for name in ("nd", "gluon", "cpu", "AttrScope")] == [mx.nd, mx.gluon, mx.cpu, mx.AttrScope]
    assert "importlib" not in names


def test_mixed_precision_imports_and_is_off():
    from mxnet.contrib.amp import amp

    assert amp._amp_initialized is False


def test_only_a_worker_passes_the_server_module(monkeypatch):
    mx.kvstore_server._init_kvstore_server_module()
    monkeypatch.setenv("DMLC_ROLE", "server")
    with pytest.raises(mx.MXNetError, match="only workers"):
        mx.kvstore_server._init_kvstore_server_module()


def test_the_first_schedule():
    schedule = mx.misc.FactorScheduler(10, 0.5)
    schedule.base_lr = 8
    assert [schedule(iteration) for iteration in (0, 9, 10, 35)] == [8, 8, 4, 1]
