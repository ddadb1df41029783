"""Put what an offline GPU host needs for tools/gpu_check.py into .gpu-kit/."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import wave
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KIT = ROOT / ".gpu-kit"
RECORDING = "recording.wav"
PYTHON_VERSION = "3.12"
PLATFORMS = ("manylinux_2_28_x86_64", "manylinux2014_x86_64")
MAX_MIB = 55
SPEECH = "/usr/share/pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb-0870.wav"


def check_recording(path: str) -> None:
    try:
        with wave.open(path) as sound:
            if sound.getsampwidth() != 2 or not sound.getnframes():
                raise wave.Error("it holds no 16-bit samples")
    except (OSError, EOFError, wave.Error) as error:
        sys.exit(
            f"error: cannot use {path} ({error}). Install Debian's pocketsphinx-testdata, or name "
            "a 16-bit WAV file: python tools/gpu_kit.py talk.wav"
        )


def download_wheels(folder: str) -> None:
    command = [
        *(sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"),
        f"--python-version={PYTHON_VERSION}",
        *(f"--platform={each}" for each in PLATFORMS),
        f"--requirement={ROOT / 'tools/gpu_kit.txt'}",
        f"--constraint={ROOT / 'constraints.txt'}",
        f"--dest={folder}",
    ]
    if subprocess.run(command).returncode:
        sys.exit("error: pip could not download the wheels")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wav", nargs="?", default=SPEECH, help="the recording for conv1d to filter")
    wav = parser.parse_args().wav
    check_recording(wav)
    # An earlier kit stays until the new one is complete.
    with tempfile.TemporaryDirectory() as draft:
        shutil.copyfile(wav, Path(draft, RECORDING))
        download_wheels(draft)
        mib = sum(each.stat().st_size for each in Path(draft).iterdir()) / 2**20
        if mib > MAX_MIB:
            sys.exit(f"error: the kit would have {mib:.1f} MiB, and may have {MAX_MIB}")
        shutil.rmtree(KIT, ignore_errors=True)
        KIT.mkdir()
        for each in Path(draft).iterdir():
            shutil.move(each, KIT)
    print(
        f"{KIT} has {mib:.1f} MiB. On the GPU host, run: python3 tools/gpu_check.py REPORT_FOLDER"
    )


if __name__ == "__main__":
    main()
