"""The names and attributes that a program uses and regluon lacks."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from types import ModuleType

from mxnet._check import catalogue
from mxnet._check.catalogue import Instance
from mxnet._check.findings import Finding
from mxnet._check.members import has_computed_members
from mxnet._check.references import INSTANCE, Project, Reference
from mxnet._support.absent import AbsentError, Refusal

_CONSEQUENCES = {
    "reads": "does not exist in regluon: use the class's public methods",
    "writes": "is not read by regluon, so setting it has no effect: use the class's public methods",
    "overrides": "is never called by regluon: override the public method that called it",
}


def check(use: Reference, project: Project) -> Iterator[Finding]:
    if use.is_optional:
        return
    owners = [catalogue.find(route) for route in use.owners]
    if owners and all(isinstance(owner, ModuleType) and catalogue.is_ours(owner) for owner in owners):
        yield from _in_modules(use, project, [owner for owner in owners if isinstance(owner, ModuleType)])
    elif use.access == "imports":
        return
    elif kinds := [kind for kind in map(_class_of, owners) if kind]:
        yield from _in_classes(use, kinds)
    elif _may_be_ours(use, project):
        yield from _in_unknown(use, project)


def _may_be_ours(use: Reference, project: Project) -> bool:
    """Whether the owner is untraced, or came from a call to the program or to mxnet, and the name is not its own."""
    is_own = use.lineage or use.name in project.defined
    return not is_own and all(route[0] in project.modules and INSTANCE in route for route in use.owners)


def _class_of(owner: object) -> type | None:
    return owner.kind if isinstance(owner, Instance) else owner if isinstance(owner, type) else None


def _in_modules(use: Reference, project: Project, modules: list[ModuleType]) -> Iterator[Finding]:
    subject, found = f"{modules[0].__name__}.{use.name}", []
    for module in modules:
        try:
            found.append(catalogue.member(module, use.name))
        except AbsentError as error:
            found.append(error)
        except AttributeError:
            pass
    match found:
        case [AbsentError() as absence]:
            yield Finding(use.path, use.line, subject, str(absence))
        case [Refusal() as refusal] if use.access == "reads":
            yield Finding(use.path, use.line, subject, refusal.message)
        case [] if use.name not in project.patched:
            nearest = difflib.get_close_matches(use.name, dir(modules[0]), n=2, cutoff=0.8)
            advice = f"see {' or '.join(nearest)}" if nearest else "remove it, or write it in Python"
            others = "" if catalogue.was_in_a_module(use.name) else ", nor did it in MXNet 1.9.1"
            yield Finding(use.path, use.line, subject, f"{subject} does not exist in regluon{others}: {advice}")


def _in_classes(use: Reference, kinds: list[type]) -> Iterator[Finding]:
    if any(use.name in catalogue.members(kind) for kind in kinds):
        return
    losers = [base for base in catalogue.classes_without(use.name) if any(base in kind.__mro__ for kind in kinds)]
    if not losers or (use.access == "reads" and any(use.name in scope.written for scope in use.lineage)):
        return
    subject = f"{losers[0].__name__}.{use.name}"
    may_be_its_own = use.access != "reads" and any(use.name in scope.read for scope in use.lineage)
    may_be_hidden = not use.name.startswith("_") and any(map(has_computed_members, kinds))
    message = f"{subject} {_CONSEQUENCES[use.access]}"
    yield Finding(use.path, use.line, subject, message, not (may_be_its_own or may_be_hidden))


def _in_unknown(use: Reference, project: Project) -> Iterator[Finding]:
    """Where the owner's class is unknown, only a private name that none of our classes has is sure to be missed."""
    if losers := catalogue.classes_without(use.name):
        subject = f"{'/'.join(kind.__name__ for kind in losers[:4])}.{use.name}"
        is_private = use.name.startswith("_") and use.path in project.users
        is_certain = is_private and not any(use.name in catalogue.members(kind) for kind in catalogue.classes())
        message = f"{subject}, if that is what this is, {_CONSEQUENCES[use.access]}"
        yield Finding(use.path, use.line, subject, message, is_certain)
