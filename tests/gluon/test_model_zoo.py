"""The vision models, and fetching their weights from a local server."""

import functools
import hashlib
import http.server
import threading
import zipfile

import numpy as np
import pytest

import mxnet as mx
from mxnet.gluon import utils
from mxnet.gluon.model_zoo import model_store, vision

MILLIONS_OF_WEIGHTS = {  # The sizes that these architectures are known by.
    "alexnet": 61.1,
    "densenet121": 8.0,
    "inceptionv3": 23.8,
    "mobilenet1.0": 4.2,
    "mobilenetv2_1.0": 3.5,
    "resnet18_v1": 11.7,
    "resnet34_v2": 21.8,
    "resnet50_v1": 25.6,
    "resnet50_v2": 25.5,
    "squeezenet1.1": 1.2,
    "vgg16_bn": 138.4,
}


@pytest.mark.parametrize("name", MILLIONS_OF_WEIGHTS)
def test_models_have_their_known_size(name):
    net, side = vision.get_model(name), 299 if name == "inceptionv3" else 224
    graph = net(mx.sym.var("data"))
    shapes, outputs, _ = graph.infer_shape(data=(1, 3, side, side))
    assert outputs == [(1, 1000)]
    assert sum(map(np.prod, shapes[1:])) / 1e6 == pytest.approx(MILLIONS_OF_WEIGHTS[name], abs=0.06)


def test_parameters_have_the_names_that_published_files_use():
    resnet = vision.resnet18_v1(prefix="n_")._collect_params_with_prefix()
    assert resnet["features.5.0.downsample.1.gamma"].name == "n_stage2_batchnorm2_gamma"
    mobile = vision.mobilenet_v2_0_25(prefix="n_")._collect_params_with_prefix()
    assert mobile["features.4.out.3.weight"].name == "n_features_linearbottleneck1_conv1_weight"
    with pytest.raises(ValueError, match="resnet18_v1"):
        vision.get_model("resnet19")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder that MXNET_GLUON_REPO serves as gluon/models."""
    folder = tmp_path / "repo/gluon/models"
    folder.mkdir(parents=True)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "repo")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("MXNET_GLUON_REPO", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("MXNET_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("no_proxy", "*")
        yield folder
        server.shutdown()


def publish(folder, monkeypatch, content, genuine=None):
    digest = hashlib.sha1(genuine or content).hexdigest()
    monkeypatch.setitem(model_store._model_sha1, "squeezenet1.1", digest)
    with zipfile.ZipFile(folder / f"squeezenet1.1-{digest[:8]}.zip", "w") as archive:
        archive.writestr(f"squeezenet1.1-{digest[:8]}.params", content)


def test_pretrained_weights_are_fetched_once_and_repaired(served, tmp_path, monkeypatch):
    net = vision.squeezenet1_1()
    net.initialize(mx.init.Constant(3))
    net.infer_shape(mx.nd.zeros((1, 3, 224, 224)))
    net.initialize(mx.init.Constant(3), force_reinit=True)
    net.save_parameters(tmp_path / "w")
    content = (tmp_path / "w").read_bytes()
    publish(served, monkeypatch, content)
    assert (vision.squeezenet1_1(pretrained=True).output[0].weight.data().asnumpy() == 3).all()
    (kept,) = (tmp_path / "home/models").iterdir()
    kept.write_bytes(b"damaged")
    model_store.get_model_file("squeezenet1.1")
    next(served.iterdir()).unlink()
    assert model_store.get_model_file("squeezenet1.1") == str(kept) and kept.read_bytes() == content
    model_store.purge()
    assert not kept.exists()


def test_weights_with_a_wrong_checksum_are_not_kept(served, tmp_path, monkeypatch):
    publish(served, monkeypatch, b"other", genuine=b"weights")
    with pytest.raises(ValueError, match="checksum"):
        vision.squeezenet1_1(pretrained=True)
    assert not list((tmp_path / "home/models").iterdir())


def test_a_failed_download_names_the_address_and_keeps_the_old_file(served, tmp_path):
    (served / "a.txt").write_text("new")
    target = tmp_path / "out/a.txt"
    target.parent.mkdir()
    target.write_text("old")
    url = utils._get_repo_file_url("gluon/models", "a.txt")
    with pytest.raises(OSError, match="a.txt.*checksum"):
        utils.download(url, target, sha1_hash="0" * 40, retries=1)
    with pytest.raises(OSError, match="a.txt2.*404"):
        utils.download(url + "2", target, overwrite=True, retries=0)
    assert [file.read_text() for file in target.parent.iterdir()] == ["old"]
    assert utils.download(url, target.parent, sha1_hash=hashlib.sha1(b"new").hexdigest()) == str(target)
    assert target.read_text() == "new"
