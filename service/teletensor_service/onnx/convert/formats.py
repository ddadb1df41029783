"""Naming the files that people mistake for an ONNX model, by their first bytes."""

import re

_EXPORT = "export the model to ONNX"
LFS_POINTER = "a Git LFS pointer, not the file that it stands for; run `git lfs pull`"
PYTORCH_FILE = f"a PyTorch pickle, as torch.save writes; {_EXPORT} with torch.onnx.export"
_SNIFFED_BYTES = 512
_LFS_SIGNATURE = b"version https://git-lfs"
# The first that matches counts. An ONNX file starts with the byte 8, which is not text.
_SIGNATURES = {
    re.escape(_LFS_SIGNATURE): LFS_POINTER,
    rb'.{4}\0{4}\{["}\s]': "a safetensors file, which has no graph; push it as weights",
    rb"\x80[\x02-\x05]": PYTORCH_FILE,
    rb"\x1f\x8b": "a gzip file; unpack it",
    rb"PK\x03\x04": "a zip archive within a zip archive; unpack it",
    rb"[^\x08].{256}ustar": "a tar archive; push the ONNX file, or a zip of it with its data",
    rb"GGUF": f"a GGUF file; {_EXPORT}",
    rb"\x89HDF": f"an HDF5 file, as Keras writes; {_EXPORT}",
    rb"\x93NUMPY": "a NumPy array file",
    rb".\0{3}TFL3": f"a TensorFlow Lite model; {_EXPORT}",
    rb".\0{3}ORTM": "in ONNX Runtime's own format; push the ONNX file that it was made from",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml)": (
        "a web page (HTML); download the file, not the page about it"
    ),
    rb'(\xef\xbb\xbf)?\s*[{\[]\s*["{}\[\]]': "JSON; push the bytes of the ONNX file itself",
    rb"--[\w-]+\r\nContent-": "a multipart form; send the file itself, as `curl -T` does",
    rb"[^\0-\x08\x0e-\x1f]+\Z": "text; push the bytes of the ONNX file itself",
}


def other_format(data: memoryview) -> str | None:
    start = bytes(data[:_SNIFFED_BYTES])
    matching = (name for each, name in _SIGNATURES.items() if re.match(each, start, re.DOTALL))
    return next(matching, None)


def is_lfs_pointer(data: memoryview) -> bool:
    return data[: len(_LFS_SIGNATURE)] == _LFS_SIGNATURE
