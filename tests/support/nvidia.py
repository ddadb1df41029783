"""NVIDIA's headers and disassembler, which `make test-nvrtc` installs."""

import collections
import re
import subprocess
from pathlib import Path

import pytest

_FOLDER = Path(__file__).parents[2] / ".cache" / "nvidia"
_TOOLKIT = _FOLDER / "nvidia" / "cu13"
_CUTLASS = _FOLDER / "cutlass_library" / "source" / "include"
INCLUDES = [f"-I{each}" for each in (_CUTLASS, _TOOLKIT / "include", _TOOLKIT / "include" / "cccl")]

needs_nvidia_tools = pytest.mark.skipif(
    not (_FOLDER / "installed").exists(), reason="run `make test-nvrtc`"
)


def cute_struct(name):
    """The source of one of CuTe's wrappers of an instruction."""
    headers = (_CUTLASS / "cute" / "arch").glob("*_sm[78]*.hpp")
    text = "".join(each.read_text() for each in headers)
    return re.search(rf"^struct {name}\b.*?^}};", text, re.MULTILINE | re.DOTALL)[0]


def loops(cubin, kernel, folder):
    """For each loop in the kernel's machine code, how often each instruction occurs in it."""
    # CuPy drops a cubin's last byte, which is zero, as if it ended a string.
    (path := folder / "program.cubin").write_bytes(cubin + b"\0")
    command = [_TOOLKIT / "bin" / "nvdisasm", "--print-code", path]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    code = listing.partition(f".text.{kernel}:")[2].partition("//-----")[0]
    names, labels, found = [], {}, []
    for line in code.splitlines():
        if label := re.match(r"(\.L_x_\d+):", line):
            labels[label[1]] = len(names)
        elif instruction := re.search(r"\*/\s+(?:@\S+ )?([A-Z0-9_]+)", line):
            names.append(instruction[1])
            if (jump := re.search(r"BRA.*(\.L_x_\d+)", line)) and jump[1] in labels:
                found.append(collections.Counter(names[labels[jump[1]] :]))
    return found
