"""`teletensor selftest`."""

from pathlib import Path

import click

from teletensor.spec.errors import Error
from teletensor.spec.ops import OPS
from teletensor.spec.placement import parse_device

from ..backends.cuda import CudaBackend
from ..backends.cuda.path_status import PathStatus
from ..engine import Engine, Limits
from ..engine.devices import Devices
from ..selftest.checks import check_op
from ..selftest.runner import Runner
from ..selftest.timing import print_times
from .settings import cache_dir_setting, setting


@click.command()
@setting("--device", default="auto", help="auto, cpu, cuda, cuda:N or webgpu.")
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
    for warning in devices.warnings:
        click.echo(f"Warning: {warning}.", err=True)
    if only != "times":
        _check_ops(runner)
    if only != "checks":
        try:
            print_times(runner)
        except Error as error:
            passed = "" if only else "the checks passed, but "
            raise click.ClickException(f"{passed}timing failed: {error}") from None
    if isinstance(runner.backend, CudaBackend):
        _report_fast_paths(runner.backend.fast_paths)


def _report_fast_paths(status: PathStatus) -> None:
    """A path that has failed fails the self-test, although a server would work without it."""
    if paths := status.describe():
        click.echo()
    for name, path in paths.items():
        state = "FAILED, and plain kernels serve" if name in status.failed else "off"
        if path["enabled"]:
            checks = "1 check" if path["checked"] == 1 else f"{path['checked']} checks"
            state = f"on, and agreed with plain kernels in {checks}"
        click.echo(": ".join(filter(None, (f"Fast path {name}", state, path["problem"]))))
    if status.failed:
        raise click.ClickException(f"fast paths failed: {', '.join(sorted(status.failed))}")


def _check_ops(runner: Runner) -> None:
    failed, width = 0, max(map(len, OPS))
    for op in OPS.values():
        count, failures = check_op(runner, op)
        passed = f"{count - len(failures):>5} of {count} checks passed"
        click.echo(f"{op.name:<{width}}{passed if count else '    not on this device'}")
        for failure in failures:
            click.echo(f"  FAILED {failure}")
        failed += len(failures)
        if fault := runner.backend.fault():
            raise click.ClickException(fault)
    if failed:
        raise click.ClickException(f"{failed} checks failed")
