"""`teletensor push`, `run`, `ls` and `rm`."""

import hashlib
import re
import zipfile

import numpy as np
import pytest
from click.testing import CliRunner
from onnx.helper import make_node
from safetensors.numpy import save

from support.models import make_model
from teletensor._cli import main

# A terminal would take this for an order to clear its screen.
CLEAR = "\x1b[2J"
MODEL = make_model(
    [
        make_node("MatMul", ["a=b", "weight"], ["file"], name=f"product{CLEAR}"),
        make_node("Neg", ["file"], [f"minus{CLEAR}"]),
    ],
    {"a=b": ("float32", [f"rows{CLEAR}", 2])},
    {"file": ("float32", [None, 2]), f"minus{CLEAR}": ("float32", [None, 2])},
    {"weight": np.float32([[1, 0], [0.5, 2]])},
).SerializeToString()
WEIGHTS = save({"w": np.ones(300, np.float32)})


@pytest.fixture(scope="module")
def teletensor(server):
    def invoke(*arguments):
        # With `color`, click keeps escape sequences, as it does for a terminal.
        env = {"TELETENSOR_URL": server.url, "HF_HUB_VERBOSITY": "error"}
        options = {"env": env, "color": True, "catch_exceptions": False}
        result = CliRunner().invoke(main, [*map(str, arguments)], **options)
        assert "\x1b" not in result.output
        return result

    return invoke


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The files' names say nothing of their content."""
    folder = tmp_path_factory.mktemp("files")
    (folder / "first").write_bytes(MODEL)
    (folder / "second").write_bytes(WEIGHTS)
    np.save(folder / "x=.npy", np.arange(8.0).reshape(4, 2))
    return folder


@pytest.fixture(scope="module", autouse=True)
def pushed(teletensor, folder):
    return teletensor("push", "product", folder / "first", "--max-batch", 8)


def assert_one_line(result, words):
    assert (result.exit_code, result.stdout) == (1, "")
    assert re.fullmatch(f"Error: .*{words}.*", result.stderr.splitlines()[-1]), result.stderr


def test_push_shows_a_models_version_inputs_and_outputs(teletensor, pushed, http, hub):
    first, *rest = pushed.stdout.splitlines()
    assert first == f"product: stored; model; version: {hashlib.sha256(MODEL).hexdigest()}"
    assert rest[0].split() == ["input", "a=b", "float32", r"[rows\x1b[2J,", "2]"]
    assert len(rest) == 3
    assert http.get("/models/product").json()["max_batch"] == 8
    hub["me/both", "main"] = {"onnx/model.onnx": MODEL, "model.safetensors": WEIGHTS}
    again = teletensor("push", "product", "hf://me/both/onnx/model.onnx", "--max-batch", 8)
    assert again.stdout.startswith("product: already on the server; model;")
    assert "stored; tensors: 1;" in teletensor("push", "from-hub", "hf://me/both").stdout


def test_push_refuses_what_is_unclear(teletensor, folder, tmp_path):
    assert_one_line(teletensor("push", "x", folder / "second", "--precision=high"), "for models")
    assert_one_line(teletensor("push", "x", tmp_path), "neither an ONNX file nor safetensors")
    (tmp_path / "cut.onnx").write_bytes(MODEL[:-30])
    (tmp_path / "model.safetensors").write_bytes(WEIGHTS)
    assert_one_line(teletensor("push", "x", tmp_path), "both an ONNX file and safetensors")
    assert_one_line(teletensor("push", "x", tmp_path / "cut.onnx"), "(truncated|cut short)")
    assert teletensor("push", "x", tmp_path / "absent").exit_code == 2


@pytest.mark.parametrize(
    ("source", "ending"),
    [
        ("me/net-v1.5", "write hf://me/net-v1.5"),
        ("https://huggingface.co/me/net", "write hf://me/net"),
        ("https://huggingface.co/me/net/blob/main/onnx/a.onnx", "write hf://me/net/onnx/a.onnx"),
        ("https://hf.co/me/net/resolve/v2/a.onnx?download=true", "write hf://me/net@v2/a.onnx"),
        ("exports/a.onnx", "does not exist."),
    ],
)
def test_push_gives_the_address_for_a_link_or_a_bare_name(teletensor, source, ending):
    result = teletensor("push", "x", source)
    assert (result.exit_code, result.stderr.rstrip().endswith(ending)) == (2, True), result.stderr


def test_run_shows_and_saves_the_outputs(teletensor, folder, tmp_path):
    result = teletensor("run", "product", f"a=b={folder}/x=.npy", "-o", tmp_path / "out.npz")
    assert [" ".join(line.split()) for line in result.stdout.splitlines()] == [
        "file float32 [4, 2] 0.5 2 3.5 6 6.5 10 ...",
        r"minus\x1b[2J float32 [4, 2] -0.5 -2 -3.5 -6 -6.5 -10 ...",
    ]
    with np.load(tmp_path / "out.npz") as saved:
        assert list(saved) == ["file", f"minus{CLEAR}"]
        assert saved["file"].tolist() == [[0.5, 2], [3.5, 6], [6.5, 10], [9.5, 14]]


def test_a_profile_shares_the_time_out_by_op(teletensor, folder):
    result = teletensor("run", "product", f"a=b={folder}/x=.npy", "--profile")
    _, by_op, slowest, memory = result.stdout.split("\n\n")
    *shares, total = map(float, re.findall(r"([\d.]+)%$", by_op, re.MULTILINE))
    assert sum(shares) == pytest.approx(total, abs=0.5) == 100
    assert shares == sorted(shares, reverse=True)
    assert re.search("matmul|linear", by_op)
    assert "[4, 2]" in slowest
    assert "arena" in memory


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["prodcut"], "did you mean 'product'"),
        (["product"], "missing input a=b"),
        (["product", "x.npy"], "expected INPUT=FILE.npy"),
        (["product", "z={}/x=.npy"], "unknown input 'z'"),
        (["product", "a=b={}/x=.npy", "a=b={}/x=.npy"], "given twice"),
        (["product", "a=b={}/absent.npy"], "absent.npy: No such file"),
        (["product", "a=b={}/first"], "first as a .npy file"),
    ],
)
def test_run_gives_a_one_line_error(teletensor, folder, arguments, words):
    assert_one_line(teletensor("run", *(each.format(folder) for each in arguments)), words)


def test_ls_and_rm_cover_both_kinds(teletensor, folder, tmp_path):
    def listed():
        lines = teletensor("ls").stdout.splitlines()
        return [re.split("  +", line)[1:] for line in lines if line.startswith("twin ")]

    with zipfile.ZipFile(tmp_path / "archive", "w") as archive:
        archive.writestr("product.onnx", MODEL)
    teletensor("push", "twin", tmp_path / "archive")
    teletensor("push", "twin", folder / "second")
    (kind, _), weights = listed()
    assert (kind, weights) == ("model", ["weight set", "1.2 KiB"])
    assert_one_line(teletensor("rm", "twin"), "add --model or --weights")
    assert_one_line(teletensor("rm", "twim"), "did you mean 'twin'")
    assert teletensor("rm", "twin", "--model").stdout == "twin: removed the model\n"
    assert_one_line(teletensor("rm", "twin", "--model"), "unknown model 'twin'")
    assert listed() == [weights]
    assert teletensor("rm", "twin").stdout == "twin: removed the weight set\n"
    assert listed() == []
