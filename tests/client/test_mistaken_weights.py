"""Files that people push in the belief that they are safetensors."""

import gzip
import io
import json
import pickle

import numpy as np
import pytest

import teletensor as tt
from support.wire import assert_error


def saved(save):
    file = io.BytesIO()
    save(file, np.ones(2))
    return file.getvalue()


POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'7e' * 32}\nsize 151061672\n"
FILES = {
    "Git LFS pointer.*git lfs pull": POINTER.encode(),
    "web page": b"<!doctype html>\n<html></html>",
    "zip archive": saved(np.savez),
    "NumPy array": saved(np.save),
    # PyTorch's older format starts with this number.
    "pickle": pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2),
    "GGUF": b"GGUF\3\0\0\0" + bytes(16),
    "gzip": gzip.compress(bytes(100), mtime=1_700_000_000),
    "index of a sharded model": json.dumps({"weight_map": {}}, indent=2).encode(),
}


@pytest.mark.parametrize("words", FILES)
def test_both_ends_say_what_the_file_is(client, http, tmp_path, words):
    (tmp_path / "model.safetensors").write_bytes(FILES[words])
    with pytest.raises(tt.ArgumentError, match=f"model.safetensors: .*{words}"):
        client.weights.push("mistaken", tmp_path / "model.safetensors")
    reply = http.put("/weights/mistaken", content=FILES[words])
    assert_error(reply, 422, "invalid_argument", *words.split(".*"))
