"""Which stages `.ci/run` runs, with a Makefile whose targets only print their names."""

import re
import shutil
import subprocess

import pytest

from install import commit_all, run

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("flock", "git", "make"))), reason="needs flock, git and make"
)

USUAL = {"lint", "test", "test-cuda", "test-peers"}
SLOW = {"test-install", "test-deploy", "test-nvrtc", "test-cuda-kernels", "test-webgpu"}
BACKENDS = "service/teletensor_service/backends"
MAKEFILE = """\
.venv/%:
\t@true
%:
\t@echo ran $@; test $@ != "$$FAILING"
"""


@pytest.fixture
def checkout(source):
    (source / "Makefile").write_text(MAKEFILE)
    for name in ("test-tools", "deploy-tools"):
        (source / ".ci" / name).write_text("#!/bin/sh\n")
    shutil.rmtree(source / ".ci/passed", ignore_errors=True)
    commit_all(source)
    return source


def stages_run(checkout, status=0):
    result = subprocess.run(["bash", checkout / ".ci/run"], capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return set(re.findall(r"^ran (\S+)", result.stdout, re.MULTILINE))


def test_a_shallow_clone_runs_the_slow_stages_only_when_their_inputs_change(checkout, tmp_path):
    assert stages_run(checkout) == USUAL | SLOW
    commit_all(checkout)
    run("git", "clone", "--depth=1", checkout.as_uri(), clone := tmp_path / "clone")
    for path, line, stages in [
        ("client/teletensor/__init__.py", "# A comment.", set()),
        ("deploy/haproxy/haproxy.cfg", "# A comment.", {"test-deploy"}),
        ("client/pyproject.toml", "# A comment.", {"test-install"}),
        (f"{BACKENDS}/cuda/__init__.py", "# A comment.", {"test-nvrtc", "test-cuda-kernels"}),
        (f"{BACKENDS}/webgpu/__init__.py", "# A comment.", {"test-webgpu"}),
        ("client/teletensor/new.py", "from undeclared.part import x", SLOW),
    ]:
        with (clone / path).open("a") as file:
            print(line, file=file)
        assert stages_run(clone) == USUAL | stages, path


@pytest.mark.parametrize("stage", sorted(SLOW))
def test_a_failed_stage_fails_the_run_stops_no_other_and_runs_again(checkout, stage, monkeypatch):
    monkeypatch.setenv("FAILING", stage)
    assert stages_run(checkout, status=1) == USUAL | SLOW
    assert stages_run(checkout, status=1) == USUAL | {stage}


def test_an_input_that_has_moved_is_an_error(checkout):
    run("git", "mv", "Dockerfile", "Containerfile", cwd=checkout)
    assert stages_run(checkout, status=1) == set()
