"""`teletensor selftest`."""

from pathlib import Path

import click

from teletensor.spec.errors import Error
from teletensor.spec.ops import OPS
from teletensor.spec.placement import parse_device

from ..engine import Engine, Limits
from ..engine.devices import Devices
from ..settings import cache_dir_setting, setting
from .checks import check_op
from .runner import Runner
from .timing import print_times


@click.command()
@setting("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
@cache_dir_setting
@click.option("--only", type=click.Choice(["checks", "times"]), help="Leave the other half out.")
def selftest(device: str, cache_dir: Path, only: str | None) -> None:
    """Check and time a device's kernels.

    Each is compared with a plain NumPy version, and timed beside PyTorch if that is installed.
    """
    try:
        named = None if device.lower() == "auto" else parse_device(device.lower())
        devices = Devices((named or "auto").partition(":")[0], cache_dir.expanduser())
        runner = Runner(Engine(devices, Limits()), devices.find(named))
    except Error as error:
        raise click.ClickException(str(error)) from None
    why = "" if named else f" Why: {devices.reason}."
    click.echo(f"Device: {runner.backend.summary()}.{why}\n")
    if only != "times":
        _check_ops(runner)
    if only != "checks":
        try:
            print_times(runner)
        except Error as error:
            passed = "" if only else "the checks passed, but "
            raise click.ClickException(f"{passed}timing failed: {error}") from None


def _check_ops(runner: Runner) -> None:
    failed, width = 0, max(map(len, OPS))
    for op in OPS.values():
        count, failures = check_op(runner, op)
        click.echo(f"{op.name:<{width}}{count - len(failures):>5} of {count} checks passed")
        for failure in failures:
            click.echo(f"  FAILED {failure}")
        failed += len(failures)
        if fault := runner.backend.fault():
            raise click.ClickException(fault)
    if failed:
        raise click.ClickException(f"{failed} checks failed")
