"""The decoder: from the tokens so far to the state that predicts the next."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import teletensor as tt

from ._layers import Attention, FeedForward, LayerNorm, Scope


class Cache(NamedTuple):
    """What one block keeps on the server between tokens. Each is [heads, positions, head width]."""

    text_keys: tt.Tensor
    text_values: tt.Tensor
    audio_keys: tt.Tensor
    audio_values: tt.Tensor


class Decoder:
    def __init__(self, client: tt.Client, scope: Scope, layers: int, heads: int) -> None:
        self.client = client
        self.embeddings = scope["embed_tokens.weight"]
        self.positions = scope["embed_positions.weight"]
        self.blocks = [_Block(scope / f"layers.{index}", heads) for index in range(layers)]
        self.norm = LayerNorm(scope / "layer_norm")
        order = client.arange(len(self.positions))
        self.causal = order[:, None] >= order

    def listen(self, audio: tt.Tensor) -> list[Cache]:
        """A cache for each block, with the encoder's output and no text yet."""
        caches = []
        for block in self.blocks:
            keys, values = block.audio_attention.keys_and_values(audio)
            heads, _, head_width = keys.shape
            text_keys, text_values = self.client.zeros((2, heads, len(self.positions), head_width))
            # Every token reads these through, so one copy that puts each head together pays.
            caches.append(Cache(text_keys, text_values, keys.contiguous(), values.contiguous()))
        return caches

    def __call__(self, tokens: tt.Tensor, start: int, caches: list[Cache]) -> tt.Tensor:
        """The [tokens, width] states of `tokens`, which follow the `start` that the caches hold."""
        end = start + len(tokens)
        mask = self.causal[start:end, :end] if len(tokens) > 1 else None
        x = tokens.embedding(self.embeddings) + self.positions[start:end]
        for block, cache in zip(self.blocks, caches, strict=True):
            x = block(x, start, cache, mask)
        return self.norm(x)

    def first_states(
        self, token: int, audio_mask: NDArray[np.bool_], caches: list[Cache]
    ) -> tt.Tensor:
        """The state of a first token, once for each row of a [rows, audio positions] mask."""
        rows, hears = len(audio_mask), self.client.tensor(audio_mask)
        alone = self.client.tensor(np.eye(rows, dtype=bool))
        x = self.client.tensor([token] * rows).embedding(self.embeddings) + self.positions[0]
        for block, cache in zip(self.blocks, caches, strict=True):
            x = block(x, 0, cache, alone, hears)
        return self.norm(x)


class _Block:
    def __init__(self, scope: Scope, heads: int) -> None:
        self.text_norm = LayerNorm(scope / "self_attn_layer_norm")
        self.text_attention = Attention(scope / "self_attn", heads)
        self.audio_norm = LayerNorm(scope / "encoder_attn_layer_norm")
        self.audio_attention = Attention(scope / "encoder_attn", heads)
        self.feed_forward = FeedForward(scope)

    def __call__(
        self,
        x: tt.Tensor,
        start: int,
        cache: Cache,
        mask: tt.Tensor | None,
        audio_mask: tt.Tensor | None = None,
    ) -> tt.Tensor:
        normed, end = self.text_norm(x), start + len(x)
        keys, values = cache.text_keys[:, :end], cache.text_values[:, :end]
        keys[:, start:], values[:, start:] = self.text_attention.keys_and_values(normed)
        x = x + self.text_attention(normed, keys, values, mask)
        x = x + self.audio_attention(
            self.audio_norm(x), cache.audio_keys, cache.audio_values, audio_mask
        )
        return x + self.feed_forward(x)
