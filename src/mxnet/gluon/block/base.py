"""The tree of blocks: children, parameters, hooks and saved weights."""

from __future__ import annotations

import inspect
import json
import re
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

from mxnet import _release as release
from mxnet import ndarray as nd
from mxnet._deferred_compute.watched import Watched, WatchedDict, WatchedOrderedDict, tell_readers
from mxnet._formats import files
from mxnet._support.nesting import flatten
from mxnet._support.overrides import overrides
from mxnet._support.types import DTypeLike
from mxnet.base import MXNetError
from mxnet.device import takes_device
from mxnet.gluon.block import summary
from mxnet.gluon.block.naming import _BlockScope
from mxnet.gluon.parameter import Parameter, ParameterDict
from mxnet.gluon.parameter.dictionary import ParametersByPath, assign, read_named_arrays
from mxnet.gluon.parameter.parameter import DEFAULT_INIT, Contexts, Init
from mxnet.gluon.utils import HookHandle, _indent
from mxnet.ndarray.cached_op import Monitor


class _SetByConstructor:
    """Stands for an attribute until `Block.__init__` has run."""

    def __get__(self, block: object, owner: type) -> Any:
        if block is None:
            return self
        raise _unconstructed(block)


def _unconstructed(block: object) -> AttributeError:
    return AttributeError(f"{type(block).__name__}.__init__ must call super().__init__() before anything else")


