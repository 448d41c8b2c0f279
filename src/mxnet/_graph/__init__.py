"""Source graphs: what a Symbol holds, what can be inferred about it, and how it reaches the engine."""

# These enter the operators that hold graphs in the operator table.
from mxnet._graph import control_flow, subgraph  # noqa: F401
