"""`teletensor push`, `ls` and `rm`, which cover both models and weight sets."""

import posixpath
from typing import Any

import click

from .. import _weights
from .._client import Client
from .._models import model
from .._models.signature import Signature, shape_text
from .._models.store import model_options
from .._push import hub, upload
from .._push.onnx_files import is_model, model_payload
from .._push.sources import HubFolder, Source, locate
from .._push.weight_files import find_weights, is_safetensors, weights_payload
from ..spec.codec import Message
from ..spec.dtypes import NAMES
from ..spec.errors import ArgumentError, NotFoundError, unknown
from ..spec.names import parse_name
from ..spec.precision import PRECISIONS
from .common import ProgressBars, connected, server_options
from .tables import size_text, table

_MODEL, _WEIGHT_SET = "model", "weight set"


class _PathOrAddress(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if str(value).startswith(hub.SCHEME) else super().convert(value, param, ctx)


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


@click.command()
@click.option("--shared", is_flag=True, help="List the shared ones, in place of your own.")
@server_options()
def ls(shared: bool, url: str | None, ca_file: str | None) -> None:
    """List the stored models and weight sets."""
    with connected(url, ca_file) as client:
        stores = _listings(client, shared)
    rows = [
        (name, kind, size_text(fields["bytes"]))
        for kind, stored in stores.items()
        for name, fields in stored.items()
    ]
    click.echo(table([("Name", "Kind", "Size"), *sorted(rows)], text_columns=2))


@click.command()
@click.argument("name")
@click.option("--model", "of_model", is_flag=True, help="Remove the model of this name.")
@click.option("--weights", "of_weights", is_flag=True, help="Remove the weight set of this name.")
@click.option("--shared", is_flag=True, help="For an admin: remove the shared one.")
@server_options()
def rm(
    name: str, of_model: bool, of_weights: bool, shared: bool, url: str | None, ca_file: str | None
) -> None:
    """Remove the model or the weight set NAME."""
    with connected(url, ca_file) as client:
        stores = _listings(client, shared)
        if not shared and not _kinds(name, stores) and _kinds(name, _listings(client, True)):
            raise NotFoundError(f"{name} is not yours but shared; an admin may add --shared")
        kinds = [_MODEL] * of_model + [_WEIGHT_SET] * of_weights or [_only_kind(name, stores)]
        for kind in kinds:
            if name not in stores[kind]:
                raise NotFoundError(unknown(kind, name, stores[kind]))
        for kind in kinds:
            (client.models.delete if kind == _MODEL else client.weights.delete)(name, shared=shared)
            click.echo(f"{name}: removed the {'shared ' * shared}{kind}")


def _listings(client: Client, shared: bool) -> dict[str, Message]:
    return {
        _MODEL: client.models.list(shared=shared),
        _WEIGHT_SET: client.weights.list(shared=shared),
    }


def _kinds(name: str, stores: dict[str, Message]) -> list[str]:
    return [kind for kind, stored in stores.items() if name in stored]


def _only_kind(name: str, stores: dict[str, Message]) -> str:
    kinds = _kinds(name, stores)
    if not kinds:
        names = [each for stored in stores.values() for each in stored]
        raise NotFoundError(unknown("model or weight set", name, names))
    if len(kinds) > 1:
        raise ArgumentError(f"{name} is both a model and a weight set; add --model or --weights")
    return kinds[0]
