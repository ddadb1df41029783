"""A server with three owners, of whom `root` is the admin. Each one's secret is `NAME-secret`."""

from click.testing import CliRunner

from teletensor._cli import main

FLAGS = *(f"--api-key={name}:{name}-secret" for name in ("root", "ann", "bob")), "--admin=root"
LONG_NAME = "a" * 128


def caller(server, owner, **headers):
    return server.http(headers={"authorization": f"Bearer {owner}-secret", **headers})


def command(server, owner, *arguments):
    env = {"TELETENSOR_URL": server.url, "TELETENSOR_API_KEY": f"{owner}-secret"}
    return CliRunner().invoke(main, [*map(str, arguments)], env=env, catch_exceptions=False)
