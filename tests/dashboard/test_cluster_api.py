"""Topics, groups, health and metrics as the HTTP port gives them."""

import json
from urllib.parse import quote

import pytest

from harness import api, batches, librdkafka, partitions
from harness.cluster import Cluster
from harness.coordinators import Group
from harness.node import Node
from harness.waiting import wait_for_value, wait_until

pytestmark = pytest.mark.skidway_only


def test_a_topic_is_created_edited_and_deleted_through_any_node(cluster: Cluster, topic: str):
    route, creation = f"/topics/{topic}", {"name": topic, "partitions": 2, "settings": {"retention.ms": "60000000"}}
    assert api.call(cluster[1], "POST", "/topics", creation)["summary"]["replication_factor"] == 3
    assert "already exists" in api.refusal(cluster[2], "POST", "/topics", 409, creation)
    librdkafka.write(cluster.bootstrap, topic, [{"value": b"x" * 1000, "partition": 1}] * 10)
    view = api.get(cluster[3], route)
    assert [(each["start"], each["end"], each["skew"]) for each in view["partitions"]] == [
        ("0", "0", -1),
        ("0", "10", 1),
    ]
    assert view["summary"]["size_bytes"] == len(cluster[1].stored_bytes(topic, 1))

    assert "retention.ms" in api.refusal(
        cluster[2], "PATCH", route, 422, {"settings": {"retension.ms": "1"}, "partitions": 9}
    )
    assert "fewer" in api.refusal(cluster[2], "PATCH", route, 422, {"partitions": 1})
    edited = api.call(
        cluster[2], "PATCH", route, {"partitions": 3, "settings": {"retention.ms": None, "segment.ms": "9000"}}
    )
    assert [(each["name"], each["value"]) for each in edited["settings"] if each["overridden"]] == [
        ("segment.ms", "9000")
    ]
    assert len(edited["partitions"]) == 3
    api.call(cluster[3], "DELETE", route)
    assert "no topic" in api.refusal(cluster[3], "GET", route, 404)


def test_the_brokers_own_topics_cannot_be_made_written_or_deleted(node: Node, topic: str):
    Group(node.address, topic).committed(topic)
    assert "own topic" in api.refusal(node, "DELETE", "/topics/__consumer_offsets", 422)
    assert "own topic" in api.refusal(node, "POST", "/topics/__consumer_offsets/records", 422, {"key": "k"})
    assert "own topic" in api.refusal(node, "POST", "/topics", 422, {"name": "__skidway-mine"})


def test_lag_is_given_in_records_and_seconds_and_offsets_move_after_a_preview(cluster: Cluster, topic: str, held):
    name = f"{topic} a/b?<c>"
    route, group = f"/groups/{quote(name, safe='')}", Group(cluster.address, name)
    partitions.create_topic(cluster.address, topic)
    for age_seconds in (7200, 3600, 0):
        librdkafka.write(cluster.bootstrap, topic, [{"value": b"", "timestamp": batches.now_ms() - 1000 * age_seconds}])
    group.commit(topic, 1)
    for node in cluster:
        listed = api.named(api.get(node, "/groups")["groups"], name)
        assert (listed["lag"], listed["topics"]) == (2, [topic])
        assert 3600 <= listed["lag_seconds"] < 7200
    assert api.named(api.get(cluster[1], "/topics")["topics"], topic)["lag"] == 2

    [preview] = api.call(cluster[2], "POST", f"{route}/seek", {"to": "start", "dry_run": True})["offsets"]
    assert (preview["previous_offset"], preview["offset"], preview["lag"]) == ("1", "0", 3)
    assert group.committed(topic).committed_offset == 1
    assert "outside" in api.refusal(cluster[2], "POST", f"{route}/seek", 422, {"to": "4"})
    api.call(cluster[3], "POST", f"{route}/seek", {"to": "end"})
    assert (group.committed(topic).committed_offset, api.get(cluster[1], route)["summary"]["lag_seconds"]) == (3, 0)

    consumer = librdkafka.new_consumer(cluster.bootstrap, {"group.id": name, "group.protocol": "consumer"})
    consumer.subscribe([topic])
    wait_until("an assignment", lambda: consumer.poll(0.1) or consumer.assignment())
    assert [member["assignment"] for member in api.get(cluster[1], route)["members"]] == [{topic: [0]}]
    assert "stop them first" in api.refusal(cluster[1], "POST", f"{route}/seek", 409, {"to": "start"})
    assert "stop them first" in api.refusal(cluster[1], "DELETE", route, 409)
    consumer.close()
    api.call(cluster[2], "DELETE", route)
    assert "no group" in api.refusal(cluster[3], "GET", route, 404)


