import sys

import pytest

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]  # They fork, and read /proc.


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
