"""`regluon check`, on small projects whose faults are known."""

import json
import textwrap

import pytest

import mxnet as mx
from mxnet._cli import main

HEADING = "import mxnet as mx; from mxnet import gluon, nd\n"


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Writes the files, and returns the place and message of each finding."""
    monkeypatch.chdir(tmp_path)

    def run(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(content))
        status = main(["check", ".", "--json"])
        findings = json.loads(capsys.readouterr().out)["findings"]
        assert status == bool(findings)
        return [(finding["file"], finding["line"], finding["message"]) for finding in findings]

    return run


@pytest.mark.parametrize(
    "code, line, words",
    [
        ("from mxnet.base import _LIB, check_call\ncheck_call(_LIB.MXNDArrayWaitAll())", 3, "no C API"),
        ("import ctypes\nctypes.CDLL('lib/libmxnet.so')", 3, "no C API"),
        ("from mxnet.library import load as extend\nextend('a.so')", 3, "no C API"),
        ("mx.rtc.CudaModule('')", 2, "no CUDA"),
        ("mx.kv.create('dist_async')", 2, "dist_sync"),
        ("nd.load('s3://bucket/w.params')", 2, "local files"),
        ("import mxnet.tvmop", 2, "mxnet.tvmop does not exist in regluon:"),
        ("S = mx.sym\nS.Convolutoin()", 3, "nor did it in MXNet 1.9.1: see Convolution"),
        ("from mxnet.ndarray import *\ncontrib.dgl_subgraph()", 3, "DGL"),
        ("def hybrid_forward(self, F, x):\n    return F.contrib.dgl_subgraph(x)", 3, "DGL"),
        ("nd.Activation(1, act_type='sine')", 2, "act_type='sine' is refused"),
        ("mx.sym.FullyConnected(units=3)", 2, "no argument units"),
        ("mx.nd.waitall(timeout=3)", 2, "timeout"),
        ("scope = mx.AttrScope()\nscope._old_scope", 3, "AttrScope._old_scope does not exist"),
        ("def f(x):\n    return x._old_manager", 3, "NameManager._old_manager, if that is"),
        ("from mxnet.rtc import *\nCudaModule()", 3, "no CUDA"),
        ("from train import build\nbuild()._old_manager", 3, "NameManager._old_manager"),
        ("def f(c: mx.Context):\n    c._old_ctx = 1", 3, "setting it has no effect"),
        ("class Net(gluon.Block):\n    def _check_container_with_block(self): ...", 3, "never called"),
        ("print 'hello'", 2, "cannot parse"),
    ],
)
def test_a_fault_is_found_on_its_line(check, code, line, words):
    ((file, found, message),) = check({"train.py": HEADING + code})
    assert (file, found) == ("train.py", line)
    assert words in message


@pytest.mark.parametrize(
    "code",
    [
        "raise SystemExit('the program was run')",
        "from mxnet.base import _LIB, NDArrayHandle, check_call\nfrom mxnet.contrib.amp import amp",
        "import mxnet.gluon.model_zoo.vision.alexnet\nfrom mxnet.gluon.model_zoo.vision.alexnet import AlexNet",
        "try:\n    import mxnet.tvmop\nexcept ImportError:\n    pass",
        "if hasattr(mx, 'eia'):\n    mx.eia()",
        "nd.ones(1, mx.gpu())",
        "try:\n    mx.library.load('a.so')\nexcept:\n    pass",
        "from mxnet.rtc import *\nfrom other import *\nanything(len, __file__)",
        "from mxnet.gluon.nn import *\ndef f():\n    global g\n    g = 1\nDense(g)",
        "from .helpers import _old_manager\n_old_manager()",
        "gluon.nn.BatchNorm().running_mean, gluon.rnn.LSTMCell(2).h2h_bias",
        "def f(nd):\n    return nd.anything",
        "import torch.nn.functional as F\nF.anything()",
        "import other\nother.thing._old_manager",
        "mx.nd.mine = 1\nmx.nd.mine",
        "mx.sym.Convolution(data=x, kernel=(3, 3), num_filter=n, name='c', lr_mult=2, attr={}, **more)",
        "nd.concat(a, b, dim=1, out=c); gluon.nn.Dense(3, prefix='d')(x).anything",
        "class Mine(mx.AttrScope):\n    def f(self):\n        self._old_scope = 1\n        return self._old_scope",
        "class Mine:\n    _old_manager = 1\ndef f(x):\n    return x._old_manager",
        "a = b\nb = a\na.c",
    ],
)
def test_sound_code_has_no_findings(check, code):
    assert check({"train.py": HEADING + code}) == []


def test_classes_inherit_across_files(check):
    base = HEADING + "class Scope(mx.AttrScope): ..."
    derived = "from .base import Scope\nclass Mine(Scope):\n    def f(self):\n        return self._old_scope"
    assert [found[:2] for found in check({"base.py": base, "derived.py": derived})] == [("derived.py", 4)]


def test_a_notebook_is_reported_by_the_lines_of_its_file(check):
    cells = [["%matplotlib inline\n", "import mxnet as mx"], ["%%bash\n", "ls -l ."], ["!ls\n", "mx.tvmop"]]
    text = json.dumps({"cells": [{"cell_type": "code", "source": source} for source in cells]}, indent=1)
    ((_, line, _),) = check({"demo.ipynb": text})
    assert "mx.tvmop" in text.splitlines()[line - 1]


def test_models_are_read(check):
    graph = mx.sym.Activation(mx.sym.var("x"), act_type="relu", name="act").tojson()
    mx.nd.save("good.params", {"w": mx.nd.ones(2)})
    files = {"good-symbol.json": graph, "settings.json": "{", "cut.params": "?"}
    files |= {"a.json": graph.replace("Activation", "Mystery"), "b-symbol.json": graph.replace("relu", "sine")}
    files["custom-symbol.json"] = graph.replace("Activation", "Custom").replace("act_type", "op_type")
    unknown, refused, cut = check(files)
    assert [unknown[:2], refused[:2], cut[:2]] == [("a.json", 4), ("b-symbol.json", 4), ("cut.params", None)]
    assert "Mystery" in unknown[2] and "sine" in refused[2]


def test_a_script_needs_no_suffix(check):
    assert [found[:2] for found in check({"train": "#!/usr/bin/python3\n" + HEADING + "mx.tvmop"})] == [("train", 3)]


def test_native_code_and_requirements_are_read_but_environments_are_not(check):
    files = {"serve.cc": "\n#include <mxnet/c_predict_api.h>", "requirements.txt": "mxnet-tools\nmxnet-cu112==1.9.1"}
    files |= {"env/pyvenv.cfg": "", "env/old.py": "print 1"}
    assert [found[:2] for found in check(files)] == [("requirements.txt", 2), ("serve.cc", 2)]


def test_the_text_report(check, capsys):
    check({"train.py": HEADING + "mx.tvmop"})
    assert main(["check", "train.py"]) == 1
    assert capsys.readouterr().out.startswith("train.py:2: mxnet.tvmop does not exist")
    assert main(["check", "elsewhere"]) == 1
    assert "there is no elsewhere" in capsys.readouterr().err
