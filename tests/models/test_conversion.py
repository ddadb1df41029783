"""The files that a push takes and refuses, and the child process that converts them."""

import contextlib
import gzip
import os
import pickle
import select
import signal
import stat
import struct
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from support.model_files import (
    LIMITS,
    SEED_MODELS,
    as_bytes,
    convert,
    parse,
    with_external_data,
    zipped,
)
from support.patience import PATIENCE_SECONDS
from teletensor.spec.errors import Error, TooLargeError
from teletensor_service.onnx.conversion import convert_upload
from teletensor_service.onnx.model import ModelOptions
from teletensor_service.onnx.stored import read_model

MODEL = as_bytes(SEED_MODELS[0])
WEIGHTS = np.float32([1, 2, 3, 4]).tobytes()
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and Linux's limits")


def with_data(location="w", data=WEIGHTS, method=zipfile.ZIP_DEFLATED, **fields):
    return zipped({"m.onnx": with_external_data(location, **fields), "w": data}, method)


def symbolic_link(name):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


def with_last_entry_changed(archive, offset, number):
    """`offset` is that of a 4-byte field in the entry's record in the central directory."""
    changed = bytearray(archive)
    struct.pack_into("<I", changed, archive.rindex(b"PK\1\2") + offset, number)
    return bytes(changed)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("slash", "/\\")
def test_a_zip_may_have_folders_and_litter(method, slash):
    files = {
        "a/": b"",
        "a/é/Model.ONNX": with_external_data("./data/w.bin", offset=3, length=16),
        "a/e\u0301/data/w.bin": b"abc" + WEIGHTS + b"d",
        "a/é/._Model.ONNX": b"\0\5\26\7",
        "__MACOSX/a/._other.onnx": b"\0\5\26\7",
        "a/.DS_Store": b"\0",
        "Thumbs.db": b"\0",
    }
    archive = zipped({name.replace("/", slash): each for name, each in files.items()}, method)
    assert convert(archive).constants["w"].tolist() == [1, 2, 3, 4]


