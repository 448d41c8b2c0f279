"""Writing a traced block as a symbol file and a file of weights."""

from __future__ import annotations

from mxnet import ndarray as nd
from mxnet._formats import checkpoints, files, npz
from mxnet.gluon.block.tracing import Trace
from mxnet.symbol import Symbol


def in_memory(trace: Trace) -> tuple[Symbol, dict[str, nd.NDArray]]:
    """The graph, and the weights as its file names them."""
    auxiliary = set(trace.output.list_auxiliary_states())
    return trace.output, {
        f"{'aux' if name in auxiliary else 'arg'}:{name}": parameter._reduce()
        for name, parameter in trace.parameters.items()
    }


def export(trace: Trace, path: files.PathLike, epoch: int, remove_amp_cast: bool, as_npz: bool) -> tuple[str, str]:
    """Replace both files, or, if either cannot be written, neither. Returns their names."""
    prefix = files.path_name(path)
    graph_file, weights_file = f"{prefix}-symbol.json", f"{prefix}-{epoch:04d}.params"
    graph = trace.output.tojson(remove_amp_cast=remove_amp_cast)
    weights = in_memory(trace)[1]
    with files.together(prefix):
        checkpoints.save_graph(prefix, graph, weights_file)
        if as_npz:
            npz.save(weights_file, {key: array.asnumpy() for key, array in weights.items()})
        else:
            nd.save(weights_file, weights)
    return graph_file, weights_file
