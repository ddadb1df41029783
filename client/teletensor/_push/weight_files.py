"""The body of a weight set's push: a safetensors file as it is, or shards merged into one."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from ..spec.dtypes import DType
from ..spec.errors import ArgumentError, Error, shown
from ..spec.safetensors import Entry, make_header, parse_header
from .sources import Source
from .upload import Payload, file_chunks, file_payload

_WEIGHTS, _INDEX = ".safetensors", ".safetensors.index.json"
_MAX_INDEX_BYTES = 2**26


class _Index(msgspec.Struct):
    # The name of each tensor's shard.
    weight_map: dict[str, str]


def is_safetensors(path: Path) -> bool:
    """Whether it starts as one: with a length of 8 bytes that is below 4 GiB, and then JSON."""
    with open(path, "rb") as file:
        return file.read(9)[4:] == b"\0\0\0\0{"


def find_weights(folder: Source) -> Path | None:
    """The folder's safetensors file, or the index of its shards."""
    usual = folder.folder.find(f"model{_WEIGHTS}") or folder.folder.find(f"model{_INDEX}")
    return usual or folder.only_file(_INDEX) or folder.only_file(_WEIGHTS)


def weights_payload(source: Source) -> Payload:
    path = source.file or find_weights(source)
    if path is None:
        raise ArgumentError(f"found neither model{_WEIGHTS} nor model{_INDEX} in {source.label}")
    if weight_map := _read_index(path):
        return _merged(source, weight_map)
    _read_entries(path)
    return file_payload(path)


def aligned_order(dtypes: Mapping[str, DType]) -> list[str]:
    """The order of a new file's tensors: widest dtype first, so that all are aligned."""
    return sorted(dtypes, key=lambda name: (-dtypes[name].itemsize, name))


def _read_index(path: Path) -> dict[str, str]:
    """Empty if the file is not an index, and its name does not say that it is JSON."""
    if os.path.getsize(path) > _MAX_INDEX_BYTES or is_safetensors(path):
        return {}
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Index).weight_map
    except (ValueError, RecursionError) as error:
        if path.suffix == ".json":
            raise ArgumentError(f"{path}: not a valid index of shards: {error}") from None
        return {}


def _read_entries(path: Path) -> dict[str, Entry]:
    with open(path, "rb") as file:
        try:
            return parse_header(file.read, os.fstat(file.fileno()).st_size)
        except Error as error:
            error.prefix(str(path))
            raise


def _merged(source: Source, weight_map: dict[str, str]) -> Payload:
    """The same tensors give the same bytes, however they are split into shards."""
    entries: dict[str, Entry] = {}
    paths: dict[str, Path] = {}
    for shard in sorted(set(weight_map.values())):
        path = source.named_by_file(shard, "shard", "invalid_argument")
        for name, entry in _read_entries(path).items():
            # Where several shards have a tensor, the index says which one counts.
            if weight_map.get(name, shard) == shard:
                entries[name], paths[name] = entry, path
    for name, shard in weight_map.items():
        if name not in entries:
            raise ArgumentError(f"{source.label}: its shard {shard!r} has no tensor {shown(name)}")
    names = aligned_order({name: entry.dtype for name, entry in entries.items()})
    header = make_header({name: (entries[name].dtype, entries[name].shape) for name in names})

    def chunks() -> Iterator[bytes]:
        yield header
        for name in names:
            yield from file_chunks(paths[name], entries[name].start, entries[name].end)

    return Payload(len(header) + sum(each.end - each.start for each in entries.values()), chunks)
