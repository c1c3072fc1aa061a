"""The longest gap between acknowledgements when a partition's leader is killed."""

import random
import time
import uuid
from itertools import pairwise

from confluent_kafka import KafkaError, KafkaException, Message

from bench.scenario import Figure, Figures, Scenario, Size, repeated
from harness import librdkafka, partitions
from harness.cluster import Cluster
from harness.librdkafka import QUICK_RETRIES, ClientSettings
from harness.waiting import DEADLINE_SECONDS

SEND_INTERVAL_SECONDS = 0.005
CLIENTS: dict[str, ClientSettings] = {"default client": {}, "100 ms backoffs": QUICK_RETRIES}


def longest_gap(cluster: Cluster, settings: ClientSettings, kill_controller: bool) -> float:
    controller = cluster.controller()
    victim = controller if kill_controller else cluster.others(controller)[0]
    topic = f"bench-{uuid.uuid4().hex[:8]}"
    replicas = [node.id for node in [victim, *cluster.others(victim)]]
    partitions.create_topic(cluster.address, topic, placement=[replicas])
    producer = librdkafka.new_producer(cluster.bootstrap, {"log_level": 0, **settings})
    acknowledged: list[float] = []

    def delivered(error: KafkaError | None, _: Message) -> None:
        if error:
            raise KafkaException(error)
        acknowledged.append(time.perf_counter())

    def send_until(end: float) -> None:
        while time.perf_counter() < end:
            producer.produce(topic, b"." * 100, on_delivery=delivered)
            producer.poll(0)
            time.sleep(SEND_INTERVAL_SECONDS)

    # The random part keeps the kill out of step with the client's timers, which tick once a second.
    send_until(time.perf_counter() + 2 + random.random())
    if (cluster.leader(topic), cluster.controller()) != (victim, controller):
        raise RuntimeError("leadership moved before the kill")
    del acknowledged[:-1]
    victim.kill()
    killed = time.perf_counter()
    # Acknowledgements that were already on their way do not show a recovery.
    while acknowledged[-1] < killed + 1:
        if time.perf_counter() > killed + DEADLINE_SECONDS:
            raise RuntimeError("the cluster did not fail over")
        send_until(time.perf_counter() + 0.1)
    producer.flush()

    cluster.start().wait_in_sync()
    partitions.delete_topic(cluster.address, topic)
    return max(later - earlier for earlier, later in pairwise(acknowledged))


def measure(cluster: Cluster, _: Size) -> Figures:
    return {
        Figure(f"longest gap, {client}, {role}", "s", 1 / 4): longest_gap(cluster, settings, kill_controller)
        for client, settings in CLIENTS.items()
        for role, kill_controller in [("leader only", False), ("leader and controller", True)]
    }


SCENARIOS = [Scenario("failover", "SIGKILL of a leader among three nodes", repeated(measure), nodes=3, warm_up=0)]
