"""The decoder: from the tokens so far to the state that predicts the next."""

from collections.abc import Sequence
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
        self.order = client.arange(len(self.positions))

    @tt.compile
    def listen(self, audio: tt.Tensor) -> list[Cache]:
        """A cache for each block, with the encoder's output and no text yet."""
        heads, width = self.blocks[0].text_attention.heads, audio.shape[1]
        shape, caches = (heads, len(self.positions), width // heads), []
        for block in self.blocks:
            text = self.client.zeros(shape), self.client.zeros(shape)
            keys, values = block.audio_attention.keys_and_values(audio)
            # Every token reads these through, so one copy that puts each head together pays.
            caches.append(Cache(*text, keys.contiguous(), values.contiguous()))
        return caches

    def __call__(
        self, tokens: tt.Tensor, start: tt.Tensor | int, caches: list[Cache], length: int
    ) -> tt.Tensor:
        """The [tokens, width] states of `tokens`, which follow the `start` that the caches hold.

        Attention reads the caches' first `length` positions, and masks those that lie ahead.
        """
        places = self.order.narrow(0, start, len(tokens))
        x = tokens.embedding(self.embeddings) + places.embedding(self.positions)
        mask = places[:, None] >= self.order[:length]
        for block, cache in zip(self.blocks, caches, strict=True):
            x = block(x, places, cache, mask)
        return self.norm(x)

    def prefill(
        self, prompt: list[int], caches: list[Cache], audio_masks: Sequence[NDArray[np.bool_]] = ()
    ) -> tt.Tensor:
        """The prompt's states, followed by one more state for each mask of the audio's positions.

        That is the state of the prompt's first token if it attends only to what the mask lets in.
        """
        if not audio_masks:
            return self._prefill(self.client.tensor(prompt), caches)
        order = [*range(len(prompt)), *[0] * len(audio_masks)]
        tokens, positions = self.client.tensor([[prompt[index] for index in order], order])
        text = np.eye(len(order), dtype=bool)
        text[: len(prompt), : len(prompt)] = np.tri(len(prompt))
        audio = np.stack([*[np.ones_like(audio_masks[0])] * len(prompt), *audio_masks])
        masks, count = self.client.tensor(np.hstack([text, audio])), len(order)
        x = tokens.embedding(self.embeddings) + positions.embedding(self.positions)
        for block, cache in zip(self.blocks, caches, strict=True):
            x = block(x, self.order[:count], cache, masks[:, :count], masks[:, count:])
        return self.norm(x)

    @tt.compile
    def _prefill(self, prompt: tt.Tensor, caches: list[Cache]) -> tt.Tensor:
        return self(prompt, 0, caches, len(prompt))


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
        places: tt.Tensor,
        cache: Cache,
        mask: tt.Tensor,
        audio_mask: tt.Tensor | None = None,
    ) -> tt.Tensor:
        normed, length = self.text_norm(x), mask.shape[1]
        new_keys, new_values = self.text_attention.keys_and_values(normed)
        keys = cache.text_keys.index_copy_(1, places, new_keys)[:, :length]
        values = cache.text_values.index_copy_(1, places, new_values)[:, :length]
        x = x + self.text_attention(normed, keys, values, mask)
        x = x + self.audio_attention(
            self.audio_norm(x), cache.audio_keys, cache.audio_values, audio_mask
        )
        return x + self.feed_forward(x)
