"""Producer epochs, transactions v2, and what administrators can do about a transaction."""

from typing import Any

import pytest
from kafka import errors

from harness import batches, librdkafka
from harness.coordinators import TRANSACTION, Group, Transactions, ask
from harness.node import Node
from harness.partitions import Partition
from harness.waiting import wait_for_value
from harness.wire import Error


@pytest.fixture
def writer(node: Node, topic: str) -> Transactions:
    transactions = Transactions(node.address, topic)
    assert transactions.init().error_code == Error.NONE
    return transactions


def coordinator(writer: Transactions, api: str, version: int, epoch: int, **fields: Any) -> Any:
    fields |= {"transactional_id": writer.name, "producer_id": writer.producer_id, "producer_epoch": epoch}
    return ask(writer.address, writer.name, TRANSACTION, lambda connection: connection.call(api, version, **fields))


def write_v2(partition: Partition, writer: Transactions, epoch: int, value: bytes, sequence: int = 0) -> int:
    batch = batches.build([value], producer=(writer.producer_id, epoch, sequence), flags=batches.TRANSACTIONAL)
    return produce(partition, writer, 12, batch)


def produce(partition: Partition, writer: Transactions, version: int, batch: bytes) -> int:
    partition.send_produce(batch, transactional_id=writer.name, version=version)
    return partition.receive_produce().error_code


def commit_offset(partition: Partition, writer: Transactions, version: int, epoch: int, offset: int) -> int:
    topics = [{"name": partition.topic, "partitions": [{"partition_index": 0, "committed_offset": offset}]}]
    identity = {"transactional_id": writer.name, "producer_id": writer.producer_id, "producer_epoch": epoch}
    reply = partition.call("TxnOffsetCommit", version, group_id=writer.name, topics=topics, **identity)
    return reply.topics[0].partitions[0].error_code


def describe(partition: Partition, writer: Transactions) -> Any:
    return partition.call("DescribeTransactions", 0, transactional_ids=[writer.name]).transaction_states[0]


def wait_stable_offset(group: Group, topic: str, offset: int) -> None:
    def fetched() -> tuple[int, int]:
        found = group.committed(topic, require_stable=True)
        return found.error_code, found.committed_offset

    wait_for_value("the stable offset", fetched, (Error.NONE, offset))


def test_a_repeated_epoch_bump_gets_the_same_answer(writer: Transactions):
    """P3: the reply to a producer's own epoch bump is lost."""

    def bump(epoch: int) -> tuple[int, int]:
        reply = coordinator(writer, "InitProducerId", 4, epoch, transaction_timeout_ms=60_000)
        return reply.error_code, reply.producer_epoch

    assert [bump(0), bump(0), bump(1), bump(0)] == [(0, 1), (0, 1), (0, 2), (Error.PRODUCER_FENCED, -1)]


def test_in_v2_delayed_requests_cannot_act_on_the_next_transaction(partition: Partition, writer: Transactions):
    """P9: a Produce and an EndTxn of the first transaction arrive during the second."""
    assert write_v2(partition, writer, 0, b"aborted") == Error.NONE
    assert [coordinator(writer, "EndTxn", 5, 0, committed=False).producer_epoch for _ in range(2)] == [1, 1]
    assert write_v2(partition, writer, 1, b"committed") == Error.NONE
    assert write_v2(partition, writer, 0, b"late") == Error.INVALID_PRODUCER_EPOCH
    assert coordinator(writer, "EndTxn", 5, 0, committed=False).error_code == Error.PRODUCER_FENCED
    assert coordinator(writer, "EndTxn", 5, 1, committed=True).producer_epoch == 2
    assert librdkafka.read_values(partition.address, partition.topic) == [b"committed"]


@pytest.mark.skidway_only
def test_in_v2_a_producers_first_batch_must_have_sequence_0(partition: Partition, writer: Transactions):
    partition.append(batches.build([b"plain"]))
    assert write_v2(partition, writer, 0, b"second", sequence=1) == errors.OutOfOrderSequenceNumberError.errno
    assert [write_v2(partition, writer, 0, b"first"), write_v2(partition, writer, 0, b"second", sequence=1)] == [0, 0]


