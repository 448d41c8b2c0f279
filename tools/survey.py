"""List what the projects in the given folders use and regluon lacks, by subject, with an example of each.

This is `regluon check`, with its uncertain findings too, which are marked with a question mark.
"""

import linecache
import sys
from collections import defaultdict
from pathlib import Path

from mxnet._check import check


def main():
    by_subject = defaultdict(list)
    for project in map(Path, sys.argv[1:]):
        for finding in check([project]):
            by_subject[finding.subject].append((project.name, finding))
    for subject, uses in sorted(by_subject.items()):
        example = max((finding for _, finding in uses), key=lambda finding: finding.is_certain)
        projects = ", ".join(sorted({project for project, _ in uses}))
        print(f"{subject}{'' if example.is_certain else ' ?'} ({len(uses)} in {projects})")
        print(f"    {example.place}: {linecache.getline(str(example.path), example.line or 0).strip():.120}")


if __name__ == "__main__":
    main()
