"""Operators that hold graphs, or the user's own code."""

import mxnet as mx
from mxnet import sym
from ops.table import Scenario


class Tripling(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0] * 3)


@mx.operator.register("table_tripling")
class TriplingProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return Tripling()


def in_graph(op, graph, given, expected):
    def use(array):
        assert op in {node.op.name for node in graph.handle.nodes if node.op}
        return sym.load_json(graph.tojson()).eval(x=array)[0]

    return Scenario(op, [given], use, expected)


x = sym.var("x")
running_sums = sym.contrib.foreach(lambda row, total: (total + row, total + row), x, sym.zeros(1))[0]
doublings = sym.contrib.while_loop(lambda n: n < 10, lambda n: (n, [n * 2]), [x], max_iterations=4)[0]
magnitude = sym.contrib.cond(x < 0, lambda: -x, lambda: x + 0)

ROWS = [
    in_graph("_foreach", running_sums, [[1], [2], [4]], [[1], [3], [7]]),
    in_graph("_while_loop", doublings, [3], [[3], [6], [0], [0]]),
    in_graph("_cond", magnitude, [-2], [2]),
    in_graph("_cond", magnitude, [5], [5]),
    in_graph("_CachedOp", sym._internal._CachedOp(x, subgraph=(x * x + 1).tojson()), [2, 3], [5, 10]),
    in_graph("Custom", sym.Custom(x, op_type="table_tripling"), [2, 3], [6, 9]),
]
