import pytest

from cuzk_nb import machine


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, None),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_a_cgroup_quota_limits_the_threads(tmp_path, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert machine.cgroup_cpus(tmp_path) == expected


def test_a_cgroup_limits_the_memory(tmp_path):
    assert machine.cgroup_memory(tmp_path) is None
    files = {"max": "1000", "current": "900", "stat": "active_file 7\ninactive_file 300\n"}
    for name, text in files.items():
        (tmp_path / f"memory.{name}").write_text(text)
    assert machine.cgroup_memory(tmp_path) == 400
    (tmp_path / "memory.max").write_text("max")
    assert machine.cgroup_memory(tmp_path) is None
