"""Rewrite the table of operator coverage in docs/compatibility.md. With --check, only say whether it is current.

mxnet_operators.txt names the public operators of Apache MXNet 1.9.1, by their path below `mx.nd` and `mx.sym`.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

import mxnet as mx

NAMES = Path(__file__).with_name("mxnet_operators.txt")
PAGE = Path(__file__).parents[1] / "docs" / "compatibility.md"
TABLE = re.compile(r"^\| Namespace \|.*\n(\|.*\n)*", re.MULTILINE)


def is_offered(family, name):
    return all(hasattr(getattr(package, family or "op"), name) for package in (mx.nd, mx.sym))


def table():
    families = defaultdict(list)
    for path in NAMES.read_text().split():
        family, _, name = path.rpartition(".")
        families[family].append(name)
    rows = ["| Namespace | Present | Missing |", "|---|---|---|"]
    for family, names in sorted(families.items()):
        missing = [f"`{name}`" for name in names if not is_offered(family, name)]
        title = f"`{family}`" if family else "top level"
        rows.append(f"| {title} | {len(names) - len(missing)} of {len(names)} | {', '.join(missing)} |")
    return "\n".join(rows) + "\n"


def main():
    page = PAGE.read_text(encoding="utf-8")
    current, found = TABLE.subn(table(), page)
    if found != 1:
        sys.exit(f"{PAGE} should have one table of namespaces")
    if "--check" not in sys.argv:
        PAGE.write_text(current, encoding="utf-8")
    elif current != page:
        sys.exit(f"{PAGE} is out of date: run {sys.argv[0]}")


if __name__ == "__main__":
    main()
