"""Finding a project's files, and parsing its scripts and notebooks."""

from __future__ import annotations

import ast
import json
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

_MAGIC = re.compile(r"^(\s*)(?:[\w, ]+=\s*)?(?:!(?!=)|%(?=[%a-z])|\?).*")


def files_under(root: Path) -> Iterator[Path]:
    """In order, without hidden folders and installed environments."""
    if not root.is_dir():
        yield root
    for folder, children, names in os.walk(root):
        children[:] = sorted(name for name in children if not _is_foreign(Path(folder, name)))
        yield from filter(Path.is_file, (Path(folder, name) for name in sorted(names)))


def _is_foreign(folder: Path) -> bool:
    return folder.name.startswith(".") or any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def is_python(path: Path) -> bool:
    if path.suffix:
        return path.suffix in (".py", ".ipynb")
    with path.open("rb") as file:
        return bool(re.match(rb"#!.*python", file.readline(200)))


def parse(path: Path) -> ast.Module:
    """The tree of a script or notebook, whose nodes have the file's line numbers."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Old programs are full of invalid escapes, which still work.
        if path.suffix == ".ipynb":
            return _parse_notebook(path.read_text("utf-8-sig"))
        return ast.parse(path.read_bytes())


def _parse_notebook(text: str) -> ast.Module:
    tree, rows, row = ast.Module([], []), text.split("\n"), 0
    for lines in _code_cells(text):
        numbers = []
        for line in lines:  # Jupyter keeps each line of code on a line of its own.
            quoted = json.dumps(line, ensure_ascii=False)
            row = next((at for at in range(row, len(rows)) if quoted in rows[at]), row)
            numbers.append(row + 1)
        try:
            cell = ast.parse("".join(_MAGIC.sub(r"\1pass", line) for line in lines))
        except SyntaxError as error:
            raise SyntaxError(error.msg, ("", numbers[min(error.lineno or 1, len(lines)) - 1], 0, "")) from None
        for node in ast.walk(cell):
            if hasattr(node, "lineno"):
                node.lineno = numbers[min(node.lineno, len(lines)) - 1]
        tree.body += cell.body
    return tree


def _code_cells(text: str) -> Iterator[list[str]]:
    match json.loads(text):
        case {"cells": list(cells)}:
            for cell in cells:
                match cell:
                    case {"cell_type": "code", "source": str(source) | list(source)} if source:
                        lines = "".join(map(str, source)).splitlines(keepends=True)
                        if lines and not lines[0].startswith("%%"):  # Such a cell may be in any language.
                            yield lines
        case _:
            raise ValueError("it has no list of cells, as notebooks do since format 4")
