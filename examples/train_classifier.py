"""Train a conv net to tell shapes apart in noisy pictures. Each training step is one compiled call.

python examples/train_classifier.py --steps 100
"""

import itertools
from typing import Any

import click
import numpy as np

import teletensor as tt
import teletensor.nn.functional as F

SIDE, BATCH, CLASSES = 28, 64, 4
CHANNELS = (1, 16, 32)


def pictures(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Rings, squares, crosses and diamonds of any size and place, and their labels."""
    labels, radius = rng.integers(CLASSES, size=count), rng.uniform(5, 9, (count, 1, 1))
    y, x = abs(np.mgrid[:SIDE, :SIDE][:, None] - rng.uniform(10, SIDE - 10, (2, count, 1, 1)))
    cross = np.where(np.maximum(x, y) < radius, np.minimum(x, y), SIDE)
    distances = np.stack(
        [np.hypot(x, y) - radius, np.maximum(x, y) - radius, cross, x + y - radius]
    )
    drawn = abs(distances[labels, np.arange(count)]) < 1
    return (drawn + rng.normal(0, 0.3, drawn.shape)).astype(np.float32)[:, None], labels


class Classifier:
    def __init__(self, client: tt.Client) -> None:
        def random(*shape: int) -> tt.Tensor:
            return (client.randn(shape) / np.prod(shape[1:]) ** 0.5).requires_grad_()

        self.blocks: list[dict[str, Any]] = [
            {
                "kernel": random(width, before, 3, 3),
                "weight": client.ones(width, requires_grad=True),
                "bias": client.zeros(width, requires_grad=True),
                "running": (client.zeros(width), client.ones(width)),
            }
            for before, width in itertools.pairwise(CHANNELS)
        ]
        self.head = random(CLASSES, CHANNELS[-1] * (SIDE // 4) ** 2)
        trained = [each[name] for each in self.blocks for name in ("kernel", "weight", "bias")]
        self.optimizer = tt.optim.Adam([*trained, self.head], lr=3e-3)

    def __call__(self, x: tt.Tensor, training: bool = False) -> tt.Tensor:
        for block in self.blocks:
            x = F.conv2d(x, block["kernel"], padding=1)
            mean, variance = block["running"]
            x = F.batch_norm(x, mean, variance, block["weight"], block["bias"], training)
            x = F.max_pool2d(F.relu(x), 2)
        return F.linear(F.dropout(x.flatten(1), 0.25, training), self.head)

    @tt.compile
    def train_step(self, x: tt.Tensor, labels: tt.Tensor) -> tt.Tensor:
        self.optimizer.zero_grad()
        loss = F.cross_entropy(self(x, training=True), labels)
        loss.backward()
        self.optimizer.step()
        return loss


@click.command(help=__doc__)
@click.option("--steps", type=click.IntRange(1), default=100, show_default=True)
@click.option("--url", envvar="TELETENSOR_URL", show_default="http://127.0.0.1:8000")
def main(steps: int, url: str | None) -> None:
    rng = np.random.default_rng(0)
    try:
        with tt.connect(url) as client:
            client.manual_seed(0)
            model = Classifier(client)
            for _ in range(steps):
                loss = model.train_step(*map(client.tensor, pictures(rng, BATCH)))
            x, labels = map(client.tensor, pictures(rng, 512))
            with tt.no_grad():
                accuracy = (model(x).argmax(1) == labels).float().mean()
            click.echo(f"Loss {loss:.3f}; {accuracy:.1%} of new pictures are right.")
    except tt.Error as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
