"""What a hybridized block does when its graph refuses a call that its code, run on arrays, might accept."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Sequence
from typing import Any

from mxnet._deferred_compute.tracer import NeedsValues
from mxnet.base import MXNetError
from mxnet.context import Context
from mxnet.gluon._changes import first_call_lock
from mxnet.gluon.block.arguments import assemble
from mxnet.gluon.block.graphs import Graphs, Way
from mxnet.gluon.block.tracing import Trace
from mxnet.ndarray import NDArray


def run_untraced(block: Any, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any], reason: object) -> Any:
    """Run eagerly. Warn only if that works: otherwise its own error says more."""
    result = block._forward_eagerly(ctx, args, kwargs)
    if isinstance(reason, Exception):
        cause = f"{type(reason).__name__}: {reason}"
        warnings.warn(f"{type(block).__name__} runs eagerly, because it cannot be traced ({cause})", stacklevel=2)
    return result


def recover(block: Any, way: Way, arrays: Sequence[NDArray], ctx: Context, error: MXNetError) -> Any:
    """Like `Graphs.run`, by other means. If there are none, raises `error`, with the block that it came from."""
    if isinstance(error, NeedsValues):
        raise error
    failed = block._graphs.outcome(way, arrays)
    if block._has_code:
        # `a + b` broadcasts on arrays, but on symbols only if asked to.
        if not isinstance(failed, Trace) or not failed.fits(arrays):
            trial = Graphs(block._graphs.settings._replace(broadcasts=True))
            with first_call_lock, contextlib.suppress(MXNetError):
                trace = trial.trace(block, way, arrays)
                if trace is None or (isinstance(trace, Trace) and trace.fits(arrays)):
                    result = trial.run(block, way, arrays, ctx)
                    block._graphs = trial
                    return result
        # In a graph, the branches of a condition, and a loop's states from step to step, must agree in shape.
        if isinstance(failed, Trace) and failed.has_subgraphs:
            with contextlib.suppress(MXNetError):
                args, kwargs = assemble(way.call, iter(arrays))
                return run_untraced(block, ctx, args, kwargs, error)
    raise _located(block, error) from error.__cause__


def _located(block: Any, error: MXNetError) -> MXNetError:
    """Add to an error, which names a node, the path of the innermost block whose prefix starts that name."""
    message = str(error)
    named = [(path, part) for path, part in block._walk() if part.prefix and part.prefix in message]
    path, part = max(named, key=lambda found: len(found[1].prefix), default=("", block))
    place = f"{block.name or type(block).__name__}.{path}".rstrip(".")
    error.args = (f"{message}\n  in block {place} ({type(part).__name__})",)
    return error