def test_a_batch_cannot_overtake_a_first_one_whose_verification_failed(partition: Partition, writer: Transactions):
    partition.append(batches.build([b"plain"]))
    first, second = writer.batch(partition, b"first"), writer.batch(partition, b"second")
    assert produce(partition, writer, 9, first) == Error.INVALID_TXN_STATE
    assert writer.add(partition) == Error.NONE
    assert produce(partition, writer, 9, second) == errors.OutOfOrderSequenceNumberError.errno
    assert [produce(partition, writer, 9, batch) for batch in (first, second)] == [Error.NONE] * 2
    assert writer.end(commit=True) == Error.NONE
    wait_for_value("the stable offset", lambda: partition.offset(committed=True), 4)
    assert librdkafka.read_values(partition.address, partition.topic) == [b"plain", b"first", b"second"]


def test_back_to_back_transactions_never_ask_the_client_to_back_off(partition: Partition, writer: Transactions):
    group = Group(partition.address, writer.name)
    group.committed(partition.topic)
    identity = {"transactional_id": writer.name, "producer_id": writer.producer_id}
    for epoch in range(50):
        assert write_v2(partition, writer, epoch, b"%d" % epoch) == Error.NONE
        assert commit_offset(partition, writer, 5, epoch, epoch) == Error.NONE
        assert partition.call("EndTxn", 5, producer_epoch=epoch, committed=True, **identity).producer_epoch == epoch + 1
    wait_stable_offset(group, partition.topic, 49)
    assert librdkafka.read_values(partition.address, partition.topic) == [b"%d" % epoch for epoch in range(50)]


def test_a_delayed_offset_commit_cannot_hang_the_group(partition: Partition, writer: Transactions):
    """P8: TxnOffsetCommit lands after the abort marker, and no marker would follow it."""
    group = Group(partition.address, writer.name)
    assert [writer.commit_offset(group, partition.topic, 5), writer.end(commit=False)] == [Error.NONE] * 2
    wait_for_value("the state", lambda: describe(partition, writer).transaction_state, "CompleteAbort")
    assert commit_offset(partition, writer, 3, writer.epoch, 6) == Error.INVALID_TXN_STATE
    wait_stable_offset(group, partition.topic, -1)


def test_a_later_plain_commit_beats_a_transactional_one(partition: Partition, writer: Transactions):
    """C4: the marker comes after both commits, and must not bring back the earlier."""
    group = Group(partition.address, writer.name)
    assert [writer.commit_offset(group, partition.topic, 5), group.commit(partition.topic, 9)] == [Error.NONE] * 2
    assert writer.end(commit=True) == Error.NONE
    wait_stable_offset(group, partition.topic, 9)


def test_transactions_are_listed_and_described(partition: Partition, writer: Transactions):
    def listed(**filters: Any) -> list[str]:
        found = partition.call("ListTransactions", 2, **filters).transaction_states
        return [each.transaction_state for each in found if each.transactional_id == writer.name]

    writer.write(partition, b"open")
    found = describe(partition, writer)
    assert (found.producer_id, found.transaction_timeout_ms) == (writer.producer_id, 600_000)
    assert [(each.topic, each.partitions) for each in found.topics] == [(partition.topic, [0])]
    assert listed(state_filters=["Ongoing"], producer_id_filters=[writer.producer_id]) == ["Ongoing"]
    assert listed(transactional_id_pattern=f"{writer.name[:9]}.*") == ["Ongoing"]
    for other in [{"state_filters": ["Empty"]}, {"duration_filter": 10**9}, {"transactional_id_pattern": "trans"}]:
        assert listed(**other) == []
    assert partition.call("ListTransactions", 2, state_filters=["Odd"]).unknown_state_filters == ["Odd"]


@pytest.mark.skidway_only
def test_an_administrator_may_abort_a_transaction_but_not_commit_it(partition: Partition, writer: Transactions):
    """P10: the tool for a transaction that holds a partition's readers back."""

    def mark(commit: bool) -> int:
        marker = {"producer_id": writer.producer_id, "producer_epoch": writer.epoch, "transaction_result": commit}
        marker |= {"coordinator_epoch": 0, "topics": [{"name": partition.topic, "partition_indexes": [0]}]}
        return partition.call("WriteTxnMarkers", 1, markers=[marker]).markers[0].topics[0].partitions[0].error_code

    writer.write(partition, b"open")
    assert (mark(commit=True), partition.offset(committed=True)) == (errors.InvalidRequestError.errno, 0)
    assert (mark(commit=False), partition.offset(committed=True)) == (Error.NONE, 2)
    assert librdkafka.read_values(partition.address, partition.topic) == []
