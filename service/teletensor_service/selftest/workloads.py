"""The shapes that the self-test and the benchmarks time."""

from typing import NamedTuple


class Conv(NamedTuple):
    input: tuple[int, int, int]
    kernel: tuple[int, int, int]
    stride: int = 1
    padding: int = 0
    dilation: int = 1
    groups: int = 1

    def scalars(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in self._fields[2:]}

    def is_slow_in_pytorch(self) -> bool:
        """Whether this is a lone long filter, for which PyTorch takes seconds on a CPU."""
        return self.kernel[:2] == (1, 1) and self.kernel[2] >= 256


DENSE = {
    "whisper-1": Conv((1, 80, 3000), (384, 80, 3), 1, 1),
    "whisper-2": Conv((1, 384, 3000), (384, 384, 3), 2, 1),
    "wav2vec2-in": Conv((1, 1, 160000), (512, 1, 10), 5),
    "wav2vec2-pos": Conv((1, 768, 500), (768, 48, 128), 1, 64, 1, 16),
    "vocoder": Conv((1, 128, 8192), (128, 128, 7), 1, 9, 3),
    "tcn": Conv((32, 64, 256), (64, 64, 3), 1, 1),
    "pointwise": Conv((8, 256, 512), (512, 256, 1)),
}
CONVS = {
    **DENSE,
    "conformer": Conv((8, 256, 1000), (256, 1, 31), 1, 15, 1, 256),
    "mamba": Conv((1, 1536, 2048), (1536, 1, 4), 1, 3, 1, 1536),
    "fir": Conv((4, 1, 160000), (1, 1, 1025), 1, 512),
}
# The input of clamp, and of the transposed copy.
SQUARE = (4096, 4096)
# The input of the copy that permutes it to (0, 2, 1, 3).
HEADS = (8, 1500, 6, 64)
TABLE, IDS = (51865, 384), 32768
# These are Whisper-tiny's encoder positions, width, heads and vocabulary size.
TRANSFORMER = 1500, 384, 6, 51865
# The side of the square matrices that each of a GPU's paths multiplies.
MATMUL_SIDE = 4096
