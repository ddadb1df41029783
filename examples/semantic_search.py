"""Find the lines of a text file that are nearest in meaning to a query, with MiniLM.

It needs tokenizers, which the extra `whisper` installs.

python examples/semantic_search.py notes.txt "What do I need for the trip?" --top-k 3
"""

from typing import TextIO

import click
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import teletensor as tt
import teletensor.nn.functional as F

MINILM = "Xenova/all-MiniLM-L6-v2"
BATCH, MOST_TOKENS = 32, 256


class Embedder:
    def __init__(self, client: tt.Client) -> None:
        self.client = client
        self.model = client.models.push("minilm", f"hf://{MINILM}/onnx/model.onnx")
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(MOST_TOKENS)

    def __call__(self, texts: list[str]) -> tt.Tensor:
        """A row of length 1 for each text. The inputs are Tensors, so it stays on the server."""
        encoded = self.tokenizer.encode_batch(texts)
        ids = self.client.tensor([each.ids for each in encoded])
        mask = self.client.tensor([each.attention_mask for each in encoded])
        outputs = self.model(input_ids=ids, attention_mask=mask, token_type_ids=tt.zeros_like(ids))
        # The mask keeps the padding out of the sum over each text's tokens.
        return F.normalize((outputs["last_hidden_state"] * mask[:, :, None]).sum(1))


@click.command(help=__doc__)
@click.argument("file", type=click.File(encoding="utf-8-sig"))
@click.argument("query")
@click.option("--top-k", type=click.IntRange(1), default=5, show_default=True)
@click.option("--url", envvar="TELETENSOR_URL", show_default="http://127.0.0.1:8000")
def main(file: TextIO, query: str, top_k: int, url: str | None) -> None:
    try:
        lines = [line.strip() for line in file if line.strip()]
    except UnicodeDecodeError:
        raise click.ClickException(f"{file.name} is not UTF-8; save it as that") from None
    if not lines:
        raise click.ClickException(f"{file.name} holds no text")
    try:
        with tt.connect(url) as client:
            embed = Embedder(client)
            index = tt.cat([embed(lines[at : at + BATCH]) for at in range(0, len(lines), BATCH)])
            similarities = index @ embed([query])[0]
            scores, rows = client.fetch(*similarities.topk(min(top_k, len(lines))))
    except (tt.Error, OSError) as error:
        raise click.ClickException(str(error)) from None
    for score, row in zip(scores, rows, strict=True):
        click.echo(f"{score:.3f}  {lines[row]}")


if __name__ == "__main__":
    main()
