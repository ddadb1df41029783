"""What the commands' options share: each flag is also a variable."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..engine.devices import default_cache_dir

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base ** (power + 1)
    for power, prefix in enumerate("kmgt")
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}


def parse_size(text: object) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?(?:e\+?\d+)?) *([a-z]*)", str(text).strip().lower())
    size = float(match[1]) * _UNITS.get(match[2], 0) if match else 0
    if not 1 <= size < math.inf:
        raise ValueError(f"{text!r} is not a size such as 1048576, 1e12, 500MB or 2GiB")
    return int(size)


def parse_seconds(text: str | float) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise ValueError(f"{text!r} is not a positive number of seconds")
    return int(seconds) if seconds.is_integer() else seconds


def parse_origin(text: str) -> str:
    if not re.fullmatch(r"\*|null|[A-Za-z][A-Za-z0-9+.-]*://[^/\s]+/?", text):
        raise ValueError(f"{text!r} is not an origin such as https://example.com:8443, or *")
    return text


def setting(flag: str, **options: Any) -> Decorator:
    variable = "TELETENSOR_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(
        flag, envvar=variable, show_envvar=True, **{"show_default": True, **options}
    )


cache_dir_setting = setting(
    "--cache-dir",
    type=click.Path(path_type=Path),
    default=default_cache_dir,
    show_default="~/.cache/teletensor",
    help="Where compiled kernels are kept.",
)
