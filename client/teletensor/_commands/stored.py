"""`teletensor ls` and `rm`, which cover both models and weight sets."""

import click

from .._client import Client
from ..spec.codec import Message
from ..spec.errors import ArgumentError, NotFoundError, unknown
from .common import connected, server_options
from .tables import size_text, table

_MODEL, _WEIGHT_SET = "model", "weight set"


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
