"""Transactions, request by request, including what Flink's exactly-once sink relies on."""

import pytest

from harness import batches, librdkafka
from harness.batches import Record
from harness.coordinators import Group, Transactions
from harness.node import Node
from harness.partitions import Partition
from harness.waiting import wait_for_value
from harness.wire import Error

FENCED = (Error.PRODUCER_FENCED, Error.INVALID_PRODUCER_EPOCH)


@pytest.fixture
def writer(node: Node, topic: str) -> Transactions:
    transactions = Transactions(node.address, topic)
    assert transactions.init().error_code == Error.NONE
    return transactions


def wait_stable(partition: Partition, offset: int) -> None:
    wait_for_value("the last stable offset", lambda: partition.offset(committed=True), offset)


def test_an_open_transaction_holds_back_committed_reads_and_lookups(partition: Partition, writer: Transactions):
    now = batches.now_ms()
    partition.append(batches.build([Record(b"before", timestamp=now)]))
    writer.write(partition, Record(b"open", timestamp=now + 10))
    partition.append(batches.build([Record(b"after", timestamp=now + 20)]))

    held = partition.fetch(0, isolation_level=1)
    assert (held.last_stable_offset, held.high_watermark, len(batches.parse(bytes(held.records)))) == (1, 3, 1)
    assert (partition.offset(committed=True), partition.offset(committed=False)) == (1, 3)
    assert (partition.offset(now + 5, committed=True), partition.offset(now + 5, committed=False)) == (-1, 1)

    partition.send_fetch(1, isolation_level=1, max_wait_ms=600_000)
    assert writer.end(commit=True) == Error.NONE
    assert batches.parse(bytes(partition.receive_fetch().records))[0].records()[0].value == b"open"


def test_aborted_transactions_are_listed_only_for_read_committed(partition: Partition, writer: Transactions):
    for value, commit in [(b"a", False), (b"b", True), (b"c", False)]:
        writer.write(partition, value)
        assert writer.end(commit) == Error.NONE
    wait_stable(partition, 6)

    listed = partition.fetch(0, isolation_level=1).aborted_transactions
    assert [(each.producer_id, each.first_offset) for each in listed] == [(writer.producer_id, at) for at in (0, 4)]
    assert not partition.fetch(0, isolation_level=0).aborted_transactions
    assert librdkafka.read_values(partition.address, partition.topic) == [b"b"]


def test_a_write_outside_a_transaction_cannot_hang_the_partition(partition: Partition, writer: Transactions):
    writer.write(partition, b"inside")
    late = writer.batch(partition, b"late")
    assert writer.end(commit=False) == Error.NONE
    wait_stable(partition, 2)
    assert partition.produce(late, transactional_id=writer.name).error_code == Error.INVALID_TXN_STATE
    assert partition.offset() == 2


def test_a_new_producer_fences_the_old_one_and_aborts_its_work(partition: Partition, writer: Transactions):
    assert writer.epoch == 0
    writer.write(partition, b"zombie's")
    successor = Transactions(partition.address, writer.name)
    successor.init()
    assert (successor.producer_id, successor.epoch > 0) == (writer.producer_id, True)

    assert partition.produce(writer.batch(partition, b"more"), transactional_id=writer.name).error_code in FENCED
    assert writer.end(commit=True) in FENCED
    successor.write(partition, b"successor's")
    assert successor.end(commit=True) == Error.NONE
    assert librdkafka.read_values(partition.address, partition.topic) == [b"successor's"]


def test_a_repeated_commit_succeeds_and_an_abort_after_it_does_not(partition: Partition, writer: Transactions):
    writer.write(partition, b"x")
    outcomes = [writer.end(commit) for commit in (True, True, False)]
    assert outcomes == [Error.NONE, Error.NONE, Error.INVALID_TXN_STATE]


def test_a_transaction_that_times_out_is_aborted(partition: Partition, writer: Transactions):
    writer.init(timeout_ms=3000)
    writer.write(partition, b"abandoned")
    wait_stable(partition, 2)
    assert writer.end(commit=True) in FENCED
    assert librdkafka.read_values(partition.address, partition.topic) == []


def test_a_timeout_of_one_hour_is_the_most_allowed(writer: Transactions):
    assert writer.init(timeout_ms=3_600_000).error_code == Error.NONE
    assert writer.init(timeout_ms=3_600_001).error_code == Error.INVALID_TRANSACTION_TIMEOUT


@pytest.mark.parametrize(("commit", "offset"), [(True, 20), (False, 10)])
def test_offsets_follow_their_transaction(partition: Partition, writer: Transactions, commit: bool, offset: int):
    group = Group(partition.address, partition.topic)
    assert group.commit(partition.topic, 10) == Error.NONE
    assert writer.commit_offset(group, partition.topic, 20) == Error.NONE
    assert group.committed(partition.topic).committed_offset == 10
    assert group.committed(partition.topic, require_stable=True).error_code == Error.UNSTABLE_OFFSET_COMMIT

    assert writer.end(commit) == Error.NONE
    wait_for_value("a stable offset", lambda: group.committed(partition.topic, True).committed_offset, offset)


def test_a_consumer_that_lost_its_place_cannot_commit_in_a_transaction(partition: Partition, writer: Transactions):
    group = Group(partition.address, partition.topic)
    joined = group.join()
    group.sync(joined)
    stale = {"member_id": joined.member_id, "generation_id": joined.generation_id + 1}
    assert writer.commit_offset(group, partition.topic, 5, **stale) == Error.ILLEGAL_GENERATION
    gone = {"member_id": "gone", "generation_id": joined.generation_id}
    assert writer.commit_offset(group, partition.topic, 5, **gone) == Error.UNKNOWN_MEMBER_ID
