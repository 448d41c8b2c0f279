"""How many threads the engine takes."""

import os

import pytest

from regluon import settings


@pytest.mark.parametrize(
    ("variables", "quota", "expected"),
    [
        ({}, None, 16),
        ({}, 3, 3),
        ({"MXNET_OMP_MAX_THREADS": "2"}, 3, 2),
        ({"MXNET_OMP_MAX_THREADS": "99", "OMP_NUM_THREADS": "0"}, None, 16),
        ({"MXNET_OMP_MAX_THREADS": "2", "OMP_NUM_THREADS": "5,1"}, 3, 5),
    ],
)
def test_thread_count(monkeypatch, variables, quota, expected):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(16), raising=False)
    monkeypatch.setattr(settings, "cpu_quota", lambda: quota)
    assert settings.thread_count() == expected
    monkeypatch.setattr(settings, "_has_one_thread", False)
    settings.use_one_thread()
    assert settings.thread_count() == 1


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/pod/app", {"pod/cpu.max": "50000 100000", "pod/app/cpu.max": "400000 100000"}, 1),
        ("2:cpu,cpuacct:/a", {"cpu,cpuacct/cpu.cfs_quota_us": "3000", "cpu,cpuacct/cpu.cfs_period_us": "1000"}, 3),
        ("3:memory:/\n2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_a_control_groups_quota(tmp_path, membership, files, expected):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert settings.cpu_quota(tmp_path / "membership", tmp_path) == expected
