"""What a program's names stand for, as far as its imports, assignments and classes tell without running it."""

from __future__ import annotations

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Route = tuple[str, ...]
"""The way from a package to an object, such as ("mxnet", "mod", "Module", INSTANCE)."""
INSTANCE = "()"
Access = Literal["imports", "reads", "writes", "overrides"]

_BACK_END = ("mxnet", "ndarray")
_MOST_ALIASES = 20
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_SCOPES = (*_FUNCTIONS, ast.ClassDef)
_CAUGHT = {"ImportError", "ModuleNotFoundError", "AttributeError", "MXNetError"}
_ANY_ERROR = ast.Name("Exception")
_MOST_TRIAL_STATEMENTS = 3
"""A longer `try` that catches everything is there to report failures, and not to see whether something works."""


@dataclass(frozen=True)
class Reference:
    """One use of `owner.name`."""

    path: Path
    line: int
    owners: tuple[Route, ...]
    """What the owner may be. Empty if the source does not tell."""
    name: str
    access: Access
    call: ast.Call | None = None
    is_optional: bool = False
    """Whether the program copes with its absence."""
    lineage: tuple[Scope, ...] = ()
    """For a use of `self`, the program's class and its ancestors."""


@dataclass(eq=False)
class Scope:
    """A module, class or function."""

    path: Path
    node: ast.AST
    parent: Scope | None
    bindings: dict[str, list[Route | ast.expr | Scope | None]] = field(default_factory=lambda: defaultdict(list))
    """All that is ever bound to a name: an import, a value, an instance of a class of the program's, or anything."""
    stars: list[Route] = field(default_factory=list)
    nodes: list[ast.AST] = field(default_factory=list)
    written: set[str] = field(default_factory=set)
    """For a class, the attributes that it defines, or that its methods assign."""
    read: set[str] = field(default_factory=set)

    def outward(self) -> Iterator[Scope]:
        """The scopes in which a name is sought. Methods do not see their class's names."""
        scope: Scope | None = self
        while scope:
            if scope is self or not isinstance(scope.node, ast.ClassDef):
                yield scope
            scope = scope.parent

    def home_of(self, name: str) -> Scope | None:
        return next((scope for scope in self.outward() if name in scope.bindings), None)

    def class_of(self, value: ast.expr) -> Scope | None:
        """The class, if the value is a method's `self` or `super()`."""
        match value:
            case ast.Call(ast.Name("super")):
                methods = (scope.parent for scope in self.outward() if scope.parent)
                return next((scope for scope in methods if isinstance(scope.node, ast.ClassDef)), None)
            case ast.Name(name) if home := self.home_of(name):
                return next((bound for bound in home.bindings[name] if isinstance(bound, Scope)), None)
        return None

    def routes(self, value: ast.expr, aliases: int = 0) -> tuple[Route, ...]:
        """What a value may be, or nothing unless every possibility is known."""
        steps: list[str] = []
        while isinstance(value, ast.Attribute | ast.Call):
            steps.insert(0, value.attr if isinstance(value, ast.Attribute) else INSTANCE)
            value = value.value if isinstance(value, ast.Attribute) else value.func
        if not isinstance(value, ast.Name) or aliases > _MOST_ALIASES:
            return ()
        if not (home := self.home_of(value.id)):
            return tuple((*star, value.id, *steps) for scope in self.outward() for star in scope.stars)
        found: list[Route] = []
        for bound in home.bindings[value.id]:
            if isinstance(bound, tuple):
                found.append(bound)
            elif isinstance(bound, ast.expr) and (routes := home.routes(bound, aliases + 1)):
                found += routes
            else:
                return ()
        return tuple((*route, *steps) for route in dict.fromkeys(found))


