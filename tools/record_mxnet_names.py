"""Rewrite the record of MXNet's names that `regluon check` reads. Run this where Apache MXNet 1.9.1 is installed."""

import importlib
import runpy
import sys
import textwrap
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "src" / "mxnet" / "_check"
HEADING = """\
# Written by tools/record_mxnet_names.py. Under mxnet() are the names in any module of Apache MXNet 1.9.1.
# Under each class, which is followed by its ancestors, are the attributes that it adds.
"""
IMPORTED_ON_REQUEST = """
    contrib.amp contrib.svrg_optimization.svrg_module executor_manager gluon.contrib.estimator misc notebook.callback
"""
own_members = runpy.run_path(str(FOLDER / "members.py"))["own_members"]


def path_of(kind):
    return f"{kind.__module__}.{kind.__name__}"


def ancestors(kind):
    return [base for base in kind.__mro__[1:] if base.__module__.startswith("mxnet.")]


def entry(path, bases, names):
    listed = " ".join(sorted(name for name in names if not name.startswith(("__", "_backward_", "_abc_"))))
    lines = textwrap.wrap(listed, 120, initial_indent=" ", subsequent_indent=" ")
    return "\n".join([f"{path}({' '.join(map(path_of, bases))})", *lines]) + "\n"


def main():
    for name in IMPORTED_ON_REQUEST.split():
        importlib.import_module(f"mxnet.{name}")
    modules = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] == "mxnet"]
    values = [value for module in modules for value in vars(module).values()]
    classes = {kind for kind in values if isinstance(kind, type) and kind.__module__.startswith("mxnet.")}
    entries = [entry("mxnet", [], {name for module in modules for name in vars(module)})]
    for _, kind in sorted({path_of(kind): kind for top in classes for kind in (top, *ancestors(top))}.items()):
        added = own_members(kind).difference(*map(own_members, ancestors(kind)))
        entries.append(entry(path_of(kind), ancestors(kind), added))
    (FOLDER / "mxnet_names.txt").write_text(HEADING + "".join(entries), encoding="utf-8")


if __name__ == "__main__":
    main()
