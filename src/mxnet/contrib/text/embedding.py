"""Word vectors, from text files that hold a token and its numbers on each line."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mxnet import ndarray as nd
from mxnet import registry
from mxnet._formats import downloads, files
from mxnet.base import MXNetError, _as_list, data_dir
from mxnet.contrib.text.vocab import UNKNOWN_IDX, Vocabulary, alias
from mxnet.ndarray import NDArray
from mxnet.util import as_switched


class _TokenEmbedding(Vocabulary):
    """A vocabulary with a vector for each token: the rows of `idx_to_vec`."""

    idx_to_vec: NDArray
    _idx_to_vec = alias("idx_to_vec")

    @property
    def vec_len(self) -> int:
        return self.idx_to_vec.shape[1]

    def get_vecs_by_tokens(self, tokens: Hashable | Sequence[Hashable], lower_case_backup: bool = False) -> NDArray:
        """A token's vector, or a matrix for a list. `lower_case_backup` tries unknown tokens again in lower case."""
        listed = tokens if isinstance(tokens, list) else [tokens]
        if lower_case_backup:
            listed = [token if token in self.token_to_idx else str(token).lower() for token in listed]
        rows = self.idx_to_vec.host_values()[self.to_indices(listed)]
        return as_switched(nd.array(rows if isinstance(tokens, list) else rows[0]))

    def update_token_vectors(self, tokens: Hashable | Sequence[Hashable], new_vectors: NDArray) -> None:
        """Replace the vector of a known token, or those of a list of them."""
        listed = tokens if isinstance(tokens, list) else [tokens]
        rows = np.atleast_2d(new_vectors.asnumpy())
        if rows.shape != (len(listed), self.vec_len):
            raise AssertionError(f"expected {len(listed)} vectors of length {self.vec_len}, got {new_vectors.shape}")
        if strangers := [token for token in listed if token not in self.token_to_idx]:
            raise ValueError(f"unknown tokens {strangers}; name {self.unknown_token!r} to change the vector for those")
        self.idx_to_vec[self.to_indices(listed)] = rows

    def _load_embedding(
        self,
        pretrained_file_path: files.PathLike,
        elem_delim: str,
        init_unknown_vec: Callable[..., NDArray],
        encoding: str = "utf8",
    ) -> None:
        """Add a file's tokens, and take its vectors."""
        vectors = _read_vectors(Path(files.path_name(pretrained_file_path)).expanduser(), elem_delim, encoding)
        self._vec_len = len(next(iter(vectors.values())))
        self._number(list(dict.fromkeys([*self.idx_to_token, *vectors])))
        unknown = vectors.get(self.idx_to_token[UNKNOWN_IDX])
        if unknown is None:
            unknown = init_unknown_vec(shape=self._vec_len).asnumpy()
        self.idx_to_vec = as_switched(nd.array(np.stack([vectors.get(token, unknown) for token in self.idx_to_token])))

    def _build_embedding_for_vocabulary(self, vocabulary: Vocabulary | None) -> None:
        """Given a vocabulary, keep only its tokens."""
        if vocabulary is not None:
            self._adopt(vocabulary, [self])

    def _adopt(self, vocabulary: Vocabulary, sources: Sequence[_TokenEmbedding]) -> None:
        """Take a vocabulary's tokens, with the sources' vectors for them side by side."""
        parts = [source.get_vecs_by_tokens(vocabulary.idx_to_token).host_values() for source in sources]
        self.idx_to_vec = as_switched(nd.array(np.hstack(parts)))
        self._vec_len = self.vec_len
        self.unknown_token, self.reserved_tokens = vocabulary.unknown_token, vocabulary.reserved_tokens
        self._number(vocabulary.idx_to_token)


_Embedding = TypeVar("_Embedding", bound=_TokenEmbedding)
_register = registry.get_register_func(_TokenEmbedding, "token embedding")
_create = registry.get_create_func(_TokenEmbedding, "token embedding")


def register(embedding_cls: type[_Embedding]) -> type[_Embedding]:
    """Let `create` make this class, by its name in any case."""
    _register(embedding_cls)
    return embedding_cls


def create(embedding_name: str, **kwargs: object) -> _TokenEmbedding:
    """An embedding of a registered class, such as "glove" or "fasttext"."""
    return _create(embedding_name, **kwargs)


