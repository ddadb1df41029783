"""`teletensor push`, which stores a model or a weight set."""

import os
import posixpath
from typing import Any

import click

from .. import _weights
from .._models import model
from .._models.signature import Signature, shape_text
from .._models.store import model_options
from .._push import hub, upload
from .._push.onnx_files import is_model, model_payload
from .._push.sources import HubFolder, Source, locate
from .._push.weight_files import find_weights, is_safetensors, weights_payload
from ..spec.codec import Message
from ..spec.dtypes import NAMES
from ..spec.errors import ArgumentError
from ..spec.names import parse_name
from ..spec.precision import PRECISIONS
from .common import ProgressBars, connected, server_options
from .tables import table


class _PathOrAddress(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value.startswith(hub.SCHEME):
            return value
        if not os.path.exists(value) and (address := hub.suggested_address(value)):
            self.fail(f"Path {value!r} does not exist. For Hugging Face, write {address}")
        return super().convert(value, param, ctx)


@click.command()
@click.argument("name")
@click.argument("source", type=_PathOrAddress(exists=True))
@click.option(
    "--precision",
    type=click.Choice(PRECISIONS),
    help="For a model: how far its float32 products may round.",
)
@click.option(
    "--max-batch",
    type=click.IntRange(min=1),
    metavar="ROWS",
    help="For a model whose rows are independent: join waiting calls, up to this many rows.",
)
@click.option("--shared", is_flag=True, help="For an admin: store it for every owner.")
@server_options()
def push(
    name: str,
    source: str,
    precision: str | None,
    max_batch: int | None,
    shared: bool,
    url: str | None,
    ca_file: str | None,
) -> None:
    """Store an ONNX model or safetensors weights as NAME.

    SOURCE is a file, a folder, or hf://OWNER/REPO[@REVISION][/PATH] on Hugging Face. Its content
    decides which of the two it is.
    """
    with connected(url, ca_file) as client, ProgressBars() as bars:
        parse_name("the name of a weight set or a model", name)
        found, options = locate(source), model_options(precision, max_batch)
        if holds_model := _holds_model(found):
            route, payload = model.route_of(name), model_payload(found)
        elif precision or max_batch:
            raise ArgumentError(f"--precision and --max-batch are for models; {source} holds none")
        else:
            route, payload, options = _weights.route_of(name), weights_payload(found), {}
        state = client._state
        description, was_sent = state.block_on(
            upload.push(state, route, payload, options, bars.show, shared=shared)
        )
    outcome = "stored" if was_sent else "already on the server"
    if shared:
        outcome += "; shared"
    if holds_model:
        click.echo(f"{name}: {outcome}; model; version: {description['version']}")
        click.echo(_signature_table(description))
    else:
        count = len(description["tensors"])
        click.echo(f"{name}: {outcome}; tensors: {count}; version: {description['version']}")


def _holds_model(source: Source) -> bool:
    """A file that is neither kind goes by its ending, so that the error is about what was meant."""
    if source.file is not None:
        if is_safetensors(source.file):
            return False
        return source.file.suffix == ".onnx" or is_model(source.file)
    has_weights = find_weights(source) is not None
    if has_weights and isinstance(source.folder, HubFolder):
        # Looking for a model there too would download it.
        return False
    has_model = bool(source.folder.names(".onnx"))
    if has_model == has_weights:
        kinds = "both an ONNX file and" if has_model else "neither an ONNX file nor"
        example = posixpath.join(source.label, "model.onnx" if has_model else "onnx/model.onnx")
        raise ArgumentError(
            f"found {kinds} safetensors weights in {source.label}; name a file, as in {example}"
        )
    return has_model


def _signature_table(description: Message) -> str:
    signature = Signature.parse(description)
    rows = [
        (f"  {side}", each.name, NAMES[each.dtype], shape_text(each.shape))
        for side, types in (("input", signature.inputs), ("output", signature.outputs))
        for each in types.values()
    ]
    return table(rows, text_columns=4)
