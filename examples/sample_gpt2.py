"""Continue a text with a GPT-2 model. Each token is sampled on the server, in one round trip.

It needs tokenizers, which the extra `whisper` installs.

python examples/sample_gpt2.py "The capital of France is" --tokens 20
"""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

import click
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import teletensor as tt
import teletensor.nn.functional as F


class GPT2:
    def __init__(self, client: tt.Client, name: str, length: int) -> None:
        """It has room for `length` tokens."""
        config = json.loads(Path(hf_hub_download(name, "config.json")).read_text())
        if length > config["n_positions"]:
            raise tt.ArgumentError(f"{name} takes {config['n_positions']} tokens; got {length}")
        pushed = client.weights.push(
            name.replace("/", "--"), hf_hub_download(name, "model.safetensors")
        )
        self.weights = {key.removeprefix("transformer."): each for key, each in pushed.items()}
        self.heads, self.order = config["n_head"], client.arange(length)
        shape = self.heads, length, config["n_embd"] // self.heads
        self.caches = [(client.zeros(shape), client.zeros(shape)) for _ in range(config["n_layer"])]

    def norm(self, x: tt.Tensor, name: str) -> tt.Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return F.layer_norm(x, weight.shape, weight, bias)

    def dense(self, x: tt.Tensor, name: str) -> tt.Tensor:
        return tt.addmm(self.weights[f"{name}.bias"], x, self.weights[f"{name}.weight"])

    def logits(self, tokens: tt.Tensor, positions: tt.Tensor) -> tt.Tensor:
        """For the token after the last. Earlier tokens are in the caches."""
        x = self.weights["wte.weight"][tokens] + self.weights["wpe.weight"][positions]
        mask = positions[:, None] >= self.order
        for layer, (keys, values) in enumerate(self.caches):
            qkv = self.dense(self.norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
            q, k, v = qkv.unflatten(1, (3 * self.heads, -1)).transpose(0, 1).chunk(3)
            keys.index_copy_(1, positions, k)
            values.index_copy_(1, positions, v)
            mixed = F.scaled_dot_product_attention(q, keys, values, mask)
            x = x + self.dense(mixed.transpose(0, 1).flatten(1), f"h.{layer}.attn.c_proj")
            hidden = self.dense(self.norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc")
            x = x + self.dense(F.gelu(hidden, approximate="tanh"), f"h.{layer}.mlp.c_proj")
        return F.linear(self.norm(x[-1], "ln_f"), self.weights["wte.weight"])

    @tt.compile
    def sample(self, tokens: tt.Tensor, positions: tt.Tensor, top_k: int) -> tt.Tensor:
        best, candidates = self.logits(tokens, positions).topk(top_k)
        return candidates[tt.multinomial(best.softmax(0), 1)]


def generate(client: tt.Client, model: GPT2, prompt: list[int], top_k: int) -> Iterator[int]:
    tokens, start = client.tensor(prompt), 0
    while (end := start + len(tokens)) < len(model.order):
        tokens, start = model.sample(tokens, model.order[start:end], top_k), end
        yield tokens.item()


@click.command(help=__doc__)
@click.argument("prompt")
@click.option("--tokens", type=click.IntRange(1), default=40, show_default=True)
@click.option("--top-k", type=click.IntRange(1), default=50, show_default=True)
@click.option("--seed", type=int, help="The same seed gives the same text.")
@click.option("--model", default="distilbert/distilgpt2", show_default=True)
@click.option("--url", envvar="TELETENSOR_URL", show_default="http://127.0.0.1:8000")
def main(
    prompt: str, tokens: int, top_k: int, seed: int | None, model: str, url: str | None
) -> None:
    try:
        tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
        end = tokenizer.token_to_id("<|endoftext|>")
        given = tokenizer.encode(prompt).ids or [end]
        with tt.connect(url) as client:
            if seed is not None:
                client.manual_seed(seed)
            sampled = generate(client, GPT2(client, model, len(given) + tokens), given, top_k)
            text = tokenizer.decode([*given, *itertools.takewhile(end.__ne__, sampled)])
    except (tt.Error, OSError) as error:
        raise click.ClickException(str(error)) from None
    click.echo(text)


if __name__ == "__main__":
    main()
