"""The alert rules and the dashboard, against promtool and a real server's metrics."""

import json
import os
import re
from pathlib import Path

import pytest
import yaml

from support.deployment import DEPLOY, KEY, SECRET, run, tool
from support.team import caller

pytestmark = pytest.mark.deploy

PROMETHEUS = DEPLOY / "monitoring/prometheus"


def queries():
    (group,) = yaml.safe_load((PROMETHEUS / "rules.yml").read_text())["groups"]
    panels = json.loads((DEPLOY / "monitoring/grafana/teletensor.json").read_text())["panels"]
    found = [*group["rules"], *(target for panel in panels for target in panel["targets"])]
    return [each["expr"].replace("$__rate_interval", "1m") for each in found]


def test_the_config_and_every_query_are_valid(tmp_path):
    run(tool("promtool"), "check", "config", "--syntax-only", PROMETHEUS / "prometheus.yml")
    rules = [{"record": f"query:{i}", "expr": each} for i, each in enumerate(queries())]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    run(tool("promtool"), "check", "rules", tmp_path / "rules.yml")


def test_each_alert_fires_when_it_should():
    run(tool("promtool"), "test", "rules", Path(__file__).with_name("alerts.yml"))


def test_every_metric_and_label_in_a_query_exists(team):
    with caller(team, "root") as http:
        http.post("/ops/clamp", json={"input": [1], "min": 0})
        http.post("/ops/clamp", json={})
        exposed = http.get("/metrics").text
    # Prometheus adds `up`, `job` and `instance`.
    labels = {"up": set()}
    for name, pairs in re.findall(r"^(\w+)(\{.*\})? ", exposed, re.MULTILINE):
        labels.setdefault(name, set()).update(re.findall(r'(\w+)="', pairs))
    for query in queries():
        names = re.findall(r"\b(?:up|teletensor_\w+|process_\w+)\b", query)
        used = re.findall(r'(\w+)(?:!?=|[=!]~)"', query)
        used += re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))
        assert names
        for name in names:
            assert set(used) <= labels[name] | {"job", "instance"}, query


@pytest.mark.parametrize("keys", [SECRET, KEY, f" {KEY}\nother:secret"])
def test_prometheus_is_given_the_first_secret(tmp_path, keys):
    (job,) = yaml.safe_load((PROMETHEUS / "prometheus.yml").read_text())["scrape_configs"]
    name = Path(job["authorization"]["credentials_file"]).relative_to("/tmp")
    (tmp_path / "prometheus").symlink_to(tool("cat"))
    path = f"{tmp_path}:{os.environ['PATH']}"
    env = {"PATH": path, "TMPDIR": str(tmp_path), "TELETENSOR_API_KEY": keys}
    assert run("sh", PROMETHEUS / "start.sh", tmp_path / name, env=env) == SECRET
