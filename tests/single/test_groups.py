"""Classic consumer groups and committed offsets, request by request."""

import pytest

from harness.coordinators import Group
from harness.node import Node
from harness.partitions import Partition
from harness.waiting import wait_for_value
from harness.wire import Error


@pytest.fixture
def group(node: Node, topic: str) -> Group:
    return Group(node.address, topic)


def test_any_protocol_type_works_and_its_bytes_are_opaque(group: Group):
    joined = group.join(protocol_type="connect")
    assert (joined.error_code, joined.leader, joined.protocol_name) == (Error.NONE, joined.member_id, "only")
    assert [member.metadata for member in joined.members] == [b"\xff opaque"]
    assert group.sync(joined, b"\x00\xfe not an assignment").assignment == b"\x00\xfe not an assignment"
    assert group.join(protocol_type="another").error_code == Error.INCONSISTENT_GROUP_PROTOCOL


def test_only_a_member_of_the_current_generation_commits(group: Group, partition: Partition):
    joined = group.join()
    group.sync(joined)

    def commit(offset: int, member_id: str, generation: int) -> int:
        return group.commit(partition.topic, offset, member_id=member_id, generation_id_or_member_epoch=generation)

    assert commit(1, joined.member_id, joined.generation_id) == Error.NONE
    assert commit(2, joined.member_id, joined.generation_id + 1) == Error.ILLEGAL_GENERATION
    assert commit(3, "stranger", joined.generation_id) == Error.UNKNOWN_MEMBER_ID
    assert commit(4, "", -1) == Error.UNKNOWN_MEMBER_ID
    assert group.committed(partition.topic).committed_offset == 1


def test_a_group_whose_members_all_vanish_becomes_empty(group: Group, partition: Partition):
    joined = group.join(session_ms=6000)
    group.sync(joined)
    # Only an empty group takes a commit from outside.
    wait_for_value("the session to expire", lambda: group.commit(partition.topic, 9), Error.NONE)
    beat = group.call("Heartbeat", 4, generation_id=joined.generation_id, member_id=joined.member_id)
    assert beat.error_code == Error.UNKNOWN_MEMBER_ID


def test_a_committed_offset_keeps_its_metadata_and_leader_epoch(group: Group, partition: Partition):
    assert group.committed(partition.topic).committed_offset == -1
    assert group.commit(partition.topic, 42, "naïve <note>", leader_epoch=3) == Error.NONE
    found = group.committed(partition.topic)
    assert (found.committed_offset, found.metadata, found.committed_leader_epoch) == (42, "naïve <note>", 3)


def test_a_commit_for_a_missing_topic_is_refused(group: Group):
    assert group.commit("no-such-topic", 1) == Error.UNKNOWN_TOPIC_OR_PARTITION
