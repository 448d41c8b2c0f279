"""Reads a project, without running any of it, for what regluon lacks or does differently."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from pathlib import Path

from mxnet._check import calls, names, other_files, sources
from mxnet._check.findings import Finding
from mxnet._check.references import Project

__all__ = ["Finding", "check"]


def check(roots: Iterable[Path]) -> list[Finding]:
    """The findings in these files and folders, by file and line, uncertain ones included."""
    findings: list[Finding] = []
    trees: dict[Path, ast.Module] = {}
    for path in (path for root in roots for path in sources.files_under(root)):
        try:
            if sources.is_python(path):
                trees[path] = sources.parse(path)
            else:
                findings += other_files.check(path)
        except SyntaxError as error:
            message = f"this Python cannot parse the file, so it was not checked: {error.msg}"
            findings.append(Finding(path, error.lineno or 1, "syntax", message))
        except (OSError, ValueError, RecursionError) as error:
            findings.append(Finding(path, None, "unreadable", f"the file was not checked: {error}"))
    project = Project(trees)
    for use in project.references():
        findings += [*names.check(use, project), *calls.check(use)]
    return sorted(set(findings), key=lambda finding: (finding.path, finding.line or 0, finding.message))
