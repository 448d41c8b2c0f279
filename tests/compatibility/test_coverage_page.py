import subprocess
import sys
from pathlib import Path


def test_the_page_shows_the_operators_that_exist():
    script = Path(__file__).parents[2] / "tools" / "operator_coverage.py"
    result = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
