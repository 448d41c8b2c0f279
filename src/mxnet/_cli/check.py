"""List what a project uses that regluon lacks or does differently, without running any of it."""

from __future__ import annotations

import argparse
from pathlib import Path

from mxnet._cli.console import Report, progress
from mxnet.base import MXNetError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", type=Path, help="a folder, or a source or model file")


def execute(options: argparse.Namespace) -> Report:
    from mxnet._check import check  # The other commands need none of it.

    if missing := [str(path) for path in options.paths if not path.exists()]:
        raise MXNetError(f"there is no {', '.join(missing)}")
    with progress("reading"):
        findings = [finding for finding in check(options.paths) if finding.is_certain]
    facts = [{"file": str(found.path), "line": found.line, "message": found.message} for found in findings]
    if not findings:
        return Report({"findings": facts}, ["nothing to report"])
    lines = [f"{finding.place}: {finding.message}" for finding in findings]
    return Report({"findings": facts}, lines, f"{len(findings)} finding{'s' * (len(findings) > 1)}")
