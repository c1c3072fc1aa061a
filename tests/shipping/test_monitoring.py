"""The files in config/monitoring, with real Prometheus scraping three busy nodes."""

import http.client
import json
import math
import re
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml
from confluent_kafka import Consumer, Producer

from harness import programs
from harness.cluster import Cluster
from harness.ports import reserve_address
from harness.waiting import wait_for_value

FILES = programs.ROOT / "config/monitoring"
DASHBOARD = json.loads((FILES / "grafana.json").read_text())
RULES = [rule for group in yaml.safe_load((FILES / "alerts.yml").read_text())["groups"] for rule in group["rules"]]
# What Grafana puts in their place when the dashboard opens.
VARIABLES = {"$cluster": "main", "$topic": ".*", "$group": ".*", "$name": ".*", "$__rate_interval": "1m"}


def get(address: str, path: str) -> str:
    with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        body = response.read().decode()
    if response.status == 503:
        raise ConnectionError(body)
    assert response.status == 200, body
    return body


class Prometheus:
    def __init__(self, held: ExitStack, folder: Path, cluster: Cluster) -> None:
        """Runs on the shipped configuration, with these nodes in it and no time to lose."""
        text = (FILES / "prometheus.yml").read_text().replace("15s", "1s")
        text = text.replace("alerts.yml", str(FILES / "alerts.yml"))
        for node in cluster:
            text = text.replace(f"node{node.id}.example.com:9080", node.http)
        (folder / "prometheus.yml").write_text(text)
        self.address = reserve_address(held)
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", f"--web.listen-address={self.address}"]
        log = held.enter_context((folder / "prometheus.log").open("w"))
        process = held.enter_context(subprocess.Popen(["prometheus", *flags], cwd=folder, stdout=log, stderr=log))
        held.callback(process.kill)

    def query(self, expression: str) -> list[tuple[dict[str, str], float]]:
        for variable, value in VARIABLES.items():
            expression = expression.replace(variable, value)
        result = json.loads(get(self.address, f"/api/v1/query?{urlencode({'query': expression})}"))["data"]["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]

    def values(self, expression: str) -> list[float]:
        return [value for _, value in self.query(expression) if math.isfinite(value)]

    def alerts(self) -> set[str]:
        """Those that fire, and those that only wait for their time to pass."""
        return {labels["alertname"] for labels, _ in self.query("ALERTS")}


def keep_busy(cluster: Cluster, stop: threading.Event) -> None:
    """Feeds the job, and reads its input in a group."""
    producer = Producer({"bootstrap.servers": cluster.bootstrap})
    settings = {"group.id": "readers", "auto.offset.reset": "earliest", "auto.commit.interval.ms": 200}
    with closing(Consumer({"bootstrap.servers": cluster.bootstrap} | settings)) as consumer:
        consumer.subscribe(["page_views"])
        while not stop.wait(0.1):
            view = {"page": "/", "status": 200, "load_ms": 5, "viewed_at": int(time.time() * 1000)}
            for partition in range(3):
                producer.produce("page_views", json.dumps(view), partition=partition)
            producer.poll(0)
            consumer.consume(10, 0)


@pytest.fixture
def busy(new_cluster) -> Iterator[Cluster]:
    cluster = new_cluster().start()
    cluster[1].cli("topic", "create", "page_views", "-p", 3)
    cluster[1].cli("job", "submit", programs.ROOT / "examples/page-views.sql", "--parallelism", 3)
    stop = threading.Event()
    load = threading.Thread(target=keep_busy, args=(cluster, stop))
    load.start()
    yield cluster
    stop.set()
    load.join()


def test_promtool_accepts_the_configuration_and_every_rule_passes_its_test(require):
    require("promtool")
    programs.run("promtool", "check", "config", "prometheus.yml", cwd=FILES)
    programs.run("promtool", "test", "rules", "alerts.test.yml", cwd=FILES)
    cases = yaml.safe_load((FILES / "alerts.test.yml").read_text())["tests"]
    fired = {check["alertname"] for case in cases for check in case["alert_rule_test"] if check["exp_alerts"]}
    assert fired == {rule["alert"] for rule in RULES}


def test_prometheus_scrapes_a_cluster_and_every_query_of_the_dashboard_has_data(require, busy, held, tmp_path: Path):
    require("prometheus", "promtool")
    prometheus = Prometheus(held, tmp_path, busy)
    wait_for_value("both endpoints of each node to be scraped", lambda: prometheus.values("up"), [1] * 6)

    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
    for variable in DASHBOARD["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        queries.append(f'{series} and {{{label}!=""}}')
    # A rule about a metric that is not there would never fire.
    queries += {name for rule in RULES for name in re.findall(r"\b(?:skidway|kafka)_\w+", rule["expr"])}
    wait_for_value("every query to have data", lambda: [query for query in queries if not prometheus.values(query)], [])

    panels = {panel["title"]: panel["targets"][0]["expr"] for panel in DASHBOARD["panels"] if "targets" in panel}
    for title, expected in {"Nodes running": [3], "Nodes down": [0], "Failed jobs": [0], "Running": [1]}.items():
        wait_for_value(title, lambda title=title: prometheus.values(panels[title]), expected)
    members = 'max(kafka_consumergroup_members{consumergroup="readers"})'
    wait_for_value("the group's members", lambda: prometheus.values(members), [1])
    for node in busy:
        for path in ("/metrics", "/metrics/cluster"):
            programs.run("promtool", "check", "metrics", stdin=get(node.http, path))

    # The disk is the machine's, and may well be slow or filling.
    wait_for_value("no alert", lambda: {name for name in prometheus.alerts() if "Disk" not in name}, set())
    busy[3].kill()
    expected = {"SkidwayNodeDown", "SkidwayPartitionsUnderReplicated"}
    wait_for_value("alerts about the dead node", lambda: prometheus.alerts() & expected, expected)
    wait_for_value("the dashboard to count it", lambda: prometheus.values(panels["Nodes down"]), [1])