class Project:
    """A project's modules, read together because classes inherit across files."""

    def __init__(self, trees: Mapping[Path, ast.Module]) -> None:
        self.scopes: list[Scope] = []
        self.classes: dict[str, list[Scope]] = defaultdict(list)
        self.users: set[Path] = set()
        """The files that import mxnet."""
        self.defined: set[str] = set()
        """The attributes that any class of the program's defines."""
        self.modules = {"", "mxnet", *(Path(part).stem for path in trees for part in path.parts)}
        """The starts of routes that may lead to an object of MXNet's: its own modules, relative or not, and mxnet."""
        self.patched: set[str] = set()
        """The attributes that it assigns to other objects, which may be modules."""
        for path, tree in trees.items():
            self.scopes.append(Scope(path, tree, None))
        for scope in self.scopes:  # Reading a scope adds those inside it, after every module.
            self._read(scope)
        for scope in self.scopes:
            self._note_attributes(scope)

    def references(self) -> Iterator[Reference]:
        optional = {node for scope in self.scopes for node in _guarded(scope)}
        for scope in self.scopes:
            calls = {node.func: node for node in scope.nodes if isinstance(node, ast.Call)}
            for node in scope.nodes:
                for owner, name, access in _uses(scope, node):
                    own = owner if isinstance(owner, Scope) else None
                    lineage, owners = self._ancestry(own) if own else ((), owner)
                    assert isinstance(owners, tuple)
                    call = calls.get(node) if isinstance(node, ast.expr) else None
                    line = getattr(node, "lineno", 1)
                    yield Reference(scope.path, line, owners, name, access, call, node in optional, lineage)

    def _read(self, scope: Scope) -> None:
        values: dict[ast.expr, ast.expr] = {}
        pending = list(ast.iter_child_nodes(scope.node))[::-1]
        while pending:
            scope.nodes.append(node := pending.pop())
            if isinstance(node, _SCOPES):
                self.scopes.append(inner := Scope(scope.path, node, scope))
                if not isinstance(node, ast.Lambda):
                    scope.bindings[node.name].append(None)
                if isinstance(node, ast.ClassDef):
                    self.classes[node.name].append(inner)
                continue
            pending += list(ast.iter_child_nodes(node))[::-1]
            match node:
                case ast.Import() | ast.ImportFrom():
                    self._bind_imports(scope, node)
                case ast.Assign(targets, value):
                    values |= dict.fromkeys(targets, value)
                case ast.AnnAssign(target, _, ast.expr() as value):
                    values[target] = value
                case ast.Name(name, ast.Store()):
                    if not _is_none(values.get(node)):  # As in `except ImportError: mx = None`.
                        scope.bindings[name].append(values.get(node))
                case ast.arg():
                    scope.bindings[node.arg].append(self._argument(scope, node))
                case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
                    scope.bindings[name].append(None)
                case ast.Global(names):
                    for name in names:
                        [*scope.outward()][-1].bindings[name].append(None)

    def _bind_imports(self, scope: Scope, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            route = _imported(node, alias)
            if route[0] == "mxnet":
                self.users.add(scope.path)
            if alias.name == "*":
                scope.stars.append(route[:-1])
            elif isinstance(node, ast.Import) and not alias.asname:
                scope.bindings[route[0]].append(route[:1])
            else:
                scope.bindings[alias.asname or alias.name].append(route)

    def _argument(self, function: Scope, argument: ast.arg) -> Route | ast.expr | Scope | None:
        node, parent = function.node, function.parent
        if isinstance(node, ast.FunctionDef) and parent:
            is_static = any(_last_name(decorator) == "staticmethod" for decorator in node.decorator_list)
            is_first = argument in [*node.args.posonlyargs, *node.args.args][:1]
            if isinstance(parent.node, ast.ClassDef) and is_first and not is_static:
                return parent
            if argument.arg == "F" and (node.name == "hybrid_forward" or function.path in self.users):
                return _BACK_END
        return argument.annotation and ast.Call(argument.annotation, [], [])

    def _note_attributes(self, scope: Scope) -> None:
        if isinstance(scope.node, ast.ClassDef):
            scope.written.update(scope.bindings)
            self.defined.update(scope.bindings)
        for node in scope.nodes:
            if isinstance(node, ast.Attribute) and (own := scope.class_of(node.value)):
                if isinstance(node.ctx, ast.Store):
                    own.written.add(node.attr)
                    self.defined.add(node.attr)
                else:
                    own.read.add(node.attr)
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                self.patched.add(node.attr)

    def _ancestry(self, own: Scope) -> tuple[tuple[Scope, ...], tuple[Route, ...]]:
        """The program's classes that a class derives from, and instances of MXNet's."""
        lineage, routes = [own], []
        for scope in lineage:
            assert isinstance(scope.node, ast.ClassDef) and scope.parent
            for base in scope.node.bases:
                if found := [route for route in scope.parent.routes(base) if route[0] == "mxnet"]:
                    routes += [(*route, INSTANCE) for route in found]
                    continue
                namesakes = [other for other in self.classes.get(_last_name(base), ()) if other not in lineage]
                lineage += [other for other in namesakes if other.path == scope.path] or namesakes
        return tuple(lineage), tuple(dict.fromkeys(routes))


def _uses(scope: Scope, node: ast.AST) -> Iterator[tuple[tuple[Route, ...] | Scope, str, Access]]:
    match node:
        case ast.Import() | ast.ImportFrom():
            for route in (_imported(node, alias) for alias in node.names):
                yield from (((route[:at],), route[at], "imports") for at in range(1, len(route)) if route[at] != "*")
        case ast.Attribute(value, name, context):
            access: Access = "writes" if isinstance(context, ast.Store) else "reads"
            yield scope.class_of(value) or scope.routes(value), name, access
        case ast.Call(ast.Name("getattr" | "setattr" as how), [value, ast.Constant(str(name)), *rest]):
            if how == "setattr" or not rest:
                yield scope.class_of(value) or scope.routes(value), name, "writes" if rest else "reads"
        case ast.Name(name, ast.Load()) if _is_imported(scope, name) and (routes := scope.routes(node)):
            yield tuple(route[:-1] for route in routes), routes[0][-1], "reads"
        case ast.FunctionDef(name) if isinstance(scope.node, ast.ClassDef):
            yield scope, name, "overrides"


def _is_imported(scope: Scope, name: str) -> bool:
    """Whether only a `from` statement can have bound the name."""
    if home := scope.home_of(name):
        return all(
            isinstance(bound, tuple) and len(bound) > 1 and bound is not _BACK_END for bound in home.bindings[name]
        )
    return not name.startswith("__") and not hasattr(builtins, name)


def _guarded(scope: Scope) -> Iterator[ast.AST]:
    """The nodes that run only if a name exists, or whose failure to find one is caught."""
    for node in scope.nodes:
        match node:
            case ast.Try(body, handlers):
                caught = {_last_name(part) for handler in handlers for part in ast.walk(handler.type or _ANY_ERROR)}
                is_trial = caught & _CAUGHT or ("Exception" in caught and len(body) <= _MOST_TRIAL_STATEMENTS)
                if is_trial and not all(isinstance(handler.body[-1], ast.Raise) for handler in handlers):
                    yield from (inner for statement in body for inner in ast.walk(statement))
            case ast.If(test) | ast.IfExp(test):
                if probed := set(_probed(test)):
                    yield from (inner for inner in ast.walk(node) if _last_name(inner) in probed)


def _probed(test: ast.expr) -> Iterator[str]:
    for node in ast.walk(test):
        match node:
            case ast.Call(ast.Name("hasattr" | "getattr"), [_, ast.Constant(str(name)), *_]):
                yield name


def _imported(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> Route:
    package = f"{'.' * node.level}{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
    return tuple((package + alias.name).split("."))


def _last_name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _is_none(value: ast.expr | None) -> bool:
    return isinstance(value, ast.Constant) and value.value is None
