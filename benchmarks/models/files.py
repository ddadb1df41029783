"""The models' files. Each is downloaded or exported once."""

import importlib.metadata
import warnings
from collections.abc import Mapping
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download

EXPORTS = Path(__file__).parents[2] / ".cache" / "models"
MINILM = "Xenova/all-MiniLM-L6-v2"
VOICES, VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def minilm(file: str = "onnx/model.onnx") -> Path:
    return Path(hf_hub_download(MINILM, file))


def minilm_int8() -> Path:
    return minilm("onnx/model_quantized.onnx")


def piper(suffix: str = "") -> Path:
    return Path(hf_hub_download(VOICES, VOICE + suffix))


def silero_vad() -> Path:
    # Importing the package would need its dependencies, which are not installed.
    wheel = importlib.metadata.distribution("silero-vad")
    return Path(wheel.locate_file("silero_vad/data/silero_vad.onnx"))


def wav2vec2() -> Path:
    example = {"input_values": torch.zeros(1, 16_000)}
    return _exported("facebook/wav2vec2-base-960h", "Wav2Vec2ForCTC", example, ("batch", "samples"))


def resnet50() -> Path:
    example = {"pixel_values": torch.zeros(1, 3, 224, 224)}
    free = ("batch", None, "height", "width")
    return _exported("microsoft/resnet-50", "ResNetForImageClassification", example, free)


def distilgpt2() -> Path:
    example = {name: torch.ones(2, 8, dtype=int) for name in ("input_ids", "attention_mask")}
    free = ("batch", "tokens")
    return _exported("distilbert/distilgpt2", "GPT2LMHeadModel", example, free, use_cache=False)


class _Logits(torch.nn.Module):
    """A transformers model that takes the named inputs in order, and gives only its logits."""

    def __init__(self, model: torch.nn.Module, names: list[str], options: dict[str, bool]) -> None:
        super().__init__()
        self.model, self.names, self.options = model, names, options

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.options).logits


def _exported(
    repository: str,
    class_name: str,
    example: Mapping[str, torch.Tensor],
    free: tuple[str | None, ...],
    **options: bool,
) -> Path:
    """`free` has the names of every input's free dimensions, and None for a fixed one."""
    path = EXPORTS / f"{repository.partition('/')[2]}.onnx"
    if path.exists():
        return path
    import transformers

    transformers.logging.set_verbosity_error()
    model = getattr(transformers, class_name).from_pretrained(repository, dtype=torch.float32)
    axes = {axis: name for axis, name in enumerate(free) if name}
    EXPORTS.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".part")
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Logits(model, list(example), options).eval(),
            tuple(example.values()),
            unfinished,
            input_names=list(example),
            output_names=["logits"],
            dynamic_axes=dict.fromkeys(example, axes),
            dynamo=False,
        )
    return unfinished.rename(path)
