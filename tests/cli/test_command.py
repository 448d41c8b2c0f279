"""The `regluon` command, on small models whose answers NumPy gives."""

import json
from html.parser import HTMLParser

import numpy as np
import pytest

import mxnet as mx
from mxnet._cli import main

S = mx.sym
RANDOM = np.random.default_rng(0)
FILTERS, MATRIX = (RANDOM.standard_normal(shape).astype(np.float32) for shape in [(4, 3, 1, 1), (5, 4)])
HOSTILE = '</title><script>alert("x")</script>\x1b[2J'


def predict(images):
    features = np.maximum(np.einsum("nchw,kc->nkhw", images, FILTERS[:, :, 0, 0]), 0).mean((2, 3))
    scores = np.exp(features @ MATRIX.T)
    return scores / scores.sum(1, keepdims=True)


def save(prefix, symbol, weights, epoch=0):
    mx.model.save_checkpoint(str(prefix), epoch, symbol, {key: mx.nd.array(x) for key, x in weights.items()}, {})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Holds the model `net/tiny`, with epoch 10 for `predict` and epoch 2 all zeros."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net").mkdir()
    x = S.Convolution(S.var("data"), kernel=(1, 1), num_filter=4, no_bias=True, name="conv")
    x = S.Pooling(S.relu(x, name=HOSTILE), global_pool=True, pool_type="avg")
    symbol = S.SoftmaxOutput(S.FullyConnected(x, num_hidden=5, no_bias=True, name="fc"), name="softmax")
    for epoch, scale in (10, 1), (2, 0):
        save("net/tiny", symbol, {"conv_weight": FILTERS * scale, "fc_weight": MATRIX}, epoch)
    return tmp_path


