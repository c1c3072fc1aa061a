"""How long after its node is killed a job with a million keys commits output again."""

import json
import time
import uuid
from contextlib import closing

from confluent_kafka import KafkaException, TopicPartition

from bench.scenario import Figure, Figures, Scenario, Size, repeated
from harness import librdkafka, partitions
from harness.cluster import Cluster
from harness.librdkafka import QUICK_RETRIES
from harness.waiting import DEADLINE_SECONDS, wait_for_value

KEYS = 1_000_000
PARTITIONS = 6
SEND_INTERVAL_SECONDS = 0.005
# Name, parallelism, and whether there is a standby.
CASES = [("one task", 1, False), ("six tasks", 6, False), ("six tasks and a standby", 6, True)]

JOB = """\
{settings}
CREATE TABLE clicks (id BIGINT) WITH ('connector' = 'kafka', 'topic' = '{name}-in', 'format' = 'json');
CREATE TABLE counts (id BIGINT, n BIGINT, PRIMARY KEY (id) NOT ENFORCED)
  WITH ('connector' = 'upsert-kafka', 'topic' = '{name}-out', 'key.format' = 'json', 'value.format' = 'json');
INSERT INTO counts SELECT id, COUNT(*) FROM clicks GROUP BY id;
"""


def start_job(cluster: Cluster, name: str, parallelism: int, has_standby: bool) -> None:
    """Returns once it has counted every key once."""
    for topic in (f"{name}-in", f"{name}-out"):
        partitions.create_topic(cluster.address, topic, PARTITIONS)
    script = cluster[1].data_dir.parent / f"{name}.sql"
    script.write_text(JOB.format(name=name, settings="SET 'skidway.state.standby' = 'true';" if has_standby else ""))
    cluster[1].cli("job", "submit", script, "--parallelism", parallelism)
    settings = {"enable.idempotence": True, "queue.buffering.max.messages": KEYS}
    producer = librdkafka.new_producer(cluster.bootstrap, settings)
    for key in range(KEYS):
        producer.produce(f"{name}-in", b'{"id":%d}' % key, partition=key % PARTITIONS)
    producer.flush()
    wait_for_value("the counts", lambda: cluster[1].cli_json("job", "describe", name)["records_out"], KEYS, 600)


def time_to_commit(cluster: Cluster, parallelism: int, has_standby: bool) -> float:
    name = f"bench-{uuid.uuid4().hex[:8]}"
    start_job(cluster, name, parallelism, has_standby)
    job = cluster[1].cli_json("job", "describe", name)
    busy = [task["node"] for task in job["tasks"] if not task["partitions"] or parallelism == 1]
    victim = cluster[job["node"] if job["node"] in busy else busy[0]]

    quick = {"log_level": 0, **QUICK_RETRIES}
    producer = librdkafka.new_producer(cluster.bootstrap, {"enable.idempotence": True, **quick})
    ends = partitions.wait_served(cluster.address, f"{name}-out")
    sent: list[int] = []
    seen: dict[int, float] = {}
    with closing(librdkafka.new_consumer(cluster.bootstrap, {"fetch.wait.max.ms": 50, **quick})) as consumer:
        consumer.assign([TopicPartition(f"{name}-out", index, end) for index, end in enumerate(ends)])

        def receive() -> None:
            for message in consumer.consume(1000, SEND_INTERVAL_SECONDS):
                if message.error():
                    raise KafkaException(message.error())
                row = json.loads(message.value() or b"")
                if row["n"] != 2 or row["id"] in seen:
                    raise RuntimeError(f"a key was counted twice, and the job gave {row}")
                seen[row["id"]] = time.perf_counter()

        def send() -> None:
            # A stride that is prime to the number of keys visits each once.
            sent.append(len(sent) * 7919 % KEYS)
            producer.produce(f"{name}-in", b'{"id":%d}' % sent[-1], partition=len(sent) % PARTITIONS)
            receive()

        while len(seen) < 400:
            send()
        victim.kill()
        killed, before = time.perf_counter(), len(sent)
        while len(seen) < len(sent) or len(sent) == before:
            if time.perf_counter() > killed + DEADLINE_SECONDS:
                raise RuntimeError("the job did not recover")
            (receive if any(key in seen for key in sent[before:]) else send)()

    cluster.start().wait_in_sync()
    cluster[1].cli("job", "delete", name)
    for topic in (f"{name}-in", f"{name}-out"):
        partitions.delete_topic(cluster.address, topic)
    return min(seen[key] for key in sent[before:]) - killed


def measure(cluster: Cluster, _: Size) -> Figures:
    return {
        Figure(f"kill to output, {case}", "s"): time_to_commit(cluster, parallelism, has_standby)
        for case, parallelism, has_standby in CASES
    }


SCENARIOS = [
    Scenario(
        "job-failover",
        "SIGKILL of the node under a job with a million keys",
        repeated(measure),
        nodes=3,
        warm_up=0,
        skidway_only=True,
    )
]
