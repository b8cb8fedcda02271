import resource

import pytest

from pipeline.system import machine


@pytest.mark.parametrize(
    ("files", "cores", "memory"),
    [
        ({"cpu.max": "50000 100000", "memory.max": "4096", "memory.high": "max"}, 1, 4096),
        ({"cpu.max": "max 100000", "memory.max": "max"}, None, None),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None, None),
        ({"cpu/cpu.cfs_quota_us": "9", "cpu/cpu.cfs_period_us": "9"}, 1, None),
        ({"memory/memory.limit_in_bytes": "8192"}, None, 8192),
    ],
)
def test_a_container_limits_the_cores_and_the_memory(tmp_path, monkeypatch, files, cores, memory):
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    whole = machine.cores(), machine.memory()
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    assert (machine.cores(), machine.memory()) == (cores or whole[0], memory or whole[1])


def test_a_batch_systems_limit_on_resident_memory_counts():
    before, limit = resource.getrlimit(resource.RLIMIT_RSS), machine.memory() // 3
    resource.setrlimit(resource.RLIMIT_RSS, (limit, before[1]))
    try:
        assert machine.memory() == limit
    finally:
        resource.setrlimit(resource.RLIMIT_RSS, before)
