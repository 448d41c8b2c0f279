"""What programs written for MXNet expect of the record, text and batch helpers, beyond their documentation."""

from pathlib import Path

import numpy as np

import mxnet as mx
from mxnet.contrib import text


def test_an_embedding_subclass_loads_through_the_private_steps():
    @text.embedding.register
    class Pantry(text.embedding._TokenEmbedding):
        def __init__(self, vocabulary=None):
            super().__init__()
            self._load_embedding("vectors", ";", mx.nd.ones)
            self._build_embedding_for_vocabulary(vocabulary)
            self._idx_to_vec = self._idx_to_vec * 10

    Path("vectors").write_text("tea;2;3\njam;4;5\n")
    pantry = text.embedding.create("pantry", vocabulary=text.vocab.Vocabulary({"jam": 1}))
    pantry._token_to_idx["preserve"] = 1
    assert pantry.get_vecs_by_tokens(["tea", "preserve"]).asnumpy().tolist() == [[10, 10], [40, 50]]


def test_a_readers_handle_tells_the_offset_under_a_subclasss_own_tell():
    class Indexer(mx.recordio.MXRecordIO):
        def tell(self):
            return self.handle.tell()

    with mx.recordio.MXRecordIO("x.rec", "w") as writer:
        writer.write(b"abcde")
    reader = Indexer("x.rec", "r")
    assert (reader.tell(), reader.read(), reader.tell()) == (0, b"abcde", 16)


def test_a_batch_is_split_into_views_and_may_be_numpys():
    batch = mx.nd.zeros(4)
    mx.gluon.utils.split_data(batch, 2)[1][:] = 1
    assert batch.asnumpy().tolist() == [0, 0, 1, 1]
    assert [part.tolist() for part in mx.gluon.utils.split_data(np.arange(3), 2, even_split=False)] == [[0, 1], [2]]
