"""The docs' examples run and print what they say, and their links and paths lead somewhere."""

import functools
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from teletensor.spec.ops import PUBLIC_OPS
from teletensor_service.commands.serve import serve

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SOURCE_FOLDERS = (".ci", "benchmarks", "client", "deploy", "examples", "service", "tests", "tools")
SOURCE_FILE = r"[\w./-]*\w\.(?:pyi?|cuh?|h|cpp|ya?ml|cfg|toml|md|svg)\b"


def each_page(pages=PAGES):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def pages_with(*languages):
    fences = [f"```{language}\n" for language in languages]
    return each_page([page for page in PAGES if any(each in page.read_text() for each in fences)])


def blocks(page, language, server=None):
    text = page.read_text()
    if server is not None:
        text = text.replace("127.0.0.1:8000", f"127.0.0.1:{server.port}")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@functools.cache
def source_paths():
    """The files and folders at the root and in the source folders, relative to the root."""
    nested = (path for name in (*SOURCE_FOLDERS, "docs") for path in (ROOT / name).rglob("*"))
    paths = (path.relative_to(ROOT) for path in (*ROOT.iterdir(), *nested))
    return [path for path in paths if "__pycache__" not in path.parts]


@pages_with("python", "console")
def test_python_and_shell_examples(page, server, tmp_path):
    """One test runs both, since a page's commands may use what its program stored."""
    if program := "\n".join(blocks(page, "python", server)):
        (script := tmp_path / "example.py").write_text(program)
        env = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
        printed = subprocess.check_output([sys.executable, script], env=env, text=True)
        assert printed.splitlines() == re.findall(r"print\(.*\)  # (.*)", program) != []
    for block in blocks(page, "console", server):
        if not shutil.which("curl"):
            pytest.skip("needs curl")
        lines = block.splitlines()
        command = "\n".join(line[2:] for line in lines if line[0] in "$>")
        env = {**os.environ, "no_proxy": "*"}
        assert subprocess.check_output(command, shell=True, env=env, text=True) == lines[-1]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_commands_from_hugging_face_to_curl(server, tmp_path):
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs MiniLM from Hugging Face")
    page = ROOT / "docs/use/models.md"
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    variables = {"PATH": path, "TELETENSOR_URL": server.url, "HF_HUB_OFFLINE": "1", "no_proxy": "*"}
    command = ["sh", "-ec", "".join(blocks(page, "sh", server))]
    printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | variables, text=True)
    assert all(shown in printed for shown in blocks(page, "text"))
    assert '"last_hidden_state":{"dtype":"float32","shape":[1,3,384]' in printed
    assert "linear, gelu" in printed
    assert blocks(page, "sh")[0] in blocks(ROOT / "README.md", "sh")


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
@pages_with("js")
def test_node_examples(page, server):
    for program in blocks(page, "js", server):
        printed = subprocess.check_output(["node", "--input-type=module"], input=program, text=True)
        assert printed.splitlines() == re.findall(r"console\.log\(.*\); // (.*)", program) != []


def test_excerpts_are_as_in_their_files():
    found = (re.match(r"# (\S+)\n(.*)", b, re.DOTALL) for p in PAGES for b in blocks(p, "py"))
    excerpts = [each.groups() for each in found if each]
    assert excerpts
    for path, excerpt in excerpts:
        for lines in excerpt.split("...\n"):
            assert lines in (ROOT / path).read_text(), path


@each_page()
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            prose = re.sub(r"^```.*?^```", "", target.read_text(), flags=re.DOTALL | re.MULTILINE)
            headings = re.findall(r"^#+ (.*)", prose.lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


@each_page()
def test_source_paths_exist(page):
    """A path may leave out its first folders, as `engine/job.py` does."""
    text = re.sub(r"\]\([^)]*\)", "]", page.read_text())
    from_the_root = rf"(?<![\w/.-])(?:{'|'.join(map(re.escape, SOURCE_FOLDERS))})/[\w./-]*\w"
    folders = r"(?<=`)\w[\w/]*/(?=`)"
    named = {
        each for form in (SOURCE_FILE, from_the_root, folders) for each in re.findall(form, text)
    }
    # The reader creates two of these, and CI the third. The last is a Kubernetes resource.
    named -= {"deploy/.env", "deploy/keys/keys", ".ci/passed", "service/teletensor"}
    assert [name for name in named if not any(p.match(name) for p in source_paths())] == []


def test_pages_that_the_source_names_exist():
    files = (ROOT / path for path in source_paths() if (ROOT / path).is_file())
    text = "".join(file.read_text(errors="replace") for file in files)
    named = set(re.findall(r"\bdocs/[\w/-]+\.(?:md|svg)", text))
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {index.parent / name for name in re.findall(r"\]\(([^)#]+)", index.read_text())}
    assert set(PAGES) - listed == {ROOT / "README.md", index}


def test_every_flag_is_documented():
    text = "".join(
        (ROOT / "docs/operate" / name).read_text() for name in ("server.md", "limits.md")
    )
    flags = re.findall(r"^\| `(--[a-z-]+)`", text, re.MULTILINE)
    assert flags == [option.opts[0] for option in serve.params]


def test_the_generated_files_are_what_make_generate_writes():
    generated = runpy.run_path(str(ROOT / "tools/generate.py"))["generated"]()
    assert generated[ROOT / "docs/use/reference.md"].count("\n### ") == len(PUBLIC_OPS)
    assert [path.name for path, text in generated.items() if path.read_text() != text] == []
