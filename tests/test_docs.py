"""The examples in the README and the docs run, and print what they say they print."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from teletensor.spec.ops import OPS
from teletensor_service.commands.serve import serve

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def pages_with(language):
    pages = [page for page in PAGES if f"```{language}\n" in page.read_text()]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def blocks(page, language, server):
    text = page.read_text().replace("127.0.0.1:8000", f"127.0.0.1:{server.port}")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pages_with("python")
def test_python_examples(page, server, tmp_path):
    program = "\n".join(blocks(page, "python", server))
    (tmp_path / "example.py").write_text(program)
    env = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, tmp_path / "example.py"], env=env, text=True)
    assert printed.splitlines() == re.findall(r"print\(.*\)  # (.*)", program) != []


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pages_with("console")
def test_shell_examples(page, server):
    for block in blocks(page, "console", server):
        lines = block.splitlines()
        command = "\n".join(line[2:] for line in lines if line[0] in "$>")
        env = {**os.environ, "no_proxy": "*"}
        assert subprocess.check_output(command, shell=True, env=env, text=True) == lines[-1]


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
@pages_with("js")
def test_node_examples(page, server):
    for program in blocks(page, "js", server):
        printed = subprocess.check_output(["node", "--input-type=module"], input=program, text=True)
        assert printed.splitlines() == re.findall(r"console\.log\(.*\); // (.*)", program) != []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / name).read_text(), re.MULTILINE)
        assert not anchor or anchor in [each.lower().replace(" ", "-") for each in headings]


def test_every_flag_is_documented():
    text = "".join((ROOT / "docs/operate" / name).read_text() for name in ("server.md", "limits.md"))
    flags = re.findall(r"^\| `(--[a-z-]+)`", text, re.MULTILINE)
    assert flags == [option.opts[0] for option in serve.params]


def test_the_generated_files_are_what_make_generate_writes():
    generated = runpy.run_path(str(ROOT / "tools/generate.py"))["generated"]()
    assert generated[ROOT / "docs/use/reference.md"].count("\n### ") == len(OPS)
    assert [path.name for path, text in generated.items() if path.read_text() != text] == []
