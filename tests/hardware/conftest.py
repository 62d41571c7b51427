import pytest

from appliance.hardware import limits, visibility
from tests.fakes.hardware import Sysroot, install_nvml


@pytest.fixture(autouse=True)
def sysroot(tmp_path, monkeypatch):
    """Every test starts on an empty machine, whatever the real one holds."""
    for name in (*visibility.user_settings(), *limits.MARKER_VARIABLES, "BENCH_HOSTNAME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("BENCH_SYSROOT", str(tmp_path))
    install_nvml(monkeypatch, [], fail={"nvmlInit": 12})
    return Sysroot(tmp_path)
