"""One node of Apache Kafka and one of Skidway give the same answers to the same seeded requests."""

import random
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import pytest

from differential import administration, groups, logs, transactions
from differential.deliberate import CASES
from differential.episode import Episode
from differential.passed_over import PASSED_OVER
from differential.schemas import Schemas
from differential.side import Side
from harness import programs
from harness.node import Node

pytestmark = [pytest.mark.skidway_only, pytest.mark.soak]

EPISODES = [
    *(administration.every_version, administration.cluster, administration.topics),
    *(administration.topic_configs, administration.node_configs),
    *(logs.produce_and_fetch, logs.damaged_batches, logs.topic_settings, logs.idempotence),
    *(logs.fetch_sessions, logs.compaction),
    *(groups.offsets, groups.classic_group, groups.consumer_group),
    *(transactions.first_form, transactions.second_form, transactions.hanging_transaction),
]
SETTINGS = {
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    "group.initial.rebalance.delay.ms": 0,
    "log.cleaner.backoff.ms": 200,
    "min.insync.replicas": 1,
}
# Kafka would otherwise compute a group's assignment a little later, at a moment that no seed decides.
KAFKA_SETTINGS = {"group.consumer.assignment.interval.ms": 0, "group.consumer.assignor.offload.enable": "false"}
ROUNDS = 20


@pytest.fixture(scope="module")
def nodes(program: Path, kafka_classpath: str, tmp_path_factory: pytest.TempPathFactory) -> Iterator[list[Node]]:
    with (
        Node(programs.KAFKA, tmp_path_factory.mktemp("kafka"), SETTINGS | KAFKA_SETTINGS) as kafka,
        Node(program, tmp_path_factory.mktemp("skidway"), SETTINGS) as skidway,
    ):
        with pytest.MonkeyPatch.context() as environment:
            for name, value in programs.QUICK_JVM.items():
                environment.setenv(name, value)
            kafka.launch()
        skidway.start()
        kafka.wait_ready()
        yield [kafka, skidway]
    assert "panicked at" not in skidway.log(), skidway.log_tail()


@pytest.fixture(scope="module")
def new_episode(nodes: list[Node], kafka_classpath: str) -> Iterator[Callable[[str], Episode]]:
    schemas = Schemas(kafka_classpath)
    with closing(Side(nodes[0].address, schemas)) as kafka, closing(Side(nodes[1].address, schemas)) as skidway:
        kafka.prepare()
        skidway.prepare()
        advertised = skidway.call("ApiVersions", 0, {})["api_keys"]
        versions = {
            schemas.names[api["api_key"]]: range(api["min_version"], api["max_version"] + 1) for api in advertised
        }
        yield lambda name: Episode(kafka, skidway, versions, name)


@pytest.fixture(scope="module")
def seed(pytestconfig: pytest.Config) -> int:
    return pytestconfig.getoption("--seed") or random.randrange(1, 1 << 32)


@pytest.mark.parametrize("play", EPISODES, ids=lambda play: play.__name__)
def test_both_give_the_same_answers(play, new_episode, seed: int, nodes: list[Node], watched):
    watched.append(nodes[1])
    for number in range(ROUNDS):
        episode = new_episode(f"{play.__name__}-{seed}-{number:02}".replace("_", "-"))
        try:
            play(episode)
            episode.delete_topics()
        finally:
            if episode.failures:
                print("\n".join(episode.history))
                pytest.fail(f"--seed {seed}, round {number}:\n" + "\n".join(episode.failures[:5]), pytrace=False)


@pytest.mark.parametrize("name", CASES)
def test_a_deliberate_difference_is_as_described(name: str, new_episode):
    case, answers = CASES[name]
    episode = new_episode(f"deliberate{case.__name__}".replace("_", "-"))
    assert case(episode) == answers
    assert not episode.failures


def test_each_deliberate_difference_has_its_reason_in_the_manual():
    rows = [line.split(" | ") for line in (programs.ROOT / "docs/compatibility.md").read_text().splitlines()]
    explained = [row[0].removeprefix("| ") for row in rows if len(row) == 4]
    assert [name for name in [*CASES, *PASSED_OVER] if not any(case.startswith(name) for case in explained)] == []


def test_a_planted_difference_is_found(new_episode):
    episode = new_episode("planted")
    log = logs.Log(episode)
    batch = logs.Batch(log.records())
    data = [log.topic | {"partition_data": [{"index": 0, "records": batch(lambda number: number)}]}]
    episode.skidway.call("Produce", 9, {"acks": -1, "timeout_ms": 90_000, "topic_data": data})
    log.write(batch, 0, 9)
    episode.call("Fetch", 12, **log.fetch_all())
    produced, fetched = episode.failures
    assert "base_offset: Kafka 0" in produced
    assert ".high_watermark" in fetched
    assert ".records" in fetched
