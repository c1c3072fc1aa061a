"""The time from sending a record until a `read_committed` consumer has the job's output for it."""

import json
import time
from collections.abc import Iterator

from confluent_kafka import KafkaException

from bench.engine import engine
from bench.queries import CONNECTOR
from bench.scenario import PEAK_MEMORY, Figure, Figures, Scenario, Size, percentile
from harness import librdkafka, partitions
from harness.cluster import Cluster
from harness.waiting import DEADLINE_SECONDS

PARTITIONS = 2
RECORDS_PER_SECOND = 500
ROUND_SECONDS = 8
COPY = f"""
CREATE TABLE pings (sent BIGINT) WITH ({CONNECTOR}, 'topic' = 'pings', 'scan.startup.mode' = 'earliest-offset');
CREATE TABLE pongs (sent BIGINT) WITH ({CONNECTOR}, 'topic' = 'pongs');
INSERT INTO pongs SELECT sent FROM pings;
"""


def rounds(cluster: Cluster, _: Size) -> Iterator[Figures]:
    for topic in ("pings", "pongs"):
        partitions.create_topic(cluster.address, topic, PARTITIONS)
    producer = librdkafka.new_producer(cluster.bootstrap, {"enable.idempotence": True, "linger.ms": 0})
    settings = {"fetch.wait.max.ms": 500}
    with engine(cluster) as jobs, librdkafka.reader(cluster.bootstrap, "pongs", PARTITIONS, settings) as reader:

        def milliseconds(count: int) -> list[float]:
            started, sent = time.perf_counter(), 0
            taken: list[float] = []
            while len(taken) < count:
                elapsed = time.perf_counter() - started
                if elapsed > DEADLINE_SECONDS:
                    raise RuntimeError(f"{len(taken)} of {count} records came through")
                if sent < min(count, elapsed * RECORDS_PER_SECOND):
                    producer.produce("pings", b'{"sent":%d}' % time.perf_counter_ns(), partition=sent % PARTITIONS)
                    producer.poll(0)
                    sent += 1
                elif message := reader.poll(0.001):
                    if message.error():
                        raise KafkaException(message.error())
                    taken.append((time.perf_counter_ns() - json.loads(message.value() or b"")["sent"]) / 1e6)
            return taken

        jobs.submit(COPY, "pongs", checkpoint_ms=100)
        milliseconds(1)
        while True:
            taken = milliseconds(RECORDS_PER_SECOND * ROUND_SECONDS)
            yield {
                Figure("p50", "ms"): percentile(taken, 50),
                Figure("p99", "ms", 1 / 3): percentile(taken, 99),
                PEAK_MEMORY: jobs.peak_memory_bytes() / 1e6,
            }


SCENARIOS = [Scenario("job-latency", "from input to committed output, with Flink's checkpoints at 100 ms", rounds)]
