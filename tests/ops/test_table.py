"""Every row of the sample table, crossed with every property that an operator must have."""

import numpy as np
import pytest

import mxnet as mx
from mxnet._graph.typing_rules import output_types
from mxnet._ops import OPERATORS, lookup
from mxnet.base import as_dtype
from mxnet.ndarray.dispatch import functions as eager_functions
from ops.table import Bad, Row, Scenario, load

ENTRIES = load()
STEP = 1e-6


def each(kind, where=lambda entry: True):
    chosen = {name: entry for name, entry in ENTRIES.items() if isinstance(entry, kind) and where(entry)}
    return pytest.mark.parametrize("row", chosen.values(), ids=chosen)


def listed(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def to_arrays(inputs):
    return [mx.nd.array(x, dtype=x.dtype) for x in inputs]


def eager(row):
    return lambda *arrays: eager_functions[row.op](*arrays, **row.attrs)


def as_symbol(row):
    return mx.sym.Symbol._functions[row.op](*(mx.sym.var(f"x{i}") for i in range(len(row.inputs))), **row.attrs)


def by_name(values):
    return {f"x{i}": value for i, value in enumerate(values)}


def heads_for(outputs):
    random = np.random.default_rng(1)
    return [random.uniform(0.5, 1.5, output.shape).astype(output.dtype) for output in outputs]


def run(row, function, inputs, wrt=()):
    """The outputs, and the gradients at `wrt` of their weighted sum, as NumPy arrays."""
    mx.random.seed(7)
    arrays = to_arrays(inputs)
    for position in wrt:
        arrays[position].attach_grad()
    with (mx.autograd.record if wrt else mx.autograd.pause)(train_mode=row.training):
        outputs = listed(function(*arrays))
    if wrt:
        mx.autograd.backward(outputs, to_arrays(heads_for(outputs)), train_mode=row.training)
    return [output.asnumpy() for output in outputs], [arrays[position].grad.asnumpy() for position in wrt]


def assert_close(results, wanted, tolerance):
    assert len(results) == len(wanted)
    for result, answer in zip(results, wanted):
        assert result.shape == (np.shape(answer) or (1,))
        np.testing.assert_allclose(result, answer, rtol=tolerance, atol=tolerance / 10)


def test_every_operator_has_a_row():
    covered = {lookup(entry.op) for entry in ENTRIES.values() if not isinstance(entry, Bad)}
    defined = {kind for kind in OPERATORS.values() if kind.__module__.startswith("mxnet.")}
    assert sorted(kind.name for kind in defined - covered) == []


@each(Scenario)
def test_scenario_gives_its_answer(row):
    np.testing.assert_allclose(row.use(*to_arrays(row.inputs)).asnumpy(), row.expected, rtol=1e-6)


@each(Row)
def test_result_matches_the_formula(row):
    inputs = row.inputs_as(np.float32)
    outputs, _ = run(row, eager(row), inputs)
    if row.holds:
        row.holds(outputs, *inputs)
    if row.expected:
        assert_close(outputs, listed(row.expected(*row.inputs_as(np.float64))), row.tolerance)


@each(Row, lambda row: not lookup(row.op).data_dependent)
def test_inferred_types_match_the_result(row):
    inputs, symbol = row.inputs_as(np.float32), as_symbol(row)
    outputs, _ = run(row, eager(row), inputs)
    assert symbol.infer_shape(**by_name(x.shape for x in inputs))[1] == [output.shape for output in outputs]
    assert symbol.infer_type(**by_name(x.dtype for x in inputs))[1] == [output.dtype for output in outputs]


@each(Row, lambda row: row.inputs and not lookup(row.op).data_dependent)
def test_the_dtype_rule_agrees_with_lowering(row):
    op, shapes = as_symbol(row).handle.heads[0][0].op, tuple(x.shape for x in row.inputs)
    for dtype in map(as_dtype, ("float16", "bfloat16", "float64", "int32", "uint8", "bool")):
        dtypes = tuple(dtype if x.dtype == np.float64 else x.dtype for x in row.inputs)
        try:
            lowered = [result for _, result in output_types(op, shapes, dtypes)]
        except mx.MXNetError:
            continue
        assert list(op.output_dtypes(dtypes)) == lowered


@each(Row, lambda row: row.inputs and not lookup(row.op).data_dependent)
def test_what_follows_from_partly_known_shapes_is_true(row):
    symbol, shapes = as_symbol(row), [x.shape for x in row.inputs]
    whole = symbol.infer_shape(**by_name(shapes))[1]
    for axis in (0, -1):
        hidden = [0 if i == axis % len(shapes[0]) else size for i, size in enumerate(shapes[0])]
        for partial, shape in zip(symbol.infer_shape_partial(**by_name([hidden, *shapes[1:]]))[1], whole):
            assert partial == () or all(size in (0, real) for size, real in zip(partial, shape, strict=True))


@each(Row)
def test_cached_graph_of_the_saved_symbol_matches_eager(row):
    inputs, symbol = row.inputs_as(np.float32), mx.sym.load_json(as_symbol(row).tojson(remove_amp_cast=False))
    graph = mx.nd.CachedOp(symbol, [("inline_limit", 0)])
    order = [int(name[1:]) for name in symbol.list_inputs()]
    cached = run(row, lambda *arrays: graph(*(arrays[i] for i in order)), inputs, row.wrt)
    for results, wanted in zip(cached, run(row, eager(row), inputs, row.wrt)):
        assert [result.dtype for result in results] == [answer.dtype for answer in wanted]
        assert_close(results, wanted, row.tolerance)


@each(Row, lambda row: any(x.dtype == np.float64 for x in row.inputs))
def test_bfloat16_goes_wherever_float16_does(row):
    """The inputs are numbers that both types hold, so the results differ by their rounding alone."""
    half, brain = as_dtype("float16"), as_dtype("bfloat16")
    inputs = row.inputs_as(brain)
    try:
        wanted, _ = run(row, eager(row), [x.astype(half) if x.dtype == brain else x for x in inputs], row.wrt)
    except mx.MXNetError:
        return
    outputs, gradients = run(row, eager(row), inputs, row.wrt)
    assert [x.dtype for x in gradients] == [inputs[position].dtype for position in row.wrt]
    for output, answer in zip(outputs, wanted, strict=True):
        assert output.dtype == answer.dtype or (output.dtype, answer.dtype) == (brain, half)
        if row.expected:
            output, answer = output.astype(np.float64), answer.astype(np.float64)
            scale = np.abs(answer[np.isfinite(answer)]).max(initial=0.1)
            np.testing.assert_allclose(output, answer, rtol=0.02, atol=0.03 * scale)


@each(Row, lambda row: row.wrt and not row.gradient)
def test_gradient_matches_finite_differences(row):
    inputs, random = row.inputs_as(np.float64), np.random.default_rng(2)
    outputs, gradients = run(row, eager(row), inputs, row.wrt)
    heads = heads_for(outputs)

    def weighted_sum(position, shift):
        moved, _ = run(row, eager(row), [x + shift if i == position else x for i, x in enumerate(inputs)])
        return sum(np.sum(output * head) for output, head in zip(moved, heads))

    for position, gradient in zip(row.wrt, gradients):
        direction = random.standard_normal(gradient.shape)
        slope = (weighted_sum(position, STEP * direction) - weighted_sum(position, -STEP * direction)) / (2 * STEP)
        assert np.sum(gradient * direction) == pytest.approx(slope, rel=1e-4, abs=1e-6), f"input {position}"


@each(Row, lambda row: row.gradient)
def test_prescribed_gradient(row):
    inputs = row.inputs_as(np.float64)
    outputs, gradients = run(row, eager(row), inputs, row.wrt)
    assert_close(gradients, listed(row.gradient(heads_for(outputs)[0], *inputs)), row.tolerance)


@each(Bad)
def test_bad_input_fails_clearly(row):
    with pytest.raises(mx.MXNetError, match=row.message) as raised:
        eager(row)(*to_arrays(row.inputs))
    assert lookup(row.op).name in str(raised.value)
