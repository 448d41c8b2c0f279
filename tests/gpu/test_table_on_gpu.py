"""The operator table, compiled by XLA, against its formulas and against the CPU."""

import numpy as np

import mxnet as mx
from ops.table import Row
from ops.test_table import as_symbol, assert_close, each, eager, listed, run

LEFT_TO_THE_HOST = {
    "_npx_nonzero": {"nonzero"},
    "_npi_unique": {"unique"},
    "_image_random_crop": {"random box"},
    "_image_random_resized_crop": {"random box"},
    "_contrib_calibrate_entropy": {"_contrib_calibrate_entropy"},
}
"""All the host steps of built-in operators. Each finds a size from data or from a draw, or calibrates."""
OPEN_SIGNS = {"_npi_svd", "_npi_eig"}
"""cuSOLVER may choose other signs for their vectors than LAPACK."""


@each(Row)
def test_a_cached_graph_on_the_gpu_agrees_with_the_cpu(row, host_steps):
    inputs, symbol = row.inputs_as(np.float32), as_symbol(row)
    graph = mx.nd.CachedOp(symbol, [("inline_limit", 0)])
    order = [int(name[1:]) for name in symbol.list_inputs()]

    def seeded(function):
        def call(*arrays):
            mx.random.seed(7, mx.current_context())  # The same draws on either device.
            return function(*arrays)

        return call

    wanted = run(row, seeded(eager(row)), inputs, row.wrt)
    with mx.gpu():
        found = run(row, seeded(lambda *arrays: graph(*(arrays[i] for i in order))), inputs, row.wrt)
    assert host_steps <= LEFT_TO_THE_HOST.get(row.op, set()) or not all(x.size for x in inputs)
    if row.op in OPEN_SIGNS:
        return row.holds(found[0], *inputs)
    for results, answers in zip(found, wanted):
        assert [result.dtype for result in results] == [answer.dtype for answer in answers]
        assert_close(results, answers, row.tolerance)
    if row.expected:
        assert_close(found[0], listed(row.expected(*row.inputs_as(np.float64))), row.tolerance)
