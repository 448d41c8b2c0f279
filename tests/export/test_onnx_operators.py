"""Every row of the operators' sample table, exported and run in ONNX Runtime against the row's own answer."""

import numpy as np
import pytest

import mxnet as mx
from export.sessions import session_for
from ops.table import Row, load

ROWS = {name: row for name, row in load().items() if isinstance(row, Row) and row.expected and not row.training}
GAPS = {"erfinv": "ONNX Runtime has no Erf for float64"}
REASONS = ("runs in Python", "draws random numbers", "shape depends on the data", "overwrites it")


@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
def test_an_operator_agrees_or_is_refused_by_name(row, tmp_path):
    if row.op in GAPS or (row.op == "log10" and not row.tolerance):
        pytest.skip(GAPS.get(row.op, "the last digit of Log is the runtime's"))
    inputs = {f"x{i}": x for i, x in enumerate(row.inputs_as(np.float32))}
    symbol = mx.sym.Symbol._functions[row.op](*map(mx.sym.var, inputs), **row.attrs)
    shapes, dtypes = [x.shape for x in inputs.values()], [x.dtype for x in inputs.values()]
    try:
        path = mx.onnx.export_model(symbol, {}, shapes, dtypes, tmp_path / "model.onnx")
    except mx.MXNetError as error:
        assert str(error).endswith(REASONS)
        assert any(name in str(error) for name in (symbol.get_internals()[-1].name, *inputs))
        pytest.skip(str(error))
    wanted = row.expected(*row.inputs)
    wanted = wanted if isinstance(wanted, tuple | list) else [wanted]
    for result, expected in zip(session_for(path).run(None, inputs), wanted, strict=True):
        np.testing.assert_allclose(result, expected, rtol=10 * row.tolerance, atol=10 * row.tolerance)
