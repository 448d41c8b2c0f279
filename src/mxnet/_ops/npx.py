"""The operators that only `mx.npx` has, and its names for the others."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from mxnet._ops.common import ARRAY_INDEX, MixedTypes, ShapeConvention, derive, expect
from mxnet._ops.indexing import flat_positions, overwrite
from mxnet._ops.schema import BOOL, OPERATORS, Dtypes, Operator, attr, operator
from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.dtypes import finfo, is_float
from regluon.ir import Dim, Shape, Value

_SAME_NAMES = """batch_dot broadcast_greater broadcast_like cast erf erfinv gamma gammaln gather_nd log_softmax norm
    one_hot pad pick reshape_like shape_array slice slice_like smooth_l1 softmax softsign stop_gradient
    topk add_n ctc_loss digamma"""
_CONTRIB_NAMES = """arange_like bipartite_matching box_decode box_encode box_iou box_nms interleaved_matmul_encdec_qk
    interleaved_matmul_encdec_valatt interleaved_matmul_selfatt_qk interleaved_matmul_selfatt_valatt requantize
    round_ste sign_ste sldwin_atten_context sldwin_atten_mask_like sldwin_atten_score"""
_CAMEL_NAMES = """Activation BatchNorm Convolution Deconvolution Dropout Embedding FullyConnected GroupNorm InstanceNorm
    LayerNorm Pooling SequenceLast SequenceMask SequenceReverse SliceChannel _contrib_DeformableConvolution
    _contrib_ModulatedDeformableConvolution _contrib_SyncBatchNorm"""
_INTERNAL_NAMES = """Custom _copyto _full _histogram _linspace _random_randint _rnn_param_concat _scatter_set_nd
    _shuffle _slice_assign _slice_assign_scalar argsort cast clip expand_dims gather_nd reshape slice sort swapaxes
    take tile"""
_OTHER_NAMES = {
    "_npx_batch_flatten": "Flatten",
    "_npx_batch_norm_with_relu": "_contrib_BatchNormWithReLU",
    "_npx_leaky_relu": "LeakyReLU",
    "_npx_multibox_detection": "_contrib_MultiBoxDetection",
    "_npx_multibox_prior": "_contrib_MultiBoxPrior",
    "_npx_multibox_target": "_contrib_MultiBoxTarget",
    "_npx_rnn": "RNN",
    "_npx_scalar_poisson": "_random_poisson",
    "_npx_tensor_poisson": "_sample_poisson",
    "_npx_contrib_quantize": "_contrib_quantize",
    "_npx_contrib_quantize_v2": "_contrib_quantize_v2",
    "_npx_roi_pooling": "ROIPooling",
    "_np_amax": "_np_max",
    "_np_amin": "_np_min",
    "_np_product": "_np_prod",
    "_np_repeat": "repeat",
    "_np_sometrue": "_np_any",
    "_npi_det": "_linalg_det",
    "_npi_inv": "_linalg_inverse",
    "_npi_slogdet": "_linalg_slogdet",
    "_npi_split": "_split_v2",
    "_zeros_without_dtype": "_zeros",
    "_npi_boolean_mask": "_contrib_boolean_mask",
}


def add_aliases() -> None:
    """Call this once every family is in the table."""
    names = _SAME_NAMES.split() + [f"_contrib_{name}" for name in _CONTRIB_NAMES.split()] + _CAMEL_NAMES.split()
    names += [name for name in OPERATORS.entered if name.startswith("_image_")]
    aliases = {f"_npx_{_in_lower_case(name.removeprefix('_contrib_'))}": name for name in names}
    aliases |= {f"_npi_{name.lstrip('_')}": name for name in _INTERNAL_NAMES.split()}
    for alias, name in (aliases | _OTHER_NAMES).items():
        OPERATORS.entered.setdefault(alias, OPERATORS[name])
    for name in ("relu", "sigmoid"):  # Files keep these two under their own names.
        derive(OPERATORS[name], [f"_npx_{name}"], OPERATORS[name].__doc__ or "")


def _in_lower_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


@operator("_npx_reshape")
class CodedReshape(Operator):
    """Reshapes by a size or a code for each axis in turn, from the right if `reverse`.

    -1 infers a size, -2 keeps an axis, -3 drops one of size 1, -4 keeps all the rest, -5 merges two, and -6 splits one
    into the next two entries.
    """

    inputs = ("a",)
    newshape: tuple[int, ...] = attr(minimum=-6)
    reverse: bool = False
    order: Literal["C"] = "C"

    def lower(self, a: Value) -> Value:
        direction = -1 if self.reverse else 1
        sizes = _decode(list(self.newshape[::direction]), list(a.shape[::direction]))[::direction]
        expect(sum(isinstance(size, int) and size == -1 for size in sizes) < 2, "only one size can be inferred")
        return P.reshape(a, sizes)


def _decode(codes: list[int], axes: list[Dim]) -> list[Dim]:
    sizes: list[Dim] = []
    while codes:
        code = codes.pop(0)
        count = {-4: len(axes), -5: 2}.get(code, 1)
        taken, axes = axes[:count], axes[count:]
        expect(code >= -1 or len(taken) == count, f"code {code} finds no axis left")
        if code >= -1:
            sizes.append(code)
        elif code == -3:
            expect(
                taken[0] == 1, f"only an axis of size 1 can be dropped, not one of {taken[0]}; is an index too large?"
            )
        elif code == -6:
            pair, codes = codes[:2], codes[2:]
            expect(len(pair) == 2 and min(pair) >= -1 and max(pair) > 0, "-6 needs two sizes, of which one may be -1")
            halves = [taken[0] // max(pair) if size == -1 else size for size in pair]
            expect(math.prod(halves) == taken[0], f"an axis of size {taken[0]} cannot be split into {pair}")
            sizes += halves
        else:
            sizes += [math.prod(taken)] if code == -5 else taken
    return sizes


def _parse_key(given: str | Sequence[str]) -> tuple[str, ...]:
    words = [word.strip() for word in given.strip("()[] ,").split(",")] if isinstance(given, str) else given
    for word in words:
        if not re.fullmatch(r"None|\.\.\.|\*|-?\d+|(-?\d+)?(:(-?\d+)?){2}", word):
            raise ValueError(f"{word!r} is not an index")
    return tuple(words)


@operator("_npx_index")
class Index(ShapeConvention):
    """The first input, indexed as in NumPy. Each * in `key` stands for the next input. MXNet lacks this operator."""

    variadic = "num_args"
    num_args: int = attr(minimum=1)
    key: tuple[str, ...] = attr(parser=_parse_key)

    def input_dtypes(self, known: Dtypes) -> Dtypes:
        return known

    def lower(self, data: Value, *arrays: Value) -> Value:
        expect(self.key.count(ARRAY_INDEX) == len(arrays), "the key must have a * for each index array")
        expect(all(array.dtype != bool for array in arrays), "a mask can index only inside a hybridized block")
        words = self._one_word_per_axis(data.ndim)
        for axis in (axis for axis, word in enumerate(words) if word == "None"):
            data = P.expand_dims(data, axis)
        data = data[tuple(map(_span, words))]
        picked = [axis for axis, word in enumerate(words) if word != "None" and ":" not in word]
        kept = [axis for axis in range(data.ndim) if axis not in picked]
        gathered = [axis for axis in picked if words[axis] == ARRAY_INDEX]
        numbered = [axis for axis in picked if axis not in gathered]
        expect(all(data.shape[axis] == 1 for axis in numbered), "an index is out of bounds")
        data = P.transpose(data, (*gathered, *kept, *numbered))
        data = P.reshape(data, data.shape[: data.ndim - len(numbered)])
        if not arrays:
            return self.boxed(data)
        common = P.broadcast_shapes(*(array.shape for array in arrays))
        coordinates = P.stack([P.broadcast_to(P.cast(array, np.int64), common) for array in arrays], 0)
        positions, merged = flat_positions(self.name, coordinates, data.shape)
        result = P.take(P.reshape(data, merged), positions)
        # The new axes take the place of the indexed ones if those are neighbours, and otherwise stay in front.
        places = [place for place, word in enumerate(self.key) if word not in ("None", "...") and ":" not in word]
        start, rank = picked[0] if places[-1] - places[0] < len(places) else 0, len(common)
        order = (*range(rank, rank + start), *range(rank), *range(rank + start, result.ndim))
        return self.boxed(P.transpose(result, order))

    def _one_word_per_axis(self, rank: int) -> list[str]:
        words = [*self.key] if "..." in self.key else [*self.key, "..."]
        spare = rank - sum(word not in ("None", "...") for word in words)
        expect(spare >= 0 and words.count("...") == 1, "the key has too many indices, or several ellipses")
        gap = words.index("...")
        return [*words[:gap], *["::"] * spare, *words[gap + 1 :]]


def _span(word: str) -> slice:
    if ":" in word:
        return slice(*(int(bound) if bound else None for bound in word.split(":")))
    return slice(None) if word in ("None", ARRAY_INDEX) else slice(int(word), int(word) + 1 or None)


class ConstraintError(MXNetError, ValueError):
    """A checked condition does not hold."""


@operator("_npx_constraint_check")
class ConstraintCheck(ShapeConvention):
    """A scalar True if every element is true. Otherwise the call raises ValueError with the message `msg`."""

    fixed_dtype = BOOL
    inputs = ("x",)
    msg: str = "Constraint violated."

    def lower(self, x: Value) -> Value:
        return self.boxed(P.check(P.full((), True, np.bool_), P.cast(x, np.bool_), self.msg, ConstraintError))


@operator("masked_softmax", "_npx_masked_softmax")
class MaskedSoftmax(MixedTypes):
    """Softmax over the elements at which the mask, which broadcasts, is true. The others get 0.

    The largest element is always subtracted first, so `normalize` has no effect.
    """

    inputs = ("data", "mask")
    independent = ("mask",)
    axis: int = -1
    temperature: float | None = None
    normalize: bool = True
    logarithmic: ClassVar[bool] = False

    def lower(self, data: Value, mask: Value) -> Value:
        expect(is_float(data.dtype), "the data must be floats")
        chosen = P.broadcast_to(P.cast(mask, np.bool_), data.shape)
        logits = data if self.temperature in (None, 1) else data / self.temperature
        # A finite filler, so that a row with nothing chosen gives no NaN.
        logits = P.where(chosen, logits, float(finfo(data.dtype).min))
        if self.logarithmic:
            return P.where(chosen, P.log_softmax(logits, self.axis), -math.inf)
        return P.where(chosen, P.softmax(logits, self.axis), 0)


@operator("masked_log_softmax", "_npx_masked_log_softmax")
class MaskedLogSoftmax(MaskedSoftmax):
    """The logarithm of masked_softmax, computed without its underflow."""

    logarithmic = True


class AtIndices(MixedTypes):
    """Base of operators that change a[ind[0], ind[1], ...] by `val`, which broadcasts, in a copy of `a`."""

    inputs = ("a", "ind", "val")
    independent = ("ind",)

    def rows(self, a: Value, ind: Value, val: Value) -> tuple[Shape, Value, Value]:
        """The shape of `a` with its indexed axes merged, the positions in that, and a row of values for each."""
        expect(ind.ndim <= 2, "ind must have at most two axes")
        positions, merged = flat_positions(self.name, P.reshape(ind, (*ind.shape, 1, 1)[:2]), a.shape)
        return merged, positions, P.broadcast_to(val, (*positions.shape, *merged[1:]))


@operator("_npx_index_add")
class IndexAdd(AtIndices):
    """`a`, plus `val` at the coordinates in the columns of `ind`. Values at one place are summed."""

    def lower(self, a: Value, ind: Value, val: Value) -> Value:
        merged, positions, rows = self.rows(a, ind, val)
        column = P.reshape(positions, positions.shape + (1,) * (rows.ndim - 1))
        return a + P.reshape(P.scatter_add(rows, column, 0, merged[0]), a.shape)


@operator("_npx_index_update")
class IndexUpdate(AtIndices):
    """`a`, with `val` in place of what is at the coordinates in the columns of `ind`."""

    def lower(self, a: Value, ind: Value, val: Value) -> Value:
        merged, positions, rows = self.rows(a, ind, val)
        return P.reshape(overwrite(P.reshape(a, merged), positions, rows), a.shape)
