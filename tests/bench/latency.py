"""How long one thing takes on a node that has nothing else to do: a start, a delivery, a transaction."""

import statistics
import time

from confluent_kafka import KafkaException

from bench.scenario import Figure, Figures, Scenario, Size, percentile, repeated
from bench.throughput import scratch_topic
from harness import librdkafka, partitions, programs
from harness.cluster import Cluster
from harness.waiting import DEADLINE_SECONDS, wait_for_value
from harness.wire import Connection

DELIVERIES = 5000
# The client's own JVM warms up on the first half.
TRANSACTIONS = 2000


def measure_start(cluster: Cluster, _: Size) -> Figures:
    """A restart, so that Kafka is not charged for its format step."""
    node = cluster[1]
    node.stop()
    started = time.perf_counter()
    node.launch()
    while node.running and time.perf_counter() < started + DEADLINE_SECONDS:
        try:
            with Connection(node.address) as connection:
                if connection.call("Metadata", 9, topics=[]).brokers:
                    return {Figure("to the first answer", "ms", 1 / 50): (time.perf_counter() - started) * 1000}
        except ConnectionError:
            pass
        time.sleep(0.002)
    raise RuntimeError("the node did not start")


def measure_delivery(cluster: Cluster, _: Size) -> Figures:
    producer = librdkafka.new_producer(cluster.bootstrap, {"enable.idempotence": True, "linger.ms": 0})
    settings = {"fetch.wait.max.ms": 500, "check.crcs": False}
    milliseconds = []
    with scratch_topic(cluster) as topic, librdkafka.reader(cluster.bootstrap, topic, 1, settings) as reader:
        for number in range(-10, DELIVERIES):
            value, started = b"%100d" % number, time.perf_counter()
            producer.produce(topic, value, partition=0)
            message = reader.poll(DEADLINE_SECONDS)
            if message is None or message.value() != value:
                raise KafkaException(message.error() if message else f"record {number} never came")
            milliseconds.append((time.perf_counter() - started) * 1000)
            producer.poll(0)
    del milliseconds[:10]
    return {Figure("p50", "ms"): percentile(milliseconds, 50), Figure("p99", "ms", 1 / 3): percentile(milliseconds, 99)}


def measure_transaction(cluster: Cluster, _: Size) -> Figures:
    source = programs.ROOT / "tests/clients/java/TimedTransactions.java"
    java = ["java", *programs.JAVA_LOGGING, "-cp", programs.jars("kafka"), source]
    with scratch_topic(cluster) as topic:
        printed = programs.run(*java, cluster.bootstrap, topic, TRANSACTIONS).stdout

        def committed() -> int:
            return (partitions.end_offsets(cluster.address, topic, committed=True) or [0])[0]

        wait_for_value("a record and a marker for each transaction", committed, 2 * TRANSACTIONS)
    return {Figure("p50", "ms", 1 / 2): statistics.median(map(int, printed.split()[TRANSACTIONS // 2 :])) / 1e6}


SCENARIOS = [
    Scenario("start", "from the start of the process to its first answer", repeated(measure_start), warm_up=0),
    Scenario("delivery", "one record at a time, from a producer to a consumer", repeated(measure_delivery)),
    Scenario("transaction", "a Java client's transactions of one record", repeated(measure_transaction), warm_up=2),
    Scenario(
        "transaction-synced",
        "as transaction, where both brokers sync every write",
        repeated(measure_transaction),
        warm_up=2,
        # Otherwise Kafka pauses for 20 ms whenever the last transaction's markers are still being written.
        settings={"log.flush.interval.messages": 1, "add.partitions.to.txn.retry.backoff.ms": 1},
    ),
]
