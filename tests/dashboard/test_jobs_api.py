"""The job routes, each answer held to the OpenAPI document."""

import json

import pytest

from harness import api, librdkafka, partitions
from harness.node import Node
from harness.waiting import wait_for_value

pytestmark = pytest.mark.skidway_only


def script(topic: str, bounded: bool = False) -> str:
    end = ", 'scan.bounded.mode' = 'latest-offset'" if bounded else ""
    return f"""
        CREATE TABLE numbers (n INT) WITH (
          'connector' = 'kafka', 'topic' = '{topic}', 'format' = 'json', 'scan.startup.mode' = 'earliest-offset'{end});
        CREATE TABLE doubles (n INT) WITH ('connector' = 'kafka', 'topic' = '{topic}-out', 'format' = 'json');
        INSERT INTO doubles SELECT n * 2 AS twice FROM numbers;
    """


def fill(node: Node, topic: str) -> None:
    partitions.create_topic(node.address, topic)
    librdkafka.write(node.address, topic, [b'{"n": 1}', b'{"n": 2}'])


def test_validating_and_previewing_a_job_create_nothing(node: Node, topic: str):
    sql = script(topic, bounded=True)
    assert "does not exist" in api.refusal(node, "POST", "/validations", 422, {"sql": sql})
    fill(node, topic)
    assert "key groups" in api.refusal(node, "POST", "/validations", 422, {"sql": sql, "parallelism": 0})
    assert "numbers" in api.call(node, "POST", "/validations", {"sql": sql})["plan"]

    with api.request(node, "POST", "/api/v1/queries", {"sql": sql, "preview": True}) as response:
        heading, *rows, end = [json.loads(line) for line in response if line.strip()]
    for line in (heading, *rows, end):
        api.check("POST", "/queries", 200, line)
    assert heading["columns"] == [{"name": "twice", "type": "INT"}]
    assert (rows, end) == ([{"kind": "+I", "row": [2]}, {"kind": "+I", "row": [4]}], {"finished": True})
    api.refusal(node, "GET", f"/topics/{topic}-out", 404)

    api.refusal(node, "POST", "/queries", 422, {"sql": sql})
    misspelt = {"sql": sql.replace("n * 2", "n * * 2"), "preview": True}
    assert api.refusal(node, "POST", "/queries", 422, misspelt).startswith("line 5, column 4")


def test_a_job_is_run_through_any_node(cluster, topic: str):
    fill(cluster[1], topic)
    route = f"/jobs/{topic}"
    api.call(cluster[1], "POST", "/jobs", {"sql": script(topic), "name": topic}, 201)

    def seen(*fields: str) -> list[object]:
        job = api.named(api.get(cluster[2], "/jobs"), topic)
        return [job[field] for field in fields] if job else []

    wait_for_value("its output", lambda: seen("state", "records_out"), ["running", 2])
    for node in cluster:
        assert api.get(node, f"{route}/why")["findings"]
        assert api.get(node, f"{route}/graph")["stages"]
        assert api.get(node, f"{route}/epochs")["epochs"]
        assert api.get(node, f"{route}/errors") == {"failure": None, "restarts": []}

    api.call(cluster[3], "POST", f"{route}/rescale", parallelism=2)
    wait_for_value("the rescale", lambda: seen("state", "pending", "parallelism"), ["running", None, 2])
    report = api.call(cluster[3], "POST", f"{route}/update", {"sql": script(topic), "dry_run": True}, 200)["state"]
    assert report["dropped"] == []
    api.call(cluster[3], "POST", f"{route}/stop")
    wait_for_value("the stop", lambda: seen("state"), ["stopped"])
    api.call(cluster[1], "POST", f"{route}/resume")
    wait_for_value("the resumption", lambda: seen("state", "records_out"), ["running", 2])
    api.call(cluster[2], "DELETE", route)
    wait_for_value("the deletion", lambda: api.named(api.get(cluster[1], "/jobs"), topic), None)


STATEFUL = {
    "aggregate": "SELECT CAST(COUNT(*) AS INT) FROM numbers GROUP BY text",
    "window": """SELECT CAST(COUNT(*) AS INT) FROM TABLE(TUMBLE(TABLE numbers, DESCRIPTOR(sent), INTERVAL '1' DAY))
        GROUP BY window_start, window_end, text""",
    "broadcast": """SELECT /*+ BROADCAST(b) */ 1
        FROM (SELECT text FROM numbers WHERE text = '') a JOIN numbers b ON a.text = b.text""",
}


@pytest.mark.parametrize("query", STATEFUL.values(), ids=STATEFUL)
def test_the_size_of_a_jobs_state_is_told(node: Node, topic: str, query: str):
    partitions.create_topic(node.address, topic)
    librdkafka.write(node.address, topic, [b"%02000d" % key for key in range(100)])
    sql = f"""
        CREATE TABLE numbers (
          text STRING, sent AS CAST('2026-01-01 00:00:00' AS TIMESTAMP(3)), WATERMARK FOR sent AS sent
        ) WITH ('connector' = 'kafka', 'topic' = '{topic}', 'format' = 'raw', 'scan.startup.mode' = 'earliest-offset');
        CREATE TABLE nowhere (n INT) WITH ('connector' = 'blackhole');
        INSERT INTO nowhere {query}
    """
    api.call(node, "POST", "/jobs", {"sql": sql, "name": topic})
    wait_for_value("its input", lambda: api.get(node, f"/jobs/{topic}")["records_in"], 100)
    stages = api.get(node, f"/jobs/{topic}/graph")["stages"]
    size = sum(task["state_bytes"] for stage in stages for task in stage["tasks"])
    assert 200_000 < size < 500_000
    assert api.metrics(node)[f'skidway_job_state_bytes{{name="{topic}"}}'] == size
    api.call(node, "DELETE", f"/jobs/{topic}")
