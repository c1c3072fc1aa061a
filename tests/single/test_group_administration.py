"""Listing, describing and deleting groups and offsets, and a group's life in every version of its requests."""

from typing import Any

import pytest
from kafka import errors

from harness import partitions
from harness.coordinators import Group, Transactions, find
from harness.node import Node
from harness.partitions import Partition
from harness.waiting import wait_for_value
from harness.wire import Connection, Error


@pytest.fixture
def group(node: Node, topic: str) -> Group:
    """A group whose coordinator has loaded."""
    group = Group(node.address, topic)
    group.committed(topic)
    return group


def describe(partition: Partition, group: Group, version: int = 6) -> Any:
    return partition.call("DescribeGroups", version, groups=[group.name]).groups[0]


def delete(partition: Partition, group: Group) -> int:
    return partition.call("DeleteGroups", 2, groups_names=[group.name]).results[0].error_code


@pytest.mark.parametrize("version", range(10))
def test_a_member_joins_commits_and_leaves_in_every_version(partition: Partition, group: Group, version: int):
    def call(api: str, oldest: int, newest: int, **fields: Any) -> Any:
        return partition.call(api, min(max(version, oldest), newest), group_id=group.name, **fields)

    terms = {"session_timeout_ms": 60_000, "rebalance_timeout_ms": 60_000, "protocol_type": "workers"}
    terms |= {"protocols": [{"name": "only", "metadata": b"offer"}]}
    joined = call("JoinGroup", 0, 9, **terms)
    if version >= 4:
        assert joined.error_code == Error.MEMBER_ID_REQUIRED
        joined = call("JoinGroup", 0, 9, member_id=joined.member_id, **terms)
    assert (joined.leader, [bytes(each.metadata) for each in joined.members]) == (joined.member_id, [b"offer"])

    member = {"member_id": joined.member_id}
    assignments = [member | {"assignment": b"share"}]
    protocol = {"protocol_type": "workers", "protocol_name": "only"}
    synced = call("SyncGroup", 0, 5, generation_id=1, assignments=assignments, **member, **protocol)
    assert bytes(synced.assignment) == b"share"
    assert call("Heartbeat", 0, 4, generation_id=1, **member).error_code == Error.NONE
    described = describe(partition, group, min(version, 6))
    assert (described.group_state, described.protocol_data) == ("Stable", "only")
    assert [(each.client_host, bytes(each.member_assignment)) for each in described.members] == [
        ("/127.0.0.1", b"share")
    ]

    offsets = [{"name": partition.topic, "partitions": [{"partition_index": 0, "committed_offset": 5}]}]
    committed = call("OffsetCommit", 2, 9, generation_id_or_member_epoch=1, topics=offsets, **member)
    assert committed.topics[0].partitions[0].error_code == Error.NONE
    wanted = [{"name": partition.topic, "partition_indexes": [0, 1]}]
    fetched = call(
        "OffsetFetch", 1, 9, topics=wanted, groups=[{"group_id": group.name, "topics": wanted}][version < 8 :]
    )
    [found] = (fetched.groups[0] if version >= 8 else fetched).topics
    assert {each.partition_index: each.committed_offset for each in found.partitions} == {0: 5, 1: -1}

    assert call("LeaveGroup", 0, 5, members=[member][version < 3 :], **member).error_code == Error.NONE
    assert describe(partition, group).group_state == "Empty"


def test_groups_are_listed_by_state_and_type(partition: Partition, group: Group):
    def listed(**filters: list[str]) -> list[tuple[str, str, str]]:
        found = partition.call("ListGroups", 5, **filters).groups
        return [
            (each.protocol_type, each.group_state, each.group_type) for each in found if each.group_id == group.name
        ]

    group.sync(group.join())
    assert listed() == listed(states_filter=["stable"], types_filter=["Classic"]) == [("workers", "Stable", "classic")]
    assert listed(states_filter=["Empty"]) == listed(types_filter=["consumer"]) == []


def test_only_an_empty_group_is_deleted_and_its_offsets_go_with_it(partition: Partition, group: Group):
    assert group.commit(partition.topic, 3) == Error.NONE
    joined = group.join()
    assert delete(partition, group) == errors.NonEmptyGroupError.errno
    group.call("LeaveGroup", 2, member_id=joined.member_id)
    assert [delete(partition, group), delete(partition, group)] == [Error.NONE, errors.GroupIdNotFoundError.errno]
    assert group.committed(partition.topic).committed_offset == -1
    before_kip_1043, after = describe(partition, group, 5), describe(partition, group, 6)
    assert (before_kip_1043.group_state, before_kip_1043.error_code) == ("Dead", Error.NONE)
    assert after.error_code == errors.GroupIdNotFoundError.errno


def test_one_offset_can_be_deleted(partition: Partition, group: Group):
    assert group.commit(partition.topic, 3) == Error.NONE
    topics = [{"name": partition.topic, "partitions": [{"partition_index": 0}, {"partition_index": 9}]}]
    [deleted] = group.call("OffsetDelete", 0, topics=topics).topics
    codes = {each.partition_index: each.error_code for each in deleted.partitions}
    assert codes == {0: Error.NONE, 9: Error.UNKNOWN_TOPIC_OR_PARTITION}
    assert group.committed(partition.topic).committed_offset == -1


def test_committed_and_pending_offsets_do_not_outlive_their_topic(node: Node, partition: Partition, group: Group):
    """C6: offsets of a deleted topic would make a consumer skip the first records of its namesake."""
    writer = Transactions(node.address, group.name)
    writer.init()
    assert [group.commit(partition.topic, 3), writer.commit_offset(group, partition.topic, 4)] == [Error.NONE] * 2
    partitions.delete_topic(node.address, partition.topic)
    partitions.create_topic(node.address, partition.topic)
    assert writer.end(commit=True) == Error.NONE
    wait_for_value("a stable offset", lambda: group.committed(partition.topic, True).error_code, Error.NONE)
    assert group.committed(partition.topic).committed_offset == -1


def test_an_assignment_too_large_to_store_is_refused_and_the_group_goes_on(group: Group):
    joined = group.join()
    assert group.sync(joined, b"x" * (2 << 20)).error_code == errors.UnknownError.errno
    assert bytes(group.sync(group.join(joined.member_id), b"small").assignment) == b"small"


@pytest.mark.skidway_only
def test_a_group_that_grew_past_one_batch_can_still_be_deleted(node: Node, topic: str):
    partitions.create_topic(node.address, topic, 100)
    name = topic.ljust(30_000, "x")
    find(node.address, name)
    with Connection(node.address) as connection:

        def commit(indexes: range) -> set[int]:
            topics = [{"name": topic, "partitions": [{"partition_index": at, "committed_offset": 1} for at in indexes]}]
            reply = connection.call("OffsetCommit", 8, group_id=name, topics=topics)
            return {each.error_code for each in reply.topics[0].partitions}

        assert commit(range(100)) == {errors.InvalidCommitOffsetSizeError.errno}
        assert [commit(range(first, first + 20)) for first in range(0, 100, 20)] == [{Error.NONE}] * 5
        assert connection.call("DeleteGroups", 2, groups_names=[name]).results[0].error_code == Error.NONE
        assert connection.call("OffsetFetch", 7, group_id=name, topics=None).topics == []


@pytest.mark.skidway_only
def test_clients_cannot_write_to_the_mirror_of_a_job(node: Node, partition: Partition):
    mirror = Group(node.address, f"skidway-job-{partition.topic}")
    refused = errors.GroupAuthorizationFailedError.errno
    assert [mirror.join().error_code, mirror.commit(partition.topic, 1)] == [refused, refused]
