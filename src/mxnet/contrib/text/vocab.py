"""Numbers for tokens."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

_Token = TypeVar("_Token", bound=Hashable)
UNKNOWN_IDX = 0


def alias(name: str) -> property:
    """Another name for an attribute."""
    return property(operator.attrgetter(name), lambda self, value: setattr(self, name, value))


class Vocabulary:
    """Numbers the unknown token, then the reserved ones, then those of `counter` by falling count and by name.

    Of the counted tokens it keeps at most `most_freq_count`, each of which occurs at least `min_freq` times.
    """

    # The names that subclasses written for MXNet use.
    _idx_to_token, _token_to_idx = alias("idx_to_token"), alias("token_to_idx")
    _unknown_token, _reserved_tokens = alias("unknown_token"), alias("reserved_tokens")

    def __init__(
        self,
        counter: Mapping[_Token, int] | None = None,
        most_freq_count: int | None = None,
        min_freq: int = 1,
        unknown_token: Hashable = "<unk>",
        reserved_tokens: Sequence[Hashable] | None = None,
    ) -> None:
        special = [unknown_token, *(reserved_tokens or ())]
        if min_freq < 1:
            raise AssertionError(f"min_freq must be at least 1, not {min_freq}")
        if len(set(special)) < len(special):
            raise AssertionError(f"the unknown and reserved tokens must all differ: {special}")
        counts = counter or {}
        common = [token for token in counts.keys() - set(special) if counts[token] >= min_freq]
        common.sort(key=lambda token: (-counts[token], token))
        self.unknown_token, self.reserved_tokens = unknown_token, reserved_tokens
        self._number(special + common[:most_freq_count])

    def _number(self, tokens: Sequence[Hashable]) -> None:
        self.idx_to_token = list(tokens)
        self.token_to_idx = {token: index for index, token in enumerate(tokens)}

    def __len__(self) -> int:
        return len(self.idx_to_token)

    def to_indices(self, tokens: Hashable | Sequence[Hashable]) -> int | list[int]:
        """A token's number, or a list of them for a list. Tokens that are not known give 0."""
        if isinstance(tokens, list):
            return [self.token_to_idx.get(token, UNKNOWN_IDX) for token in tokens]
        return self.token_to_idx.get(tokens, UNKNOWN_IDX)

    def to_tokens(self, indices: int | list[int]) -> object:
        """A number's token, or a list of them for a list."""
        if isinstance(indices, list):
            return list(map(self.to_tokens, indices))
        try:
            return self.idx_to_token[indices]
        except (IndexError, TypeError):
            raise ValueError(f"{indices!r} is not the number of one of the {len(self)} tokens") from None
