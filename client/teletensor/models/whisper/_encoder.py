"""The encoder: from a spectrogram to one vector for every 20 ms."""

import teletensor as tt

from ._layers import Attention, FeedForward, LayerNorm, Scope


class Encoder:
    def __init__(self, scope: Scope, layers: int, heads: int) -> None:
        self.conv1 = scope["conv1.weight"], scope["conv1.bias"]
        self.conv2 = scope["conv2.weight"], scope["conv2.bias"]
        self.positions = scope["embed_positions.weight"]
        self.blocks = [_Block(scope / f"layers.{index}", heads) for index in range(layers)]
        self.norm = LayerNorm(scope / "layer_norm")

    @tt.compile
    def __call__(self, spectrogram: tt.Tensor) -> tt.Tensor:
        """[bands, 3000] to [1500, width]."""
        x = spectrogram.conv1d(*self.conv1, padding=1).gelu()
        x = x.conv1d(*self.conv2, stride=2, padding=1).gelu()
        x = x.t() + self.positions
        for block in self.blocks:
            x = block(x)
        return self.norm(x)


class _Block:
    def __init__(self, scope: Scope, heads: int) -> None:
        self.norm = LayerNorm(scope / "self_attn_layer_norm")
        self.attention = Attention(scope / "self_attn", heads)
        self.feed_forward = FeedForward(scope)

    def __call__(self, x: tt.Tensor) -> tt.Tensor:
        normed = self.norm(x)
        x = x + self.attention(normed, *self.attention.keys_and_values(normed))
        return x + self.feed_forward(x)