class Block(Watched):
    """A layer or network. A subclass defines `forward`; blocks and parameters assigned to it become its parts.

    `prefix` starts the names of its parameters. `params` are another block's parameters, to be shared.
    """

    _active = False
    _unwatched = Watched._unwatched | {"_forward_hooks", "_forward_pre_hooks", "_scope"}
    _forward_only = False
    """Whether this is a hybrid block in the style of MXNet 2.0, which defines `forward` and no `hybrid_forward`."""
    _run_forward: Callable[..., object]
    vars().update(dict.fromkeys(("_children", "_reg_params", "_params", "_scope"), _SetByConstructor()))

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        self._empty_prefix = prefix == ""
        self._prefix, self._params = _BlockScope.create(prefix, params, self._alias())
        self._name = self._prefix.removesuffix("_")
        self._scope = _BlockScope(self)
        self._children: dict[str, Block] = WatchedOrderedDict()
        self._reg_params: dict[str, Parameter] = WatchedDict()
        self._params._by_path = self._reg_params
        self._forward_hooks: dict[Hashable, Callable[..., object]] = {}
        self._forward_pre_hooks: dict[Hashable, Callable[..., object]] = {}

    def _alias(self) -> str:
        """The word from which a default prefix is made."""
        return type(self).__name__.lower()

    def __repr__(self) -> str:
        lines = [f"  ({key}): {_indent(repr(child), 2)}" for key, child in self._children.items()]
        return "\n".join([f"{type(self).__name__}(", *(lines or [""]), ")"])

    def __setattr__(self, name: str, value: object) -> None:
        old = vars(self).get(name)
        for kind in (Block, Parameter):
            if isinstance(old, kind) and not isinstance(value, kind):
                raise TypeError(f"{name} holds a {kind.__name__}, so it cannot be set to a {type(value).__name__}")
        if isinstance(value, Block):
            self.register_child(value, name)
        elif isinstance(value, Parameter):
            self._reg_params[name] = value
            if old is not None and all(old is not kept for kept in self._reg_params.values()):
                self._params._swap(old, value)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        for parts in self._children, self._reg_params:
            if name in parts:
                del parts[name]

    @property
    def prefix(self) -> str:
        return self._prefix

    @property
    def name(self) -> str:
        """The prefix without its last underscore."""
        return self._name

    @property
    def params(self) -> ParameterDict:
        """This block's own parameters. `collect_params` includes its children's."""
        return self._params

    def name_scope(self) -> _BlockScope:
        """Use in a `with` statement around making children, whose names then start with this block's prefix."""
        return self._scope

    def register_child(self, block: Block, name: str | None = None) -> None:
        """Make `block` a part of this one, under `name` or else its position. Assigning to an attribute does this."""
        self._children[str(len(self._children)) if name is None else name] = block
        tell_readers(self, "_children")  # A copied block has an ordinary dict, which may be too long to compare.

    def _walk(self, path: str = "") -> Iterator[tuple[str, Block]]:
        """This block and all within it, parents first, each with an attribute path that is empty or ends in a dot."""
        pending = [(path, self)]
        while pending:
            path, block = pending.pop()
            yield path, block
            pending.extend((f"{path}{key}.", child) for key, child in reversed(block._children.items()))

    def apply(self, fn: Callable[[Block], object]) -> Block:
        """Call `fn` on every block within this one, children first, and then on this one, which is returned."""
        for child in self._children.values():
            child.apply(fn)
        fn(self)
        return self

    def collect_params(self, select: str | None = None) -> ParameterDict:
        """The parameters of this block and all within it, or those whose names match the expression `select`.

        In a network that is written for MXNet 2.0, the names are attribute paths.
        """
        self._warn_of_loose_blocks()
        found = ParametersByPath() if release.NAMES_ARE_PATHS else ParameterDict(self._params.prefix)
        if self._names_by_path():
            found.update({key: value for key, value in self._all_paths().items() if re.match(select or "", key)})
            return found
        found.update({name: value for name, value in self.params.items() if not select or re.match(select, name)})
        for child in self._children.values():
            found.update(child.collect_params(select))
        found._by_path = self._collect_params_with_prefix()
        return found

    def _names_by_path(self) -> bool:
        """Whether any part has only `forward` to be traced, or a parameter that was made without a ParameterDict."""
        if release.NAMES_ARE_PATHS:
            return True
        parts = [part for _, part in self._walk()]
        plain = (part for part in parts if not hasattr(part, "hybrid_forward"))
        return any(part._forward_only for part in parts) or any(
            not (value._is_named or value.name in part.params) for part in plain for value in part._reg_params.values()
        )

    def _all_paths(self) -> dict[str, Parameter]:
        """The parameters by attribute path. One that no attribute holds goes by its name."""
        found = self._collect_params_with_prefix()
        held = set(found.values())
        return found | {
            key: value for _, part in self._walk() for key, value in part.params.items() if value not in held
        }

    def share_parameters(self, shared: ParameterDict | Mapping[str, Parameter] | None) -> Block:
        """Use another block's `params` or `collect_params()`, or a dict by attribute path. Returns this block."""
        unused = shared._keyed_by_path() if isinstance(shared, ParameterDict) else dict(shared or {})
        for path, part in self._walk():
            for attribute, own in list(part._reg_params.items()):
                if other := unused.pop(path + attribute, None):
                    setattr(part, attribute, other)
                    if part.params._params.pop(own.name, None):
                        part.params.update({other.name: other})
        if unused:
            warnings.warn(f"{type(self).__name__} has no place for {', '.join(sorted(unused))}", stacklevel=2)
        return self

    def zero_grad(self) -> None:
        """Clear the gradient of every parameter."""
        self.collect_params().zero_grad()

    def setattr(self, name: str, value: object) -> None:
        """Set an attribute, such as `grad_req` or `lr_mult`, on every parameter."""
        self.collect_params().setattr(name, value)

    @takes_device
    def reset_ctx(self, ctx: Contexts) -> None:
        """Move every parameter to other contexts."""
        self.collect_params().reset_ctx(ctx)

    reset_device = reset_ctx

    def _warn_of_loose_blocks(self) -> None:
        children = set(map(id, self._children.values()))
        for name, value in vars(self).items():
            held = flatten(value)[0] if isinstance(value, list | tuple | dict) and name != "_readers" else ()
            if any(isinstance(part, Block) and id(part) not in children for part in held):
                warnings.warn(
                    f"{type(self).__name__}.{name} holds blocks that are not children, so their parameters are left "
                    "out; put them in a Sequential, or call register_child",
                    stacklevel=3,
                )

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """The parameters by attribute path, such as `features.0.weight`. Some layers override this to rename theirs."""
        start = prefix and prefix + "."
        found = {start + key: parameter for key, parameter in self._reg_params.items()}
        for key, child in self._children.items():
            found |= child._collect_params_with_prefix(start + key)
        return found

    @takes_device
    def initialize(
        self, init: Init = DEFAULT_INIT, ctx: Contexts = None, verbose: bool = False, force_reinit: bool = False
    ) -> None:
        """Initialize every parameter on `ctx`, with `init` unless it has an initializer of its own."""
        self.collect_params().initialize(init, ctx, verbose, force_reinit)

    def cast(self, dtype: DTypeLike) -> None:
        """Convert every parameter to `dtype`."""
        for child in self._children.values():
            child.cast(dtype)
        for parameter in dict.fromkeys((*self.params.values(), *self._reg_params.values())):
            parameter.cast(dtype)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Hybridize the hybrid blocks within this one."""
        for child in self._children.values():
            child.hybridize(active, **kwargs)

    def save_parameters(self, filename: files.PathLike, deduplicate: bool = False) -> None:
        """Write the parameters, keyed by attribute path. With `deduplicate`, a shared one is written once."""
        parameters = self._collect_params_with_prefix()
        if deduplicate:
            key_of = {parameter: key for key, parameter in parameters.items()}
            parameters = {key: parameter for parameter, key in key_of.items()}
        nd.save(filename, {key: parameter._reduce() for key, parameter in parameters.items()})

    @takes_device
    def load_parameters(
        self,
        filename: files.PathLike,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Read what `save_parameters` wrote, or a file keyed by parameter names, with or without this block's prefix.

        With `cast_dtype`, dtypes may differ, and `dtype_source` says which wins: "current" or "saved".
        """
        saved = self._in_own_layout(read_named_arrays(filename))
        parameters = self._collect_params_with_prefix()
        if not any("." in key for key in saved) or not any(key in parameters for key in saved):
            named = dict(self.collect_params().items())
            short = {name.removeprefix(self.prefix): parameter for name, parameter in named.items()}
            parameters = max(short, parameters, named, key=lambda keyed: len(keyed.keys() & saved.keys()))
        assign(parameters, saved, filename, ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)

    @takes_device
    def load_dict(
        self,
        param_dict: Mapping[str, nd.NDArray],
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """As `load_parameters`, from arrays keyed by attribute path."""
        saved = self._in_own_layout(param_dict)
        assign(self._all_paths(), saved, None, ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)

    def _in_own_layout(self, arrays: Mapping[str, nd.NDArray]) -> dict[str, nd.NDArray]:
        saved = {re.sub("^(arg|aux):", "", key): array for key, array in arrays.items()}
        for path, part in self._walk():
            part._rearrange_saved(path, saved)
        return saved

    def _rearrange_saved(self, path: str, saved: dict[str, nd.NDArray]) -> None:
        """A layer whose parameters MXNet 2.0 saved in another form converts them here, in place."""

    def save_params(self, filename: files.PathLike) -> None:
        """The older way to save: keyed by name, so only a network whose parts have the same names can load it."""
        warnings.warn("save_params is deprecated: use save_parameters, or export", stacklevel=2)
        self.collect_params().save(filename, strip_prefix=self.prefix)

    def load_params(
        self, filename: files.PathLike, ctx: Contexts = None, allow_missing: bool = False, ignore_extra: bool = False
    ) -> None:
        """The older name of `load_parameters`."""
        warnings.warn("load_params is deprecated: use load_parameters", stacklevel=2)
        self.load_parameters(filename, ctx, allow_missing, ignore_extra)

    def save(self, prefix: str) -> None:
        """Write the weights to `prefix-model.params`, and which blocks are hybridized to `prefix-model.json`."""
        with files.together(prefix):
            self.save_parameters(f"{prefix}-model.params")
            files.write_text(
                f"{prefix}-model.json", json.dumps({"hybridized": [block._active for _, block in self._walk()]})
            )

    def load(self, prefix: str) -> None:
        """Restore what `save` wrote, into a network built by the same code. Its parts' names may differ."""
        settings_file, weights_file = f"{prefix}-model.json", f"{prefix}-model.params"
        try:
            hybridized = list(json.loads(files.read_text(settings_file)).get("hybridized", ()))
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise MXNetError(f"{settings_file} was not written by Block.save: {error}") from None
        saved, parameters = read_named_arrays(weights_file), self._collect_params_with_prefix()
        if [key.rpartition(".")[2] for key in saved] == [key.rpartition(".")[2] for key in parameters]:
            saved = dict(zip(parameters, saved.values()))
        assign(parameters, saved, weights_file)
        for (_, block), active in zip(self._walk(), hybridized):
            if active and not block._active:
                block.hybridize()

    def register_forward_pre_hook(self, hook: Callable[[Block, tuple[Any, ...]], object]) -> HookHandle:
        """Call `hook(block, inputs)` before each `forward`."""
        return _attached(self._forward_pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[[Block, tuple[Any, ...], Any], object]) -> HookHandle:
        """Call `hook(block, inputs, output)` after each `forward`."""
        return _attached(self._forward_hooks, hook)

    def register_op_hook(self, callback: Monitor, monitor_all: bool = False) -> None:
        """In hybridized calls, pass each operator's outputs to `callback(name, operator_name, array)`.

        The names are bytes. With `monitor_all`, its inputs are passed too.
        """
        for child in self._children.values():
            child.register_op_hook(callback, monitor_all)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if release.CHILDREN_ARE_REFERENCES and not (args or kwargs) and self._needs_arguments():
            return self
        forward = self._run_forward if self._forward_only else self.forward
        try:
            hooks = self._forward_hooks or self._forward_pre_hooks
        except AttributeError:  # A stand-in would slow every call down.
            raise _unconstructed(self) from None
        if not hooks:
            return forward(*args, **kwargs)
        for hook in list(self._forward_pre_hooks.values()):
            hook(self, args)
        result = forward(*args, **kwargs)
        for hook in list(self._forward_hooks.values()):
            hook(self, args, result)
        return result

    def _needs_arguments(self) -> bool:
        if not overrides(self, "forward"):
            return True
        try:
            inspect.signature(self.forward).bind()
        except TypeError:
            return True
        return False

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the block's result. Call the block itself rather than this, so that hooks run."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def summary(self, *inputs: object) -> None:
        """Run the network, which must not be hybridized, and print each layer's output shape and parameter count."""
        print(summary.describe(self, inputs))


def _attached(hooks: dict[Hashable, Callable[..., object]], hook: Callable[..., object]) -> HookHandle:
    handle = HookHandle()
    handle.attach(hooks, hook)
    return handle