@pytest.fixture
def report(capsys):
    def run(line):
        assert main([*line.split(), "--json"]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    return run


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("model", ["net", "net/tiny", "net/tiny-symbol.json", "net/tiny-0010.params"])
def test_run_finds_the_model_however_it_is_named(model, report):
    images = RANDOM.standard_normal((2, 3, 4, 6))
    np.save("in.npy", images)
    (output,) = report(f"run {model} in.npy -o out.npz")["outputs"]
    np.testing.assert_allclose(np.load("out.npz")["softmax_output"], predict(images), atol=1e-5)
    assert [row[0]["index"] for row in output["top"]] == predict(images).argmax(1).tolist()


def test_run_takes_an_epoch_and_adds_a_batch_axis(report):
    np.save("in.npy", np.ones((3, 4, 6)))
    np.testing.assert_allclose(report("run net in.npy --epoch 2")["outputs"][0]["values"], [[0.2] * 5], atol=1e-6)


def test_run_matches_several_inputs_by_name_or_order(report):
    save("two", S.var("a") - S.var("b"), {})
    np.savez("both.npz", b=np.ones(2), a=np.full(2, 5))
    np.save("one.npy", np.ones(2))
    np.save("five.npy", np.full(2, 5))
    for files in "both.npz", "five.npy one.npy", "b=one.npy five.npy":
        assert report(f"run two {files}")["outputs"][0]["values"] == [4, 4]


def test_run_prepares_images(report, folder):
    cv2 = pytest.importorskip("cv2")
    cv2.imwrite("a.png", np.full((7, 9, 3), (10, 20, 90), np.uint8))
    cv2.imwrite("b.png", np.full((5, 5, 3), (70, 0, 30), np.uint8))
    (folder / "classes.txt").write_text("a\nb\nc\nd\ne\n")
    colours = np.array([[90, 20, 10], [30, 0, 70]])
    for flag, pixels in ("", colours), ("--bgr", colours[:, ::-1]):
        line = f"run net a.png b.png --size 4x6 --mean 1,2,3 --scale 0.02 --labels classes.txt --top 1 {flag}"
        (output,), wanted = report(line)["outputs"], predict(((pixels - [1, 2, 3]) * 0.02)[..., None, None])
        np.testing.assert_allclose(output["values"], wanted, atol=1e-5)
        assert [entry["label"] for (entry,) in output["top"]] == ["abcde"[i] for i in wanted.argmax(1)]


def test_an_image_is_resized_to_fit_the_weights(report):
    cv2 = pytest.importorskip("cv2")
    x = S.Convolution(S.var("data"), kernel=(3, 3), num_filter=1, no_bias=True, name="conv")
    symbol = S.FullyConnected(x, num_hidden=1, no_bias=True, name="fc")
    save("grey", symbol, {"conv_weight": np.ones((1, 1, 3, 3)), "fc_weight": np.ones((1, 26 * 26))})
    cv2.imwrite("a.png", np.full((50, 70, 3), 2, np.uint8))
    assert report("run grey a.png")["outputs"][0]["values"] == [[2 * 9 * 26 * 26]]


@pytest.mark.parametrize("has_weights", [True, False])
def test_inspect_counts(has_weights, report, folder):
    for path in () if has_weights else folder.glob("net/*.params"):
        path.unlink()
    facts = report("inspect net --shape 2,3,8,8")
    assert facts["inputs"] == [{"name": "data", "shape": [2, 3, 8, 8], "dtype": "float32"}]
    assert facts["outputs"] == [{"name": "softmax_output", "shape": [2, 5], "dtype": "float32"}]
    assert (facts["parameters"], facts["flops"]) == (12 + 20, 2 * 2 * (12 * 64 + 20))
    assert report("inspect net --batch 3")["inputs"][0]["shape"] == [3, 3, 224, 224]


def test_inspect_names_what_is_unsupported(report, folder, capsys):
    save("volume", S.linalg.det(S.var("data"), name="det"), {})
    assert report("inspect volume --shape 3,3")["not_exportable"][0].startswith("det (")
    path = folder / "net/tiny-symbol.json"
    path.write_text(path.read_text().replace('"Convolution"', '"Warp"'))
    assert main(["inspect", "net"]) == 1
    assert capsys.readouterr().out == "unsupported: conv (Warp)\n"


def test_names_from_a_model_stay_text(report, folder, capsys):
    assert main(["inspect", "net"]) == 0
    assert "\x1b" not in capsys.readouterr().out
    figures = report("explain net --shape 1,3,8,8 -o page.html")
    page = Page(folder / "page.html")
    assert HOSTILE.replace("\x1b", "\\x1b") in page.text
    assert "script" not in page.tags and not page.attributes & {"src", "href"}
    assert page.tags.count("li") == page.tags.count("circle") == figures["operators"] + figures["steps"]
    assert "rect" in page.tags and "td" in page.tags


def test_a_hybridized_block_is_explained_in_one_call(folder):
    block = mx.gluon.nn.HybridSequential()
    block.add(mx.gluon.nn.Dense(6, flatten=False, prefix="first_"), mx.gluon.rnn.GRU(4))
    block.initialize()
    with pytest.raises(ValueError, match="hybridize"):
        mx.viz.explain(block, mx.nd.ones((5, 2, 3)))
    block.hybridize()
    text = Page(mx.viz.explain(block, mx.nd.ones((5, 2, 3)), path=folder / "block.html")).text
    assert "first_fwd" in text and "scan" in text and "↳" in text


def test_bench(report):
    facts = report("bench net --shape 2,3,8,8 --runs 7 --profile")
    assert (facts["runs"], facts["inputs"]) == (7, {"data": [2, 3, 8, 8]})
    assert facts["min_seconds"] <= facts["median_seconds"] <= facts["p90_seconds"]
    assert any("product" in kernel["name"] and kernel["layers"] for kernel in facts["kernels"])


def test_convert_to_onnx(report):
    runtime = pytest.importorskip("onnxruntime")
    facts = report("convert net m.onnx --shape 1,3,8,8")
    assert facts["inputs"] == {"data": ["batch", 3, "height", "width"]} and facts["relative_error"] < 1e-4
    images = RANDOM.standard_normal((2, 3, 5, 7)).astype(np.float32)
    np.testing.assert_allclose(
        runtime.InferenceSession("m.onnx").run(None, {"data": images})[0], predict(images), atol=1e-5
    )
    assert report("convert net m.onnx --shape 1,3,8,8 --static")["inputs"] == {"data": [1, 3, 8, 8]}


def test_convert_writes_nothing_that_fails_its_check(monkeypatch, folder, capsys):
    runtime = pytest.importorskip("onnxruntime")
    real = runtime.InferenceSession.run
    monkeypatch.setattr(runtime.InferenceSession, "run", lambda *arguments: [x * 1.1 for x in real(*arguments)])
    assert main(["convert", "net", "m.onnx", "--shape", "1,3,8,8"]) == 1
    assert "softmax_output is off by 1.0e-01" in capsys.readouterr().err
    assert not (folder / "m.onnx").exists()


@pytest.mark.parametrize("kind", ["npz", "safetensors"])
def test_convert_weights(kind, report):
    load = np.load if kind == "npz" else pytest.importorskip("safetensors.numpy").load_file
    report(f"convert net w.{kind}")
    np.testing.assert_equal(dict(load(f"w.{kind}")), {"conv_weight": FILTERS, "fc_weight": MATRIX})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required: COMMAND"),
        ("inspect nowhere", "nowhere is no folder or file"),
        ("inspect .", "holds no *-symbol.json"),
        ("inspect net --epoch 3", "it has: [2, 10]"),
        ("inspect net --shape 1,0", "positive sizes"),
        ("inspect net --shape image=1,3,8,8", "no input image"),
        ("inspect text.txt", "text.txt"),
        ("bench net --shape 1,2,8,8", "Error in operator conv"),
        ("run net missing.npy", "cannot read missing.npy"),
        ("run net flat.npy", "Error in operator conv"),
        ("run net good.npy good.npy", "2 inputs were given"),
        ("run net good.npy --mean 3", "are for images"),
        ("run net good.npy --labels text.txt", "names 1 classes"),
        ("run net good.npy -o nowhere/out.npz", "cannot write"),
        ("convert net out.pt", "should end in"),
    ],
)
def test_an_error_is_one_line(line, message, folder, capsys):
    np.save("flat.npy", np.ones(3))
    np.save("good.npy", np.ones((1, 3, 2, 2)))
    (folder / "text.txt").write_text("words\n")
    with pytest.raises(SystemExit) as stop:
        raise SystemExit(main(line.split()))
    out, err = capsys.readouterr()
    faults = [text for text in err.splitlines() if not text.endswith("...")]
    assert stop.value.code and not out and len(faults) == 1 and message in faults[0]
