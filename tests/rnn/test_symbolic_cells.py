"""mx.rnn: weights that move between fused and unfused cells, and batches of sentences."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd


def unrolled(cell):
    return cell.unroll(3, mx.sym.var("data"), merge_outputs=True)[0]


@pytest.mark.parametrize("mode", ["rnn_tanh", "lstm", "gru"])
def test_a_checkpoint_of_a_fused_cell_runs_unfused(mode, tmp_path):
    rng, prefix = np.random.default_rng(0), str(tmp_path / "model")
    fused = mx.rnn.FusedRNNCell(2, num_layers=2, mode=mode, bidirectional=True)
    network, x = unrolled(fused), nd.array(rng.normal(size=(2, 3, 4)))
    weights = {f"{mode}_parameters": nd.array(rng.normal(size=network.infer_shape(data=x.shape)[0][1]))}
    mx.rnn.do_rnn_checkpoint(fused, prefix)(0, network, weights, {})

    stack = fused.unfuse()
    _, apart, _ = mx.rnn.load_rnn_checkpoint(stack, prefix, 1)
    expected, found = network.eval(data=x, **weights)[0], unrolled(stack).eval(data=x, **apart)[0]
    np.testing.assert_allclose(found.asnumpy(), expected.asnumpy(), atol=1e-5)
    for name, array in fused.pack_weights(stack.unpack_weights(apart)).items():
        np.testing.assert_array_equal(array.asnumpy(), weights[name].asnumpy())


def test_a_convolutional_cell_has_states_of_the_convolved_size():
    cell = mx.rnn.ConvLSTMCell((1, 2, 9, 7), 3, i2h_stride=(2, 2))
    assert unrolled(cell).infer_shape(data=(5, 3, 2, 9, 7))[1] == [(5, 3, 3, 5, 4)]


def test_words_are_numbered_around_the_padding_label():
    encoded, vocabulary = mx.rnn.encode_sentences([["a", "b"], ["c", "a"]], invalid_label=1)
    assert (encoded, vocabulary) == ([[0, 2], [3, 0]], {"\n": 1, "a": 0, "b": 2, "c": 3})
    with pytest.raises(AssertionError, match="'d' is not in the vocabulary"):
        mx.rnn.encode_sentences([["d"]], vocabulary)


def test_sentences_are_padded_to_their_bucket_and_labelled_with_the_next_word():
    batches = mx.rnn.BucketSentenceIter([[1], [2, 3, 4], [5] * 9], 1, buckets=[4, 2, 6], invalid_label=0, layout="TN")
    found = {batch.bucket_key: [x[0].asnumpy()[:, 0].tolist() for x in (batch.data, batch.label)] for batch in batches}
    assert found == {2: [[1, 0], [0, 0]], 4: [[2, 3, 4, 0], [3, 4, 0, 0]]}
    assert batches.provide_data[0].shape == (4, 1)
