from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.generate import row_major
from teletensor.spec.layout import Layout, View, as_array
from teletensor.spec.ops import OPS
from teletensor_service.backends import host

pytestmark = pytest.mark.only_on("cpu")


def test_callers_on_many_threads_get_their_own_results(engine):
    def work(seed):
        rng = np.random.default_rng(seed)
        for _ in range(150):
            x = rng.random((int(rng.integers(8, 900)), 300), np.float32)
            buffer, shape, strides, _ = row_major(x)
            transposed = View(x.dtype, Layout(shape[::-1], strides[::-1]), buffer)
            got = as_array(*engine.call(OPS["copy"], {"input": transposed}))
            assert np.array_equal(got, x.T)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({}, 16),
        ({"cpu.max": "max 100000\n"}, 16),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "9900000 100000\n"}, 16),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 16),
    ],
)
def test_the_pool_is_sized_from_the_cpu_quota(tmp_path, monkeypatch, files, cpus):
    monkeypatch.setattr("os.sched_getaffinity", lambda process: set(range(16)), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert host.usable_cpus(tmp_path, tmp_path / "none") == cpus


@pytest.mark.parametrize("limited", ["system.slice", "system.slice/teletensor.service"])
@pytest.mark.parametrize("controllers", ["", "cpu,cpuacct"])
def test_a_systemd_quota_counts_at_any_level_above_the_process(
    tmp_path, monkeypatch, controllers, limited
):
    monkeypatch.setattr("os.sched_getaffinity", lambda process: set(range(16)), raising=False)
    own = "system.slice/teletensor.service"
    (tmp_path / "membership").write_text(f"7:cpuset:/other\n3:{controllers}:/{own}\n")
    for group, cpus in {own: 8, "system.slice": 6, "other": 1, limited: 3}.items():
        (folder := tmp_path / controllers / group).mkdir(parents=True, exist_ok=True)
        version_1 = {"cpu.cfs_quota_us": f"{cpus}00000", "cpu.cfs_period_us": "100000"}
        files = version_1 if controllers else {"cpu.max": f"{cpus}00000 100000"}
        for name, text in files.items():
            (folder / name).write_text(text)
    assert host.usable_cpus(tmp_path, tmp_path / "membership") == 3
