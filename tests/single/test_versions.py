"""What ApiVersions advertises, that each advertised version is served, and that the manual says the same."""

import re
import struct

import pytest

from harness import batches, programs
from harness.node import Node
from harness.partitions import Partition
from harness.wire import MESSAGES, Connection, Error, frame

NAMES = {kind.API_KEY: name.removesuffix("Request") for name, kind in MESSAGES.items() if name.endswith("Request")}
# kafka-python has no schema for these.
NAMES |= {64: "UnregisterBroker", 68: "ConsumerGroupHeartbeat", 69: "ConsumerGroupDescribe"}


def advertised(address: str) -> dict[str, range]:
    with Connection(address) as connection:
        reply = connection.call("ApiVersions", 3, client_software_name="suite", client_software_version="1")
    return {NAMES.get(api.api_key, api.api_key): range(api.min_version, api.max_version + 1) for api in reply.api_keys}


@pytest.mark.skidway_only
def test_the_manual_lists_the_advertised_versions(node: Node):
    page = (programs.ROOT / "docs/compatibility.md").read_text()
    rows = re.findall(r"^\| (\d+) \| (\w+) \| (\d+)(?:-(\d+))? \|", page, re.MULTILINE)
    assert all(NAMES[int(key)] == name for key, name, _, _ in rows)
    assert {name: range(int(low), int(high or low) + 1) for _, name, low, high in rows} == advertised(node.address)


def test_the_old_versions_that_librdkafka_looks_for_are_advertised(node: Node):
    needed = {"Produce": 0, "FindCoordinator": 0, "OffsetCommit": 2, "OffsetFetch": 1, "ListOffsets": 1}
    needed |= {"JoinGroup": 0, "SyncGroup": 0, "Heartbeat": 0, "LeaveGroup": 0}
    versions = advertised(node.address)
    assert {api: version for api, version in needed.items() if version not in versions[api]} == {}


@pytest.mark.parametrize("version", [0, 1, 2])
def test_produce_below_version_3_closes_the_connection(partition: Partition, version: int):
    partition.send_produce(batches.build([b"x"]), version=version)
    assert partition.closes_unanswered()


def test_an_api_versions_request_that_is_too_new_is_told_our_range(node: Node):
    with Connection(node.address) as connection:
        connection.socket.sendall(frame(struct.pack(">hhih", 18, 99, 77, -1) + b"\0\1\1\0"))
        reply = MESSAGES["ApiVersionsResponse"].decode(connection.receive_frame(), version=0, header=True)
        assert (reply.header.correlation_id, reply.error_code) == (77, Error.UNSUPPORTED_VERSION)
        [newest] = [api.max_version for api in reply.api_keys if api.api_key == 18]
        names = {"client_software_name": "suite", "client_software_version": "1"}
        assert connection.call("ApiVersions", min(newest, 4), **names).error_code == Error.NONE


def test_api_versions_0_and_metadata_0_may_come_back_to_back(partition: Partition):
    partition.send("ApiVersions", 0)
    partition.send("Metadata", 0, topics=[])
    assert partition.receive().error_code == Error.NONE
    assert partition.topic in [topic.name for topic in partition.receive().topics]


def test_records_pass_through_every_version_of_produce_fetch_metadata_and_list_offsets(partition: Partition):
    versions = advertised(partition.address)
    for version in versions["Metadata"]:
        [topic] = partition.call("Metadata", version, topics=[{"name": partition.topic}]).topics
        assert (topic.error_code, [each.leader_id for each in topic.partitions]) == (Error.NONE, [1])
    named = {"topic_id": topic.topic_id}

    sent = [b"version %d" % version for version in versions["Produce"][3:]]
    for offset, version in enumerate(versions["Produce"][3:]):
        data = [{"index": 0, "records": batches.build([sent[offset]])}]
        topics = [named | {"name": partition.topic, "partition_data": data}]
        partition.send("Produce", version, acks=-1, timeout_ms=60_000, topic_data=topics)
        assert partition.receive_produce().base_offset == offset

    for version in versions["Fetch"]:
        wanted = [{"partition": 0, "fetch_offset": 0, "partition_max_bytes": 1 << 20}]
        partition.send("Fetch", version, topics=[named | {"topic": partition.topic, "partitions": wanted}])
        fetched = batches.parse(bytes(partition.receive_fetch().records))
        assert [record.value for batch in fetched for record in batch.records()] == sent

    assert {partition.look_up(-1, version=version).offset for version in versions["ListOffsets"]} == {len(sent)}


@pytest.mark.skidway_only
def test_every_advertised_version_is_answered_in_its_own_layout(new_node):
    """Each request has its schema's defaults, so most name nothing and many are refused; none may go unanswered."""
    node = new_node().start()
    filled = {
        "Produce": {"acks": 1},
        "ApiVersions": {"client_software_name": "suite", "client_software_version": "1"},
        "AddPartitionsToTxn": {"transactions": []},
        "DescribeTopicPartitions": {"cursor": None},
    }
    unanswered = []
    for api, versions in advertised(node.address).items():
        if f"{api}Request" not in MESSAGES:
            continue
        for version in versions[3:] if api == "Produce" else versions:
            with Connection(node.address) as connection:
                try:
                    connection.call(api, version, **filled.get(api, {}))
                except ConnectionError:
                    unanswered.append((api, version))
    assert unanswered == []
