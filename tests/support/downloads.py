"""Files of real models from Hugging Face."""

import os

import pytest

MINILM = "Xenova/all-MiniLM-L6-v2"


def downloaded(repository, file):
    """The file's path. If it cannot be had, the test is skipped, or in CI fails."""
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(repository, file)
    except OSError:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"needs {repository} from Hugging Face")
