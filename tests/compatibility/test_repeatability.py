import os
import subprocess
import sys
from pathlib import Path


def digests(threads, *seeds):
    command = [sys.executable, Path(__file__).with_name("seeded_run.py"), *map(str, seeds)]
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout.split()


def test_a_seed_fixes_every_bit_of_training_at_any_thread_count():
    first, other, again = digests(2, 7, 8, 7)
    assert first == again != other
    assert digests(1, 7) == [first]