REFUSED = [
    (b"", "the file is empty"),
    (MODEL[: len(MODEL) // 2], "the file is truncated"),
    (POINTER, "Git LFS pointer"),
    (pickle.dumps({"w": 1}, 2), "PyTorch pickle"),
    (zipped({"model/data.pkl": b"\x80\2.", "model/version": b"3"}), "PyTorch pickle"),
    (safetensors.numpy.save({"w": np.ones(1)}), "safetensors file.*push it as weights"),
    (b"\n<!DOCTYPE html><html></html>", "web page"),
    (b'{"error": "Not found"}', "JSON"),
    (b"model.onnx", "is text"),
    (b'--a1\r\nContent-Disposition: form-data; name="f"\r\n\r\n' + MODEL, "multipart form"),
    (gzip.compress(MODEL, mtime=0), "gzip"),
    (bytes(100), "does not start as an ONNX file does"),
    (zipped({}), "no .onnx file"),
    (zipped({"a.onnx": MODEL, "b/c.onnx": MODEL}), r"several .onnx files \('a.onnx', 'b/c.onnx'\)"),
    (zipped({"a.onnx": MODEL, "./a.onnx": MODEL}), "two entries named 'a.onnx'"),
    (zipped({"a.onnx": POINTER}), "'a.onnx' is a Git LFS pointer"),
    (zipped({"a.onnx": MODEL})[:-30], "zip archive is truncated"),
    (zipped({"a.onnx": MODEL}, zipfile.ZIP_BZIP2), "another method than deflate"),
    (with_last_entry_changed(with_data(), 8, 1), "'w' is encrypted"),
    (with_data(method=zipfile.ZIP_STORED).replace(WEIGHTS, bytes(16)), "archive is .* damaged"),
    (as_bytes(with_external_data("w.bin")), "external data 'w.bin' is missing; push a zip"),
    (with_data("other"), "external data 'other' is missing"),
    (with_data(data=POINTER), "external data 'w' is a Git LFS pointer"),
    (as_bytes(with_external_data("../w")), "'../w' points outside the upload"),
    (with_data("a/../../w"), "points outside the upload"),
    (with_data("/w"), "points outside the upload"),
    (with_data("C:\\w"), "points outside the upload"),
    (with_data(offset=4), "points outside its external data"),
    (with_data(offset=-16), "points outside its external data"),
    (with_data(offset="x"), "not a number"),
    (with_data(length=8), "needs 16 bytes but has 8"),
    (zipped({"m.onnx": MODEL, "../w": b""}), "entry '../w' points outside the upload"),
    (zipped({"/m.onnx": MODEL}), "entry '/m.onnx' points outside the upload"),
    (zipped({"m.onnx": with_external_data("w"), symbolic_link("w"): b"../w"}), "symbolic link"),
]


@pytest.mark.parametrize(("body", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_a_bad_file_is_refused_with_its_cause(body, cause):
    with pytest.raises(Error, match=cause) as raised:
        convert(body)
    assert raised.value.code == "invalid_model"


def test_a_file_that_is_cut_anywhere_is_refused():
    proto = with_external_data("w")
    del proto.opset_import[1:]
    body = as_bytes(proto)
    for length in range(1, len(body)):
        with pytest.raises(Error, match="truncated"):
            convert(body[:length])


def test_an_archive_that_unpacks_past_the_quota_is_refused_whatever_it_declares():
    zeros = bytes(LIMITS.most_bytes + 1)
    understated = with_last_entry_changed(with_data(data=zeros), 24, len(WEIGHTS))
    for archive in (zipped({"m.onnx": MODEL, "unread": zeros}), understated):
        with pytest.raises(TooLargeError, match="archive unpacks to more than"):
            convert(archive)


def test_tensors_that_share_their_external_data_each_count_against_the_quota():
    proto = with_external_data("w")
    proto.graph.initializer[0].dims[0] = LIMITS.most_bytes // 6
    proto.graph.initializer.append(proto.graph.initializer[0])
    proto.graph.initializer[1].name = proto.graph.node[0].input[0] = "v"
    with pytest.raises(TooLargeError, match="tensors take more than"):
        convert(zipped({"m.onnx": proto, "w": bytes(LIMITS.most_bytes * 3 // 4)}))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("g (float[1, n] x) => (float[?, n] y) { y = Neg(x) }", "input 'x' has a fixed dim"),
        ("g (float[n] x) => (float[1] y) { y = ReduceSum(x) }", "output 'y' has a fixed dim"),
        ("g (float[n] x, float k) => (float[n] y) { y = Mul(x, k) }", "'k' has no dimension 0"),
        ("g (float[n] x) => (uint8[n] y) { y, s, z = DynamicQuantizeLinear(x) }", "quantizes"),
    ],
)
def test_max_batch_is_refused_where_calls_cannot_be_joined(text, cause):
    convert(parse(text))
    with pytest.raises(Error, match=cause) as raised:
        convert(parse(text), max_batch=4)
    assert raised.value.code == "invalid_argument"


@pytest.fixture
def source(tmp_path):
    return tmp_path / "upload"


def convert_in_child(source, **limits):
    with source.with_name("stored").open("w+b") as target:
        convert_upload(source, target, "ab", ModelOptions("tf32", 4), LIMITS._replace(**limits))
        return read_model(target)


def test_the_child_stores_the_model_without_importing_the_backends(source, monkeypatch):
    (source.parent / "numba.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(source.parent))
    source.write_bytes(MODEL)
    model = convert_in_child(source)
    assert (model.version, model.options) == ("ab", ("tf32", 4))
    assert [node.op_type for node in model.nodes] == ["Conv", "MaxPool", "ReduceSum"]


def test_the_child_s_refusal_keeps_its_class_and_its_message(source):
    source.write_bytes(MODEL)
    with pytest.raises(TooLargeError, match="100 are left of the disk quota"):
        convert_in_child(source, most_bytes=100)


@linux_only
def test_only_data_that_must_be_unpacked_counts_against_the_memory_limit(source):
    size = 2**25
    proto = parse("g (float[n] x) => (float[n] y) { y = Add(x, w) }")
    proto.graph.initializer.extend(with_external_data("w").graph.initializer)
    proto.graph.initializer[0].dims[0] = size // 4
    files = {"m.onnx": proto, "w": bytes(size)}
    limits = {"most_bytes": 2 * size, "memory_bytes": size // 2}
    source.write_bytes(zipped(files, zipfile.ZIP_STORED))
    assert convert_in_child(source, **limits).constants["w"].nbytes == size
    source.write_bytes(zipped(files))
    with pytest.raises(TooLargeError, match=f"more than {size // 2} bytes of memory"):
        convert_in_child(source, **limits)


def test_a_child_that_takes_too_long_is_ended(source):
    # Opening a pipe that nobody writes to never returns.
    os.mkfifo(source)
    with pytest.raises(TooLargeError, match=r"more than 0\.2 seconds"):
        convert_in_child(source, seconds=0.2)


def wait_for(find):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def limited_child(parent):
    """The id of the converter that `parent` has started, once it has set its own limits."""
    for listing in Path(f"/proc/{parent}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in listing.read_text().split():
                if f" {LIMITS.most_bytes} " in Path(f"/proc/{child}/limits").read_text():
                    return int(child)
    return None


@linux_only
@pytest.mark.parametrize(
    ("number", "code", "cause"),
    [(signal.SIGSEGV, "invalid_model", "crashed"), (signal.SIGKILL, "out_of_memory", "killed")],
)
def test_a_child_that_dies_is_a_coded_error(source, number, code, cause):
    os.mkfifo(source)
    with ThreadPoolExecutor() as threads:
        conversion = threads.submit(convert_in_child, source)
        os.kill(wait_for(lambda: limited_child(os.getpid())), number)
        with pytest.raises(Error, match=cause) as raised:
            conversion.result()
    assert raised.value.code == code


@linux_only
def test_the_child_ends_with_a_killed_server(source):
    os.mkfifo(source)
    program = (
        "import sys; from teletensor_service.onnx.conversion import *;"
        f"convert_upload(sys.argv[1], open(sys.argv[2], 'wb'), '', ModelOptions(), {LIMITS})"
    )
    with subprocess.Popen([sys.executable, "-c", program, source, f"{source}.stored"]) as server:
        try:
            child = os.pidfd_open(wait_for(lambda: limited_child(server.pid)))
        finally:
            server.kill()
    # Half of the child's own time limit, which would end it too.
    assert select.select([child], [], [], LIMITS.seconds / 2)[0]
    os.close(child)
