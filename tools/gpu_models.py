"""Time MiniLM and whisper-tiny over loopback, beside eager PyTorch in process on the same GPU.

    python tools/gpu_models.py python -m teletensor

Both are built from their configs, with random weights, and compute in strict float32. Each side
starts from arrays on the host and ends with its results there. It exits with 1 unless the results
agree, and CUDA graphs have served. tools/gpu_check.py runs it.
"""

import argparse
import importlib.machinery
import importlib.util
import itertools
import statistics
import sys
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch
import transformers
from gpu_server import served

import teletensor as tt

MINILM = {
    "hidden_size": 384,
    "num_hidden_layers": 6,
    "num_attention_heads": 12,
    "intermediate_size": 1536,
}
# The defaults of `WhisperConfig` are those of whisper-tiny.
WHISPER: dict[str, int] = {}
SMALL_MINILM = dict(zip(MINILM, (16, 2, 2, 32), strict=True)) | {"vocab_size": 99}
SMALL_WHISPER = {
    **{f"{side}_layers": 1 for side in ("encoder", "decoder")},
    **{f"{side}_ffn_dim": 24 for side in ("encoder", "decoder")},
    **{f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "decoder_start")},
    **{"d_model": 12, "vocab_size": 99, "max_source_positions": 10, "max_target_positions": 32},
}
PROMPT, TOKENS = [1, 2, 3, 4], 24
# A graph is captured in one of the first few calls.
WARM_UPS, ROUNDS, TURN_SECONDS = 8, 5, 0.2
# Relative to the result's norm.
TOLERANCE = 1e-4
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

Run = Callable[[], Any]


class LastHiddenState(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=ids, attention_mask=mask, token_type_ids=types)[0]


def minilm(client: tt.Client, sizes: dict[str, int]) -> tuple[Run, Run]:
    config = transformers.BertConfig(**sizes)
    module = LastHiddenState(transformers.BertModel(config, add_pooling_layer=False)).eval()
    ids = np.random.default_rng(0).integers(config.vocab_size, size=(1, 16))
    inputs = ids, np.ones_like(ids), np.zeros_like(ids)
    free = {name: {0: "batch", 1: "tokens"} for name in ("ids", "mask", "types")}
    example = tuple(map(torch.from_numpy, inputs))
    model = client.models.push("minilm", module, example=example, dynamic=free)
    module.to(DEVICE)

    @torch.inference_mode()
    def theirs() -> Any:
        return module(*(torch.from_numpy(each).to(DEVICE) for each in inputs)).cpu().numpy()

    return lambda: next(iter(model(*inputs).values())), theirs


def whisper(client: tt.Client, sizes: dict[str, int]) -> tuple[Run, Run]:
    """From a spectrogram to a fixed number of greedy tokens, since random weights never stop."""
    if importlib.util.find_spec("av") is None:
        # The package asks for it, but no audio file is read here.
        spec = importlib.machinery.ModuleSpec("av", None)
        sys.modules["av"] = mock.MagicMock(__spec__=spec, __version__="0")
    from teletensor.models.whisper import _decoder, _encoder, _layers, _search

    config = transformers.WhisperConfig(**sizes)
    model = transformers.WhisperModel(config).eval()
    # With the usual small weights, each token would only repeat the one before it.
    torch.nn.init.normal_(model.decoder.embed_positions.weight)
    arrays = {name: each.numpy() for name, each in model.state_dict().items()}
    root = _layers.Scope(client.weights.push("whisper", arrays))
    encode = _encoder.Encoder(
        root / "encoder", config.encoder_layers, config.encoder_attention_heads
    )
    decoder = _decoder.Decoder(
        client, root / "decoder", config.decoder_layers, config.decoder_attention_heads
    )
    vocabulary = SimpleNamespace(suppressed=[], suppressed_first=[])
    search = _search.Search(client, decoder, decoder.embeddings, vocabulary)
    shape = config.num_mel_bins, 2 * config.max_source_positions
    spectrogram = np.random.default_rng(0).standard_normal(shape, np.float32)
    model.to(DEVICE)

    def ours() -> Any:
        caches = decoder.listen(encode(client.tensor(spectrogram)))
        prefix = _search.Prefix(PROMPT, decoder.prefill(PROMPT, caches)[-1], caches)
        return tt.cat([*itertools.islice(search._picks(prefix, 0), TOKENS)]).numpy()

    @torch.inference_mode()
    def theirs() -> Any:
        audio = model.encoder(torch.from_numpy(spectrogram).to(DEVICE)[None])[0]
        picks, cache = [torch.tensor([PROMPT], device=DEVICE)], None
        for _ in range(TOKENS):
            step = model.decoder(
                picks[-1], encoder_hidden_states=audio, past_key_values=cache, use_cache=True
            )
            picks.append((step[0][:, -1:] @ model.decoder.embed_tokens.weight.T).argmax(-1))
            cache = step.past_key_values
        return torch.cat(picks[1:], 1)[0].cpu().numpy()

    return ours, theirs


def milliseconds(run: Run) -> float:
    """The median of a turn of calls."""
    times: list[float] = []
    while sum(times) < TURN_SECONDS:
        began = time.perf_counter()
        run()
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1e3


def race(name: str, ours: Run, theirs: Run) -> bool:
    """Print a row. It returns whether the first calls and a replay all gave PyTorch's result."""
    expected = theirs()
    error = max(np.linalg.norm(ours() - expected) for _ in range(WARM_UPS))
    error /= np.linalg.norm(expected)
    turns = [(milliseconds(ours), milliseconds(theirs)) for _ in range(ROUNDS)]
    our_time, their_time = map(statistics.median, zip(*turns, strict=True))
    print(
        f"{name}: {our_time:.2f} ms, PyTorch on {DEVICE} {their_time:.2f} ms, ratio "
        f"{their_time / our_time:.2f}; off by {error:.1e}"
    )
    return bool(error <= TOLERANCE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="tiny models, for the emulator")
    parser.add_argument("teletensor", nargs=argparse.REMAINDER, help="the command")
    arguments = parser.parse_args()
    sizes = (SMALL_MINILM, SMALL_WHISPER) if arguments.small else (MINILM, WHISPER)
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    with served(arguments.teletensor) as url, tt.connect(url) as client:
        agree = [
            race("MiniLM, 1 x 16", *minilm(client, sizes[0])),
            race(f"whisper-tiny, {TOKENS} tokens", *whisper(client, sizes[1])),
        ]
        print(paths := client.info()["devices"][0]["fast_paths"])
    if not all(agree):
        sys.exit("error: a result differs from PyTorch's")
    graphs = paths.get("graphs")
    if not (graphs and graphs["enabled"] and graphs["chosen"]):
        sys.exit("error: CUDA graphs have not served")


if __name__ == "__main__":
    main()
