"""What a produce request stores, and how it is answered."""

from collections.abc import Callable

import pytest

from harness import batches, librdkafka
from harness.batches import Record
from harness.partitions import MAX_TIMESTAMP, Partition
from harness.waiting import wait_until
from harness.wire import Error

VALUES = [f"value {number} ".encode() * 500 for number in range(30)]


@pytest.mark.parametrize("acks", [0, 1, "all"])
def test_every_level_of_acks_stores_the_records(partition: Partition, acks: object):
    producer = librdkafka.new_producer(partition.address, {"acks": acks})
    librdkafka.deliver(producer, partition.topic, VALUES)
    with librdkafka.reader(partition.address, partition.topic, 1) as consumer:
        assert [message.value() for message in librdkafka.take(consumer, len(VALUES))] == VALUES


def test_acks_0_gets_no_reply(partition: Partition):
    partition.send_produce(batches.build([b"unanswered"]), acks=0)
    assert partition.append(batches.build([b"answered"])) == 1
    assert partition.values() == [b"unanswered", b"answered"]


def test_an_error_under_acks_0_closes_the_connection(partition: Partition):
    with Partition(partition.address, partition.topic, index=7) as missing:
        missing.send_produce(batches.build([b"nowhere"]), acks=0)
        assert missing.closes_unanswered()


def test_other_values_of_acks_are_refused(partition: Partition):
    reply = partition.produce(batches.build([b"x"]), acks=2)
    assert (reply.error_code, reply.base_offset) == (Error.INVALID_REQUIRED_ACKS, -1)
    assert partition.offset() == 0


def test_pipelined_requests_are_answered_and_stored_in_order(partition: Partition):
    values = [str(number).encode() for number in range(100)]
    partition.send_fetch(0, max_wait_ms=200)
    for number, value in enumerate(values):
        partition.send_produce(batches.build([value]), acks=(-1, 1)[number % 2])
    assert partition.receive_fetch().error_code == Error.NONE
    assert [partition.receive_produce().base_offset for _ in values] == list(range(100))
    assert partition.values() == values


@pytest.mark.parametrize(
    ("codec", "compress"),
    [*((codec, None) for codec in batches.CODECS), ("snappy", batches.xerial_snappy)],
    ids=[*batches.CODECS, "xerial-snappy"],
)
def test_a_batch_is_stored_as_it_came(partition: Partition, codec: str, compress: Callable[[bytes], bytes] | None):
    sent = batches.build(VALUES, codec, compress=compress)
    assert [partition.append(sent), partition.append(sent)] == [0, 30]
    stored = partition.batches()
    assert [(batch.base_offset, batch.data[16:]) for batch in stored] == [(0, sent[16:]), (30, sent[16:])]
    assert partition.values() == VALUES * 2


def test_lz4_with_linked_blocks_is_refused_as_java_could_not_read_it(partition: Partition):
    reply = partition.produce(batches.build(VALUES, "lz4", compress=lambda data: batches.lz4_frame(data, linked=True)))
    assert reply.error_code != Error.NONE
    assert partition.offset() == 0


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_the_broker_computes_the_max_timestamp(partition: Partition, codec: str):
    now = batches.now_ms()
    records = [Record(b"x", timestamp=now + delta) for delta in (0, 900, 300)]
    partition.append(batches.build(records, codec, max_timestamp=-1))
    assert [batch.max_timestamp for batch in partition.batches()] == [now + 900]
    assert partition.offset(now + 500) == partition.offset(MAX_TIMESTAMP) == 1


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_timestamp_deltas_have_64_bits(partition: Partition, codec: str):
    now = batches.now_ms()
    times = [now - (1 << 40), now]
    partition.append(batches.build([Record(b"x", timestamp=time) for time in times], codec))
    assert [record.timestamp for record in partition.records()] == times
    assert partition.offset(now - 1) == 1


def test_a_timestamp_far_in_the_future_is_refused(partition: Partition):
    reply = partition.produce(batches.build([Record(b"x", timestamp=batches.now_ms() + 86_400_000)]))
    assert (reply.error_code, reply.base_offset) == (Error.INVALID_TIMESTAMP, -1)


def test_log_append_time_replaces_the_producers_time(new_partition: Callable[..., Partition]):
    partition = new_partition({"message.timestamp.type": "LogAppendTime"})
    before = batches.now_ms()
    reply = partition.produce(batches.build([Record(b"x", timestamp=5)]))
    assert before <= reply.log_append_time_ms <= batches.now_ms()
    assert [record.timestamp for record in partition.records()] == [reply.log_append_time_ms]


def test_a_compacted_topic_refuses_a_record_with_no_key(new_partition: Callable[..., Partition]):
    partition = new_partition({"cleanup.policy": "compact"})
    reply = partition.produce(batches.build([Record(b"x", key=b"k"), Record(b"keyless")]))
    assert (reply.error_code, reply.base_offset) == (Error.INVALID_RECORD, -1)
    assert partition.offset() == 0


def test_clients_cannot_write_to_an_internal_topic(partition: Partition):
    with Partition(partition.address, "__consumer_offsets") as internal:
        reply = internal.produce(batches.build([Record(b"x", key=b"k")]))
    assert reply.error_code in (Error.INVALID_TOPIC_EXCEPTION, Error.UNKNOWN_TOPIC_OR_PARTITION)


def new_producer_id(partition: Partition) -> int:
    def granted() -> list[int]:
        reply = partition.call("InitProducerId", 4, transactional_id=None, transaction_timeout_ms=-1)
        return [] if reply.error_code else [reply.producer_id]

    return wait_until("a producer id", granted)[0]


def test_a_retried_batch_returns_its_original_offset(partition: Partition):
    producer_id = new_producer_id(partition)
    sent = [batches.build([b"a", b"b"], producer=(producer_id, 0, 2 * number)) for number in range(5)]
    assert [partition.append(batch) for batch in sent + sent] == [0, 2, 4, 6, 8] * 2
    assert partition.offset() == 10


def test_a_gap_in_the_sequence_and_an_old_epoch_are_refused(partition: Partition):
    producer_id = new_producer_id(partition)
    partition.append(batches.build([b"a"], producer=(producer_id, 1, 0)))
    replies = [partition.produce(batches.build([b"b"], producer=(producer_id, *rest))) for rest in [(1, 2), (0, 1)]]
    assert [(reply.error_code, reply.base_offset) for reply in replies] == [
        (Error.OUT_OF_ORDER_SEQUENCE_NUMBER, -1),
        (Error.INVALID_PRODUCER_EPOCH, -1),
    ]
    assert partition.values() == [b"a"]


def test_an_unknown_producer_starts_at_any_sequence_and_wraps_to_0(partition: Partition):
    partition.append(batches.build([b"someone else's"]))
    producer_id = new_producer_id(partition)
    assert partition.append(batches.build([b"a", b"b"], producer=(producer_id, 0, 2**31 - 2))) == 1
    assert partition.append(batches.build([b"c"], producer=(producer_id, 0, 0))) == 3


@pytest.mark.skidway_only
def test_a_partition_that_never_held_a_record_wants_sequence_0(partition: Partition):
    producer_id = new_producer_id(partition)
    first, second = (batches.build([b"x"], producer=(producer_id, 0, sequence)) for sequence in (0, 1))
    assert partition.produce(second).error_code != Error.NONE
    assert [partition.append(first), partition.append(second)] == [0, 1]
