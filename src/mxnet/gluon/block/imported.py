"""A block made from a finished graph."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from mxnet import symbol as sym
from mxnet._deferred_compute.tracer import Tracer
from mxnet._formats import checkpoints
from mxnet._formats.files import PathLike
from mxnet._graph.mixed_precision import add_casts, remove_casts
from mxnet._ops.precision import automatic
from mxnet._support.types import DTypeLike
from mxnet._tape.nodes import modes
from mxnet.base import MXNetError, as_dtype, flag_of
from mxnet.context import Context
from mxnet.device import takes_device
from mxnet.gluon.block.arguments import Format, Signature, Structure, _flatten, as_kind, tensors_in
from mxnet.gluon.block.hybrid import Args, HybridBlock, Keywords
from mxnet.gluon.block.tracing import Trace
from mxnet.gluon.parameter import DeferredInitializationError, ParameterDict
from mxnet.gluon.parameter.dictionary import read_named_arrays
from mxnet.gluon.parameter.parameter import Contexts
from mxnet.gluon.utils import _brief_print_list
from mxnet.symbol import Symbol
from regluon.dtypes import is_half


class SymbolBlock(HybridBlock):
    """Computes the symbols `outputs` from the variables `inputs`, always as a cached graph.

    Every other variable becomes a parameter, shared with the one of that name in `params` if there is one.
    """

    _has_code = False
    _is_converted = False
    """Whether its precision has been chosen already, so that `amp.init` is to leave it alone."""
    _in_format: Format = 0
    _out_format: Format = 0

    def __init__(
        self, outputs: Symbol | Sequence[Symbol], inputs: Symbol | Sequence[Symbol], params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix="", params=ParameterDict())
        self._prefix, self._params = "", ParameterDict("", shared=params)
        inputs = [inputs._from([head]) for head in inputs._graph.heads] if isinstance(inputs, Symbol) else inputs
        if isinstance(outputs, (list, tuple)) and len(outputs) == 1:
            outputs = outputs[0]
        given, self._in_format = _flatten(inputs, "input")
        results, self._out_format = _flatten(outputs, "output")
        self._inputs = [variable for symbol in tensors_in(given) for variable in symbol]
        self._output = sym.Group(tensors_in(results))
        for variable in self._inputs:
            if len(variable.get_internals()) != 1 or variable.list_inputs() != [variable.name]:
                raise AssertionError(f"the inputs of a SymbolBlock must be variables, and {variable.name} is not")
        self._declare_parameters(params)
        common = os.path.commonprefix(list(self.params))
        self._reg_params.update({name.removeprefix(common): parameter for name, parameter in self.params.items()})

    def _declare_parameters(self, shared: ParameterDict | None) -> None:
        inputs = {variable.name for variable in self._inputs}
        attributes, auxiliary = self._output.attr_dict(), self._output.list_auxiliary_states()
        arguments = self._output.list_arguments()
        argument_types, _, auxiliary_types = self._output.infer_type_partial()
        for name, dtype in [*zip(arguments, argument_types), *zip(auxiliary, auxiliary_types)]:
            if attributes.get(name, {}).get("__storage_type__", "0") not in ("0", "-1"):
                raise AssertionError(f"a SymbolBlock cannot hold the sparse variable {name!r}")
            if name in inputs:
                continue
            if shared is not None and name in shared:
                self.params.get(name)
            else:
                grad_req = "null" if name in auxiliary else "write"
                self.params.get(name, grad_req=grad_req, dtype=dtype or np.float32, allow_deferred_init=True)

    @staticmethod
    @takes_device
    def imports(
        symbol_file: PathLike,
        input_names: str | Sequence[str],
        param_file: PathLike | None = None,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> SymbolBlock:
        """Load what `export` or `save_checkpoint` wrote. The parameters keep the dtypes that they were saved with."""
        names = [input_names] if isinstance(input_names, str) else input_names
        graph_file = symbol_file if param_file is None else checkpoints.graph_for(symbol_file, param_file)
        block = SymbolBlock(sym.load(graph_file), [sym.var(name) for name in names])
        if param_file is not None:
            saved = read_named_arrays(param_file)
            stored = {re.sub("^(arg|aux):", "", key) for key in saved}
            unsaved = [name for name in block.params if name not in stored]
            if 0 < len(unsaved) < len(block.params) and not allow_missing:
                raise AssertionError(
                    f"{_brief_print_list(unsaved)} missing in file '{param_file!s}', and not among input_names, "
                    f"{list(names)}; list each of the graph's inputs there, or pass allow_missing=True"
                )
            block.params.load_dict(saved, ctx, allow_missing, ignore_extra, "", param_file, True, "saved")
        return block

    def __repr__(self) -> str:
        return f"{type(self).__name__}(\n{self._output} : {len(self._inputs)} -> {len(self._output)}\n)"

    def _check_count(self, count: int) -> None:
        if count != len(self._inputs):
            names = ", ".join(variable.name for variable in self._inputs)
            raise ValueError(f"this SymbolBlock takes {len(self._inputs)} inputs ({names}), but got {count}")

    def _graph(self, replacements: dict[str, Symbol]) -> Symbol:
        """The graph with some variables replaced, among them those whose parameters have since been cast."""
        attributes = self._output.attr_dict()
        for name, parameter in self.params.items():
            flag = attributes.get(name, {}).get("__dtype__")
            if flag is not None and int(flag) != flag_of(as_dtype(parameter.dtype)):
                replacements[name] = parameter.var()
        used = {name: replacements[name] for name in self._output.list_inputs() if name in replacements}
        output = self._output
        if automatic.policy and not self._is_converted:
            output = type(output)(add_casts(remove_casts(output._graph), automatic.policy))
        return output(**used) if used else output

    def _trace(self, signature: Signature, tracer: Tracer) -> Trace:
        self._check_count(len(signature.numpy))
        tracer.reads.note_read(self, "_out_format")
        return self._whole_trace()

    def _whole_trace(self) -> Trace:
        return Trace(self._inputs, self._graph({}), Structure.from_format(self._out_format), dict(self.params.items()))

    def _exported_trace(self) -> Trace:
        return super()._exported_trace() or self._whole_trace()

    def _forward_symbols(self, args: Args, kwargs: Keywords) -> object:
        given = [symbol._from([head]) for symbol in args for head in symbol._graph.heads]
        self._check_count(len(given))
        result = self._graph({variable.name: symbol for variable, symbol in zip(self._inputs, given)})
        if tracer := modes.tracer:
            result = tracer.in_current_scope(result, self._output._graph.nodes)
            tracer.parameters |= {
                node: self.params[node.name] for node in self._output._graph.variables if node.name in self.params
            }
        outputs = (as_kind(result._from([head]), given[0]._is_numpy) for head in result._graph.heads)
        return Structure.from_format(self._out_format).fill(outputs)

    def _forward_eagerly(self, ctx: Context, args: Args, kwargs: Keywords) -> object:
        """There is no Python code to run, so use the graph here too."""
        return self._forward_cached(ctx, args, kwargs)

    def _forward_untraced(self, reason: str, ctx: Context, args: Args, kwargs: Keywords) -> NoReturn:
        self._check_count(len(args))
        if reason:
            raise MXNetError(f"cannot run this SymbolBlock: {reason}")
        waiting = [name for name, parameter in self.params.items() if parameter._deferred_init]
        raise DeferredInitializationError(f"the graph does not tell the shapes of all of {', '.join(waiting)}")

    def cast(self, dtype: DTypeLike) -> None:
        """Convert the parameters to `dtype`. Batch normalization needs more than half precision, and keeps float32."""
        kept = set()
        if is_half(as_dtype(dtype)):
            layers = (node for node in self._output._graph.nodes if node.op and "moving_var" in node.op.auxiliary)
            kept = {source.name for layer in layers for source, _ in layer.inputs[1:]}
        self._clear_cached_op()
        for name, parameter in self.params.items():
            parameter.cast(np.float32 if name in kept else dtype)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the outputs. Inputs go by position, however nested, or by their variables' names."""
        if kwargs:
            names = [variable.name for variable in self._inputs[len(tensors_in(args)) :]]
            if set(names) != set(kwargs):
                raise ValueError(f"this SymbolBlock expected the inputs {names} by name, but got {list(kwargs)}")
            args = (*args, *(kwargs[name] for name in names))
        return super().forward(*tensors_in(args))
