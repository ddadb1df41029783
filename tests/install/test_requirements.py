"""The dependencies and their pins."""

import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from install import ROOT, run

SERVER, CLIENT = (
    tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    for folder in (ROOT, ROOT / "client")
)


def test_the_bundle_needs_all_that_the_client_needs():
    assert set(CLIENT["dependencies"]) < set(SERVER["dependencies"])
    assert CLIENT["optional-dependencies"]["whisper"] == SERVER["optional-dependencies"]["whisper"]


def pins_for(python_version):
    """pip reads the markers for the Python that runs it, whatever `--python-version` says."""
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    return "\n".join(
        f"{pin.name}{pin.specifier}"
        for pin in pins
        if not pin.marker or pin.marker.evaluate({"python_version": python_version})
    )


@pytest.mark.install
@pytest.mark.parametrize(
    ("project", "platforms"),
    [
        pytest.param(SERVER, "manylinux_2_28_x86_64 manylinux2014_x86_64", id="Linux"),
        pytest.param(SERVER, "manylinux_2_28_aarch64 manylinux2014_aarch64", id="Linux on Arm"),
        pytest.param(SERVER, "macosx_14_0_arm64", id="Apple silicon"),
        pytest.param(CLIENT, "macosx_14_0_x86_64", id="the client on an Intel Mac"),
        pytest.param(CLIENT, "win_amd64", id="the client on Windows"),
    ],
)
def test_the_pinned_dependencies_have_wheels_for_the_newest_python(project, platforms, tmp_path):
    (pins := tmp_path / "pins.txt").write_text(pins_for("3.15"))
    options = ["--no-deps", "--only-binary=:all:", "--python-version=3.15", f"--constraint={pins}"]
    options += [f"--platform={each}" for each in platforms.split()]
    run(sys.executable, "-m", "pip", "download", *options, *project["dependencies"], cwd=tmp_path)
    assert len(list(tmp_path.glob("*.whl"))) == len(project["dependencies"])