def test_history_gives_rates_and_when_a_group_will_have_caught_up(new_node):
    node = new_node().start()
    group = Group(node.address, "slow")
    partitions.create_topic(node.address, "work")
    librdkafka.write(node.address, "work", [b"x" * 100] * 1000)
    group.commit("work", 0)
    wait_until("a sample of the lag", lambda: api.get(node, "/groups/slow")["history"])
    group.commit("work", 600)
    librdkafka.write(node.address, "work", [b"x" * 100] * 100)

    def settled() -> dict | None:
        view = api.get(node, "/groups/slow")
        return view if view["history"][-1]["lag"] == 500 else None

    view = wait_until("a sample of the new lag", settled)
    first, last = view["history"][0], view["history"][-1]
    assert view["summary"]["trend"] == pytest.approx(-500_000 / (last["at_ms"] - first["at_ms"]))
    assert view["summary"]["catch_up_seconds"] == pytest.approx(500 / -view["summary"]["trend"])
    samples = api.get(node, "/cluster/history")["samples"]
    assert [each["worst_lag"] for each in samples if each["at_ms"] == last["at_ms"]] == [500]
    assert any(each["records_per_second"] > 0 and each["produce_p99_ms"] for each in samples)


def test_the_api_goes_on_answering_as_nodes_go_down_and_says_what_is_stale(new_cluster):
    cluster = new_cluster().start()
    partitions.create_topic(cluster.address, "alone", placement=[[3]])
    partitions.create_topic(cluster.address, "shared", placement=[[3, 1, 2]])
    for topic in ("alone", "shared"):
        librdkafka.write(cluster.bootstrap, topic, [b"x"] * 5)

    def health() -> tuple[str, list[str]]:
        found = api.get(cluster[1], "/cluster")["health"]
        return found["verdict"], [reason["text"] for reason in found["reasons"]]

    def topics() -> list[tuple[str, int, bool]]:
        return [(each["name"], each["records"], each["stale"]) for each in api.get(cluster[1], "/topics")["topics"]]

    wait_for_value("health", health, ("healthy", []))
    cluster[3].kill()
    reasons = ["Partition alone-0 has no leader.", "Broker 3 does not answer: it is not running."]
    wait_for_value("health", health, ("critical", [*reasons, "Partition shared-0 has a replica out of sync."]))
    wait_for_value("the topics", topics, [("alone", 5, True), ("shared", 5, False)])
    assert api.get(cluster[1], "/topics/alone/records")["warnings"] == [
        "partition 0 cannot be read: it has no leader that answers"
    ]
    assert [each["report"]["stale"] for each in api.get(cluster[1], "/cluster")["brokers"]] == [False, False, True]
    assert api.metrics(cluster[1])["skidway_isr_shrinks_total"] == 1

    cluster[2].kill()
    wait_until("the lost quorum", lambda: health()[1][0].startswith("There is no controller"))
    assert [name for name, _, _ in topics()] == ["alone", "shared"]


def test_metrics_count_what_clients_did(new_node):
    node = new_node().start()
    partitions.create_topic(node.address, "t", 2)
    with partitions.Partition(node.address, "t") as partition:
        for _ in range(3):
            partition.append(batches.build([b"x"] * 4))
    Group(node.address, 'g "\\\n').commit("t", 5)
    own = api.metrics(node)
    assert (own["skidway_appended_records_total"], own["skidway_appended_bytes_total"]) == (
        12,
        len(node.stored_bytes("t")),
    )
    assert own['skidway_request_duration_seconds_count{api="Produce"}'] == 3
    wait_until("a flush", lambda: api.metrics(node)["skidway_log_flush_duration_seconds_count"])

    whole, group = api.metrics(node, "/metrics/cluster"), r'consumergroup="g \"\\\n"'
    assert whole['kafka_topic_partition_current_offset{partition="0",topic="t"}'] == 12
    assert [whole[f'kafka_consumergroup_lag{{{group},partition="{index}",topic="t"}}'] for index in (0, 1)] == [7, -1]
    assert [whole[f'kafka_consumergroup_{name}_sum{{{group},topic="t"}}'] for name in ("lag", "current_offset")] == [
        7,
        5,
    ]
    assert (whole["kafka_brokers"], whole[f'kafka_broker_info{{address="{node.address}",id="1"}}']) == (1, 1)


def test_the_log_can_be_json_lines(new_node):
    node = new_node({"logging.format": "json"}).start()
    assert node.stop() == 0
    _command, *lines = node.log().splitlines()
    events = [json.loads(line) for line in lines]
    assert all({"timestamp", "level", "message"} <= set(event) for event in events)
    assert any(node.address in event["message"] for event in events)
