import math

import numpy as np
import pytest

import mxnet as mx

LABELS = np.array([0, 1, 1, 0, 1], np.float32)
SCORES = np.array([[0.9, 0.1], [0.2, 0.8], [0.6, 0.4], [0.3, 0.7], [0.1, 0.9]], np.float32)
ENTROPY = -np.log([0.9, 0.8, 0.4, 0.3, 0.9]).mean()
ERRORS = LABELS - SCORES[:, 1]


@pytest.mark.parametrize(
    ("name", "options", "preds", "expected"),
    [
        ("acc", {}, SCORES, 3 / 5),
        ("acc", {"axis": 0}, SCORES.T, 3 / 5),
        ("top_k_acc", {"top_k": 2}, np.c_[SCORES, np.full(5, 0.5)], 3 / 5),
        ("f1", {}, SCORES, 2 / 3),
        ("mcc", {}, SCORES, 1 / 6),
        ("pcc", {}, SCORES, 1 / 6),
        ("ce", {}, SCORES, ENTROPY),
        ("nll_loss", {}, SCORES, ENTROPY),
        ("perplexity", {"ignore_label": None}, SCORES, math.exp(ENTROPY)),
        ("perplexity", {"ignore_label": 1}, SCORES, (0.9 * 0.3) ** -0.5),
        ("mae", {}, SCORES[:, 1:], abs(ERRORS).mean()),
        ("mse", {}, SCORES[:, 1], (ERRORS**2).mean()),
        ("rmse", {}, SCORES[:, 1], (ERRORS**2).mean() ** 0.5),
        ("pearsonr", {}, SCORES[:, 1], np.corrcoef(LABELS, SCORES[:, 1])[0, 1]),
        ("loss", {}, SCORES, 0.5),
    ],
)
def test_scores_match_their_definitions(name, options, preds, expected):
    original = mx.metric.create(name, **options)
    metric = mx.metric.create(**original.get_config())
    assert metric.name == original.name and math.isnan(metric.get()[1])
    metric.update([mx.nd.array(LABELS)], [mx.nd.array(preds)])
    assert metric.get()[1] == pytest.approx(expected, rel=1e-5)
    metric.reset_local()
    assert math.isnan(metric.get()[1]) and metric.get_global()[1] == pytest.approx(expected, rel=1e-5)
    metric.reset()
    assert math.isnan(metric.get_global()[1])


def test_micro_correlation_pools_batches_far_from_zero():
    x = 1e8 + np.random.randn(30)
    y = x + np.random.randn(30)
    metric = mx.metric.PearsonCorrelation(average="micro")
    for part in np.split(np.arange(30), [4, 19]):
        metric.update(x[part], y[part])
    assert metric.get()[1] == pytest.approx(np.corrcoef(x, y)[0, 1])


def test_composite_picks_arrays_by_name():
    metric = mx.metric.create([mx.metric.Accuracy(output_names=["p"]), mx.metric.Loss(output_names=["l"])])
    metric.add(mx.metric.np(lambda label, pred: (label.sum(), 2), "half", allow_extra_outputs=True))
    metric.update_dict({"y": mx.nd.array(LABELS)}, {"l": mx.nd.array([2, 4]), "p": mx.nd.array(SCORES)})
    assert metric.get_name_value() == [("accuracy", 0.6), ("loss", 3), ("half", 1.5)]


def test_mismatched_batches_are_refused():
    with pytest.raises(ValueError, match="4 and 5"):
        mx.metric.Accuracy().update([LABELS[:4]], [SCORES])
    with pytest.raises(ValueError, match="two classes"):
        mx.metric.F1().update([np.arange(5)], [SCORES])
