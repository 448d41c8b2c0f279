import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon
from mxnet.gluon.contrib import estimator as est


def line_fitter(learning_rate=0.5, context=None):
    """An estimator for y = 2x, and four batches of its data."""
    x = np.linspace(-1, 1, 16, dtype="float32").reshape(-1, 1)
    net = gluon.nn.Dense(1, use_bias=False, in_units=1, weight_initializer="zeros")
    net.initialize(ctx=context)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": learning_rate})
    fitter = est.Estimator(net, gluon.loss.L2Loss(), trainer=trainer, context=context)
    return fitter, gluon.data.DataLoader(gluon.data.ArrayDataset(x, 2 * x), 4)


class Counter(est.BatchEnd, est.EpochEnd):
    batches = epochs = 0

    def batch_end(self, estimator, **facts):
        self.batches += 1

    def epoch_end(self, estimator):
        self.epochs += 1


@pytest.mark.parametrize("context", [None, [mx.cpu(0), mx.cpu(1)]])
def test_fit_learns_validates_and_logs(context, capsys):
    fitter, data = line_fitter(context=context)
    fitter.fit(data, data, epochs=10)
    assert fitter.net.weight.list_data()[0].asscalar() == pytest.approx(2, abs=0.01)
    assert fitter.val_metrics[0].get() == ("validation l2loss", pytest.approx(0, abs=1e-4))
    assert "[Epoch 9]" in capsys.readouterr().out


def test_training_stops_after_so_many_batches_or_without_progress():
    (fitter, data), counter = line_fitter(learning_rate=0), Counter()
    fitter.fit(data, batches=6, event_handlers=counter)
    assert counter.batches == 6
    counter = Counter()
    fitter.fit(data, epochs=9, event_handlers=[counter, est.EarlyStoppingHandler(fitter.train_metrics[0], patience=2)])
    assert counter.epochs == 3


def test_resuming_from_a_checkpoint_ends_where_one_run_does(tmp_path):
    (whole, data), (first, _), (second, _) = (line_fitter() for _ in range(3))
    whole.fit(data, epochs=4)
    first.fit(data, epochs=3, event_handlers=est.CheckpointHandler(tmp_path, max_checkpoints=2))
    assert sorted(path.stem for path in tmp_path.glob("*.params")) == ["model-epoch1batch8", "model-epoch2batch12"]
    second.fit(data, epochs=4, event_handlers=est.CheckpointHandler(tmp_path, resume_from_checkpoint=True))
    assert second.net.weight.data().asscalar() == whole.net.weight.data().asscalar()


def test_resuming_does_not_replace_the_best_weights_with_worse(tmp_path):
    def fit(epochs, sign):
        fitter, data = line_fitter()
        fitter.trainer._scale = sign
        options = {"monitor": fitter.train_metrics[0], "save_best": True, "resume_from_checkpoint": True}
        fitter.fit(data, epochs=epochs, event_handlers=est.CheckpointHandler(tmp_path, **options))
        return (tmp_path / "model-best.params").read_bytes()

    assert fit(2, 1) == fit(3, -20)
