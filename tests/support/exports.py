"""Small ONNX exports of transformers' architectures, with random weights. They need PyTorch."""

import hashlib
import importlib.metadata
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

FOLDER = Path(__file__).parents[2] / ".cache" / "exports"
VOCABULARY = 50


class Architecture(NamedTuple):
    model_class: str
    config: dict
    # From a batch size and a length, the arrays that `forward` takes, by name.
    inputs: Callable[[int, int], dict]
    # Calls the model on those, and gives a tensor. Without one, it is the model's first output.
    call: Callable | None = None
    # The batch and length that it is traced with, and two others.
    sizes: tuple = ((2, 9), (1, 5), (3, 21))


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def tokens(batch, length):
    """The second row, if any, ends in padding."""
    ids = np.random.default_rng(length).integers(VOCABULARY, size=(batch, length))
    mask = np.ones_like(ids)
    mask[1:2, length // 2 :] = 0
    return {"input_ids": ids, "attention_mask": mask}


def pictures(batch, side):
    return {"pixel_values": noise(batch, 3, side, side + 8)}


def encodec_round_trip(model, input_values):
    codes = model.quantizer.encode(model.encoder(input_values))
    return model.decoder(model.quantizer.decode(codes))


TRANSFORMER = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
}
TEXT = {"vocab_size": VOCABULARY, "bos_token_id": 1, "eos_token_id": 2, "use_cache": False}
ARCHITECTURES = {
    "wav2vec2": Architecture(
        "Wav2Vec2ForCTC",
        TRANSFORMER
        | {"conv_dim": (8, 8, 8), "conv_kernel": (10, 3, 2), "conv_stride": (5, 2, 2)}
        | {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2},
        lambda batch, length: {"input_values": noise(batch, length)},
        sizes=((2, 400), (1, 333), (3, 1000)),
    ),
    "DistilBERT": Architecture(
        "DistilBertForSequenceClassification",
        TEXT | {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24, "num_labels": 5},
        tokens,
    ),
    "GPT-2": Architecture(
        "GPT2LMHeadModel", TEXT | {"n_embd": 16, "n_layer": 2, "n_head": 2}, tokens
    ),
    "Llama": Architecture(
        "LlamaForCausalLM",
        TEXT | TRANSFORMER | {"num_attention_heads": 4, "num_key_value_heads": 2},
        tokens,
    ),
    "T5": Architecture(
        "T5ForConditionalGeneration",
        TEXT | {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 2, "num_heads": 2},
        lambda batch, length: (
            tokens(batch, length) | {"decoder_input_ids": tokens(batch, length - 2)["input_ids"]}
        ),
    ),
    # It takes twice as many frames as it has positions, so only its batch size is free.
    "Whisper's encoder": Architecture(
        "WhisperModel",
        {"d_model": 16, "encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 24}
        | {"decoder_layers": 0, "num_mel_bins": 10, "max_source_positions": 25},
        lambda batch, length: {"input_features": noise(batch, 10, length)},
        lambda model, input_features: model.encoder(input_features)[0],
        sizes=((2, 50), (1, 50), (3, 50)),
    ),
    "ResNet": Architecture(
        "ResNetForImageClassification",
        {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 2], "num_labels": 5},
        pictures,
        sizes=((2, 32), (1, 16), (3, 29)),
    ),
    "ViT": Architecture(
        "ViTForImageClassification",
        TRANSFORMER | {"image_size": 16, "patch_size": 4, "num_labels": 5},
        pictures,
        lambda model, pixel_values: model(pixel_values, interpolate_pos_encoding=True)[0],
        sizes=((2, 16), (1, 12), (3, 28)),
    ),
    "EnCodec": Architecture(
        "EncodecModel",
        {"hidden_size": 8, "num_filters": 4, "upsampling_ratios": [4, 2], "codebook_size": 16}
        | {"sampling_rate": 800, "target_bandwidths": [1.2]},
        lambda batch, length: {"input_values": noise(batch, 1, length)},
        encodec_round_trip,
        sizes=((2, 100), (1, 64), (3, 203)),
    ),
    # Piper's architecture. The length of its speech depends on the tokens' values.
    "VITS": Architecture(
        "VitsModel",
        TEXT
        | TRANSFORMER
        | {"ffn_dim": 24, "flow_size": 8, "noise_scale": 0.0, "noise_scale_duration": 0.0}
        | {"duration_predictor_num_flows": 2, "depth_separable_num_layers": 1}
        | {"prior_encoder_num_flows": 1, "prior_encoder_num_wavenet_layers": 2}
        | {"upsample_initial_channel": 16, "upsample_rates": [4, 2]}
        | {"upsample_kernel_sizes": [8, 4], "resblock_kernel_sizes": [3]}
        | {"resblock_dilation_sizes": [[1, 3]], "posterior_encoder_num_wavenet_layers": 1},
        tokens,
        sizes=((2, 9), (1, 7), (3, 21)),
    ),
}


def exported(name, *, dynamo=False):
    """The file, which is kept until this module, PyTorch or transformers changes."""
    versions = [importlib.metadata.version(each) for each in ("torch", "transformers")]
    key = hashlib.sha256(repr((name, dynamo, versions)).encode() + Path(__file__).read_bytes())
    folder = FOLDER / key.hexdigest()[:16]
    if not folder.exists():
        # The default exporter writes external data, so a whole folder is moved into place.
        unfinished = folder.with_suffix(f".{os.getpid()}")
        unfinished.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings(action="ignore"):
            _export(ARCHITECTURES[name], unfinished / "model.onnx", dynamo)
        unfinished.rename(folder)
    return folder / "model.onnx"


def _random_model(architecture):
    """Biases of 0, scales of 1 and tiny weights, as transformers makes them, would hide faults."""
    import torch
    import transformers

    torch.manual_seed(0)
    model_class = getattr(transformers, architecture.model_class)
    model = model_class(model_class.config_class(**architecture.config))
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 2)
        elif tensor.is_floating_point() and tensor.ndim == 1:
            tensor.add_(0.1 * torch.randn_like(tensor))
        elif tensor.is_floating_point() and tensor.ndim and tensor[0].numel() > 1:
            tensor.normal_(0, tensor[0].numel() ** -0.5)
    return model


def _export(architecture, path, dynamo):
    import torch

    example, first, second = (architecture.inputs(*size) for size in architecture.sizes)
    call = architecture.call or (lambda model, **inputs: model(**inputs)[0])

    class InOrder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = _random_model(architecture)

        def forward(self, *inputs):
            return call(self.model, **dict(zip(example, inputs, strict=True)))

    free = {
        name: [axis for axis, size in enumerate(array.shape) if size != second[name].shape[axis]]
        for name, array in first.items()
    }
    if dynamo:
        shapes = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in free.values())
        options = {"dynamic_shapes": (shapes,), "verbose": False}
    else:
        options = {"dynamic_axes": free}
    arguments = tuple(map(torch.from_numpy, example.values()))
    with torch.no_grad():
        torch.onnx.export(
            InOrder().eval(), arguments, path, input_names=[*example], dynamo=dynamo, **options
        )
