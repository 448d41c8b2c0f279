"""How blocks, their parameters and their graph nodes get names."""

from __future__ import annotations

import threading
from collections import Counter
from typing import Any

from mxnet import name
from mxnet.gluon.parameter import ParameterDict


class _OpenScopes(threading.local):
    def __init__(self) -> None:
        self.stack: list[tuple[_BlockScope, name.Prefix]] = []


_open = _OpenScopes()


class _BlockScope:
    """While open, puts a block's prefix before the names of new blocks and nodes, and numbers them within the block."""

    def __init__(self, block: Any) -> None:
        # No reference to the block is kept: without a cycle, a dropped network frees its memory at once.
        self._prefix: str = block.prefix
        self._params: ParameterDict = block.params
        self._transparent: bool = block._empty_prefix
        self._counter: Counter[str] = Counter()

    @staticmethod
    def create(prefix: str | None, params: ParameterDict | None, hint: str) -> tuple[str, ParameterDict]:
        """The full prefix and the parameter dictionary of a block that is being made in the innermost open scope."""
        if not isinstance(prefix, str | None):
            raise TypeError(
                f"prefix must be a string, not a {type(prefix).__name__}; a Sequential takes layers by add()"
            )
        parent = _open.stack[-1][0] if _open.stack else None
        if prefix is None:
            prefix = (parent._numbered(hint) if parent else name.current().get(None, hint)) + "_"
        if params is not None:
            own = ParameterDict(params.prefix, shared=params)
        elif parent:
            own = ParameterDict(parent._params.prefix + prefix, shared=parent._params._shared)
        else:
            own = ParameterDict(prefix)
        return (parent._prefix if parent else "") + prefix, own

    def _numbered(self, hint: str) -> str:
        self._counter[hint] += 1
        return f"{hint}{self._counter[hint] - 1}"

    def __enter__(self) -> _BlockScope:
        if not self._transparent:
            _open.stack.append((self, name.Prefix(self._prefix).__enter__()))
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._transparent:
            _open.stack.pop()[1].__exit__(*exception)
