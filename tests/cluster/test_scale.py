"""Many partitions, and load that takes every core. The limits on CPU hold for a release build, so only in the soak."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import librdkafka, partitions
from harness.cluster import Cluster
from harness.partitions import MEGABYTE

pytestmark = pytest.mark.skidway_only

TOPICS = 10
IDLE_SECONDS = 30
LOAD_SECONDS = 300


@pytest.mark.scales
def test_many_partitions_fit_in_few_files_and_idle_cheaply(new_cluster: Callable[..., Cluster], full_size: bool):
    count = (10_000 if full_size else 400) // TOPICS
    cluster = new_cluster(settings={} if full_size else {"log.max.open.files": 64})
    for node in cluster:
        node.open_file_limit = 4096 if full_size else 256
    cluster.start()
    topics = [f"wide-{number}" for number in range(TOPICS)]
    values = [b"%d" % index for index in range(count)]
    for topic in topics:
        partitions.create_topic(cluster.address, topic, count, replicas=3)
        librdkafka.write(cluster.bootstrap, topic, [{"value": each, "partition": int(each)} for each in values])
    cluster.wait_in_sync()

    if full_size:
        time.sleep(IDLE_SECONDS)  # The first flush of every log is not idling.
        before = [node.cpu_seconds() for node in cluster]
        time.sleep(IDLE_SECONDS)
        shares = [(node.cpu_seconds() - used) / IDLE_SECONDS for node, used in zip(cluster, before, strict=True)]
        megabytes = [node.memory_bytes() / 1e6 for node in cluster]
        print("idle:", "; ".join(f"{a:.1%} of a core, {b:.0f} MB" for a, b in zip(shares, megabytes, strict=True)))
        assert max(shares) < 0.05
    assert max(node.memory_bytes() for node in cluster) < 500e6

    cluster[1].kill()
    assert librdkafka.read_values(cluster.address, topics[0]) == values
    cluster.start().wait_in_sync()
    for topic in topics:
        assert librdkafka.read_values(cluster.address, topic) == values
    assert not any("Too many open files" in node.log() for node in cluster)


def flood(bootstrap: str, until: float) -> int:
    """Sends as fast as the cluster acknowledges; returns the bytes sent."""
    errors, sent, value = [], 0, b"." * 10_000
    settings = {"enable.idempotence": True, "queue.buffering.max.kbytes": 65_536, "delivery.report.only.error": True}
    producer = librdkafka.new_producer(bootstrap, settings | {"on_delivery": lambda error, _: errors.append(error)})
    while time.monotonic() < until:
        try:
            producer.produce("flooded", value)
            sent += len(value)
        except BufferError:
            producer.poll(0.005)
    assert (producer.flush(120), errors) == (0, [])
    return sent


def drain(bootstrap: str, until: float) -> None:
    with librdkafka.reader(bootstrap, "flooded", 6) as consumer:
        while time.monotonic() < until:
            consumer.consume(1000, 0.1)


@pytest.mark.soak
def test_five_minutes_of_saturating_load_cause_no_failover(new_cluster: Callable[..., Cluster]):
    cluster = new_cluster(settings={"log.retention.check.interval.ms": 1000}).start()
    bounded = {"segment.bytes": 64 * MEGABYTE, "retention.bytes": 128 * MEGABYTE}
    partitions.create_topic(cluster.address, "flooded", 6, config=bounded)
    cluster.wait_in_sync()

    def epochs() -> tuple[int, list[int]]:
        leaders = partitions.describe(cluster.address, "flooded")
        return cluster.quorum().leader_epoch, [each.leader_epoch for each in leaders]

    before, until = epochs(), time.monotonic() + LOAD_SECONDS
    with ThreadPoolExecutor(3) as pool:
        floods = [pool.submit(flood, cluster.bootstrap, until) for _ in range(2)]
        pool.submit(drain, cluster.bootstrap, until).result()
        print(f"{sum(each.result() for each in floods) / 1e6 / LOAD_SECONDS:.0f} MB/s")
    assert epochs() == before
