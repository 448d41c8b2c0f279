"""Re-exports `mxnet._graph.callable` for the modules that still import it from here."""

from mxnet._graph.callable import CallableGraph as Program
from mxnet._graph.callable import inline_subgraphs, weights_of

__all__ = ["Program", "inline_subgraphs", "weights_of"]
