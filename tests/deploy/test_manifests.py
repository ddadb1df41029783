"""What Compose and Kustomize make of the files. Neither needs an engine or a cluster for that."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from support.deployment import DEPLOY, KEY, ROOT, run, tool
from support.dockerfile import stages
from teletensor.spec import VERSION
from teletensor_service.commands.serve import serve

pytestmark = pytest.mark.deploy

FILES = sorted(each.name for each in DEPLOY.glob("docker-compose*.yml"))
SETTINGS = {option.envvar for option in serve.params} | {"DRAIN_SECONDS", "TMPDIR"}


@pytest.fixture
def folder(tmp_path):
    """A copy of deploy/, without the developer's own .env."""
    return shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns(".env"))


def compose(path, *flags):
    return [tool("docker-compose"), "--file", path, *flags, "config", "--format", "json"]


def services(path, *flags, env=None):
    env = {"TELETENSOR_API_KEY": KEY} if env is None else env
    return json.loads(run(*compose(path, *flags), env=env))["services"]


def gpus(service):
    return service.get("deploy", {}).get("resources", {}).get("reservations", {}).get("devices", [])


def seconds_to_stop(env):
    return int(env.get("DRAIN_SECONDS", 0)) + int(env["TELETENSOR_SHUTDOWN_SECONDS"])


@pytest.mark.parametrize("name", FILES)
def test_each_compose_file_runs_the_image_and_monitors_it_on_request(folder, name):
    plain, monitored = services(folder / name), services(folder / name, "--profile", "monitoring")
    assert monitored.keys() - plain.keys() == {"prometheus", "grafana"}
    for service in monitored.values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        for volume in service["volumes"]:
            assert volume["type"] == "volume" or os.path.exists(volume["source"])
    scraped = yaml.safe_load((folder / "monitoring/prometheus/prometheus.yml").read_text())
    (names,) = [each["names"] for each in scraped["scrape_configs"][0]["dns_sd_configs"]]
    servers = [each for each in plain.values() if "build" in each]
    assert servers
    for server in servers:
        target = server["build"]["target"]
        assert Path(server["build"]["context"]) == folder.parent
        assert target in stages()
        assert len(gpus(server)) == (target == "cuda") == ("cpu" not in name)
        assert server["networks"]["default"]["aliases"] == names
        assert server["environment"]["TELETENSOR_API_KEY"] == KEY
        assert server["environment"].keys() <= SETTINGS
        assert server.get("image") in (None, f"teletensor:{VERSION}-{target}")
        minutes, seconds = re.fullmatch(r"(\d+)m(\d+)s", server["stop_grace_period"]).groups()
        assert seconds_to_stop(server["environment"]) < 60 * int(minutes) + int(seconds)


@pytest.mark.parametrize("name", FILES)
def test_compose_asks_for_a_key(folder, name):
    result = subprocess.run(compose(folder / name), env={}, capture_output=True, text=True)
    assert result.returncode != 0
    assert re.search("TELETENSOR_API_KEY.*set it to a secret", result.stderr)


def test_settings_in_the_env_file_reach_the_server(folder):
    (folder / ".env").write_text(f"TELETENSOR_API_KEY={KEY}\nTELETENSOR_THREADS=3\nPUBLISH=9000\n")
    server = services(folder / "docker-compose.yml", env={})["teletensor"]
    assert server["environment"]["TELETENSOR_THREADS"] == "3"
    assert server["environment"]["TELETENSOR_API_KEY"] == KEY
    assert [(port.get("host_ip"), port["published"]) for port in server["ports"]] == [
        (None, "9000")
    ]


@pytest.mark.parametrize("name", ["docker-compose.yml", "docker-compose.gpus.yml"])
def test_the_env_file_chooses_the_cuda_version_the_admins_and_a_key_file(folder, name):
    settings = {"TELETENSOR_ADMIN": "team ann", "TELETENSOR_API_KEY_FILE": "/keys/keys"}
    lines = {"TELETENSOR_API_KEY": KEY, "GPU_TARGET": "cuda13", **settings}
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in lines.items()))
    servers = [each for each in services(folder / name, env={}).values() if "build" in each]
    assert {each["build"]["target"] for each in servers} == {"cuda13"} <= stages().keys()
    for server in servers:
        assert settings.items() <= server["environment"].items()
        mounts = {each["target"]: each["source"] for each in server["volumes"]}
        assert Path(mounts["/keys"]) == folder / "keys"


def test_each_replica_has_its_own_gpu_and_only_haproxy_is_published(folder):
    replicas = services(folder / "docker-compose.gpus.yml")
    haproxy = replicas.pop("haproxy")
    assert [gpus(each)[0]["device_ids"] for each in replicas.values()] == [["0"], ["1"]]
    for replica in replicas.values():
        assert "ports" not in replica
        assert haproxy["environment"]["REPLICAS"] in replica["networks"]["default"]["aliases"]
        assert replica["environment"]["TELETENSOR_REQUIRE_SESSION"] == "true"


@pytest.fixture(scope="module")
def rendered():
    return run(tool("kustomize"), "build", DEPLOY / "kubernetes")


@pytest.fixture(scope="module")
def objects(rendered):
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(rendered)}


def pod_of(objects, name):
    pod = objects["Deployment", name]["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    return pod, {each["name"]: each.get("value") for each in container["env"]}


def test_the_manifests_fit_kubernetes_schemas(rendered, objects, tmp_path):
    (tmp_path / "all.yaml").write_text(rendered)
    report = run(tool("kubernetes-validate"), "--strict", tmp_path / "all.yaml")
    # A kind that it does not know is only a warning.
    assert report.count("passed for resource") == len(objects)


def test_haproxy_finds_the_pods_through_the_headless_service(objects):
    server, _ = pod_of(objects, "teletensor")
    haproxy, env = pod_of(objects, "teletensor-haproxy")
    headless = objects["Service", env["REPLICAS"].partition(".")[0]]["spec"]
    assert (headless["clusterIP"], headless["publishNotReadyAddresses"]) == ("None", True)
    assert headless["selector"] == server["metadata"]["labels"]
    assert objects["Service", "teletensor"]["spec"]["selector"] == haproxy["metadata"]["labels"]
    config = objects["ConfigMap", "teletensor-haproxy"]["data"]["haproxy.cfg"]
    assert config == (DEPLOY / "haproxy/haproxy.cfg").read_text()


def test_the_pods_settings_are_the_servers_and_no_service_sets_one(objects):
    pod, env = pod_of(objects, "teletensor")
    assert env.keys() <= SETTINGS
    assert env["TELETENSOR_REQUIRE_SESSION"] == "true"
    assert pod["spec"]["enableServiceLinks"] is False
    assert seconds_to_stop(env) < pod["spec"]["terminationGracePeriodSeconds"]
    assert pod["spec"]["containers"][0]["image"].endswith(f":{VERSION}")


def test_the_manual_names_every_compose_file():
    named = re.findall(
        r"deploy/(docker-compose[\w.]*yml)", (ROOT / "docs/operate/deploy.md").read_text()
    )
    assert sorted(set(named)) == FILES