class CompositeEmbedding(_TokenEmbedding):
    """A vocabulary's tokens, each with the vectors of several embeddings joined."""

    def __init__(self, vocabulary: Vocabulary, token_embeddings: _TokenEmbedding | list[_TokenEmbedding]) -> None:
        self._adopt(vocabulary, _as_list(token_embeddings))


class CustomEmbedding(_TokenEmbedding):
    """The vectors in a file, for all of its tokens or else for those of `vocabulary`.

    Other tokens get the file's vector for the unknown token, or failing that `init_unknown_vec(shape=length)`.
    """

    def __init__(
        self,
        pretrained_file_path: files.PathLike,
        elem_delim: str = " ",
        encoding: str = "utf8",
        init_unknown_vec: Callable[..., NDArray] = nd.zeros,
        vocabulary: Vocabulary | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._load_embedding(pretrained_file_path, elem_delim, init_unknown_vec, encoding)
        self._build_embedding_for_vocabulary(vocabulary)


def _read_vectors(path: Path, delimiter: str, encoding: str) -> dict[Hashable, np.ndarray]:
    vectors: dict[Hashable, np.ndarray] = {}
    length = 0
    with io.TextIOWrapper(files.open_binary(path), encoding) as lines:
        try:
            for number, line in enumerate(lines, 1):
                token, *fields = line.removeprefix("\ufeff").rstrip().split(delimiter)
                fields = [field for field in fields if field]
                # fastText starts with its count of tokens, and their length.
                is_heading = number == 1 and len(fields) == 1 and (token + fields[0]).isdigit()
                if is_heading or not line.strip():
                    continue
                length = length or len(fields)
                if not fields or len(fields) != length:
                    wanted = f"a token and {length or 'its'} numbers, with elem_delim={delimiter!r} between"
                    raise MXNetError(f"{path}, line {number}: expected {wanted}")
                if token in vectors:
                    warnings.warn(f"{path}, line {number}: keeping the earlier vector of {token!r}", stacklevel=3)
                else:
                    vectors[token] = np.array(fields, np.float32)
        except UnicodeError as error:
            raise MXNetError(f"{path} is not {encoding} text: {error}") from None
        except ValueError as error:
            raise MXNetError(f"{path}, line {number}: {error}") from None
    if not vectors:
        raise MXNetError(f"{path} holds no vectors")
    return vectors


class _Published(CustomEmbedding):
    """Vectors from a file in the class's folder of `embedding_root`, which defaults to MXNET_HOME/embeddings.

    A file that is not there is fetched from the Gluon repository.
    """

    _default_file: str

    def __init__(
        self,
        pretrained_file_name: str | None = None,
        embedding_root: files.PathLike | None = None,
        init_unknown_vec: Callable[..., NDArray] = nd.zeros,
        vocabulary: Vocabulary | None = None,
        **kwargs: Any,
    ) -> None:
        path = _folder(type(self).__name__, embedding_root) / (pretrained_file_name or self._default_file)
        if not path.is_file():
            archive = re.sub(r"(\.(6|27)B)\.\d+d$", r"\1", path.stem)  # These two hold vectors of several lengths.
            url = downloads.repository_file_url(f"gluon/embeddings/{path.parent.name}", f"{archive}.zip")
            downloads.download_files(url, path.parent, [path.name])
        super().__init__(path, init_unknown_vec=init_unknown_vec, vocabulary=vocabulary, **kwargs)


def _folder(name: str, root: files.PathLike | None = None) -> Path:
    parent = Path(files.path_name(root)) if root else Path(data_dir(), "embeddings")
    return parent.expanduser() / name.lower()


@register
class GloVe(_Published):
    """GloVe's vectors, from a file in the folder `glove` of `embedding_root`."""

    _default_file = "glove.840B.300d.txt"


@register
class FastText(_Published):
    """fastText's vectors, from a file in the folder `fasttext` of `embedding_root`."""

    _default_file = "wiki.simple.vec"


def get_pretrained_file_names(embedding_name: str | None = None) -> list[str] | dict[str, list[str]]:
    """The files of a registered class that are under the default root, or a dict of them for every class."""
    classes = registry.get_registry(_TokenEmbedding)
    found = {name: sorted(path.name for path in _folder(name).glob("*")) for name in classes}
    return found if embedding_name is None else found[embedding_name.lower()]
