"""State larger than its memory budget, and the local stores that hold it: restarts, standbys and their removal."""

import hashlib
import json
import platform
import random
import re
import shutil
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

import pytest

from harness import librdkafka
from harness.cluster import Cluster
from harness.node import Node
from harness.waiting import wait_for_value, wait_until
from jobs import records

pytestmark = pytest.mark.skidway_only

MIB = 1 << 20
PAYLOAD_BYTES = 1024
# Each key's first row leaves a kilobyte in the state, which does not compress well. Its second reads that back.
PAYLOAD = "CONCAT(" + ", ".join(f"SHA512(CONCAT('{part}', k))" for part in range(PAYLOAD_BYTES // 128)) + ")"
TABLES = f"""
CREATE TABLE visits (k STRING, visit INT, t AS TO_TIMESTAMP_LTZ(visit, 0), WATERMARK FOR t AS t)
  WITH ('connector' = 'kafka', 'topic' = 'visits', 'format' = 'csv', 'scan.startup.mode' = 'earliest-offset');
CREATE TABLE digests (k STRING, digest STRING, PRIMARY KEY (k) NOT ENFORCED)
  WITH ('connector' = 'upsert-kafka', 'topic' = 'digests', 'key.format' = 'raw', 'value.format' = 'json');
CREATE VIEW heavy AS SELECT k, t, CASE WHEN visit = 1 THEN {PAYLOAD} END AS payload FROM visits;
"""
QUERIES = {
    "groups": "SELECT k, MD5(MAX(payload)) FROM heavy GROUP BY k HAVING COUNT(*) = 2",
    "windows": """SELECT k, MD5(MAX(payload)) FROM TABLE(TUMBLE(TABLE heavy, DESCRIPTOR(t), INTERVAL '1' HOUR))
        GROUP BY k, window_start, window_end HAVING COUNT(*) = 2""",
}
QUICK = {"job.state.checkpoint.ms": 100}


def digest(key: int) -> str:
    parts = (hashlib.sha512(f"{part}{key}".encode()).hexdigest() for part in range(PAYLOAD_BYTES // 128))
    return hashlib.md5("".join(parts).encode()).hexdigest()


class Job:
    def __init__(self, node: Node, query: str, settings: dict[str, str], parallelism: int = 1) -> None:
        self.node = node
        self.rows = 0
        records.create_topics(node.address, {"visits": 1, "digests": 1})
        script = node.log_file.with_name("heavy.sql")
        sets = "".join(f"SET '{name}' = '{value}';\n" for name, value in settings.items())
        script.write_text(f"{sets}{TABLES}INSERT INTO digests {QUERIES[query]};")
        node.cli("job", "submit", script, "--parallelism", parallelism)

    def describe(self) -> Any:
        job = self.node.cli_json("job", "describe", "heavy")
        assert job["state"] != "failed", job["error"]
        return job

    def visit(self, keys: Iterable[int], visit: int) -> None:
        """Returns once the job has committed one more row of each key."""
        lines = [f"{key},{visit}\n" for key in keys]
        self.node.cli("topic", "produce", "visits", stdin="".join(lines))
        self.rows += len(lines)
        wait_for_value("the rows to be committed", lambda: self.describe()["records_in"], self.rows, 1500)

    def check(self, keys: int) -> None:
        """Ends the window, and compares the output with what two visits of every key must give."""
        self.visit([-1], 7200)
        wait_for_value("the output", lambda: self.describe()["records_out"], keys, 1500)
        rows = map(json.loads, librdkafka.read_values(self.node.address, "digests"))
        found = sorted((int(row["k"]), row["digest"]) for row in rows)
        assert len(found) == keys
        assert next((row for key, row in enumerate(found) if row != (key, digest(key))), None) is None

    def home(self) -> int:
        return int(wait_until("the job to run", lambda: self.describe()["tasks"])[0]["node"])


class AnonymousPeak:
    """The most anonymous memory that a node has had in any of its lives. The kernel keeps no peak of that alone."""

    def __init__(self, node: Node) -> None:
        self.bytes = 0
        self._node = node
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._done.wait(0.005):
            try:
                status = Path(f"/proc/{self._node.process.pid}/status").read_text()
            except OSError:
                continue
            if found := re.search(r"RssAnon:\s+(\d+) kB", status):
                self.bytes = max(self.bytes, int(found[1]) * 1024)


def stores(node: Node) -> list[Path]:
    return sorted(node.data_dir.glob("state/*"))


def replays(node: Node) -> list[int]:
    """How many changelog records each restore on the node has read."""
    return [int(count) for count in re.findall(r"replayed the changelog.* records=(\d+)", node.log())]


@pytest.mark.scales
@pytest.mark.parametrize("query", QUERIES)
def test_state_of_eight_times_the_budget_stays_within_twice_the_budget(
    new_node: Callable[..., Node], chance: random.Random, full_size: bool, query: str
):
    budget = 256 * MIB if full_size else 2 * MIB
    # What a node needs beside a job's state does not shrink with the budget.
    node = new_node({} if full_size else {"job.epoch.max.bytes": 4096}).start()
    keys = list(range(8 * budget // PAYLOAD_BYTES))
    with AnonymousPeak(node) as peak:
        job = Job(node, query, {"skidway.state.memory": f"{budget // MIB} mb"}, parallelism=2)
        job.visit(keys, 1)
        chance.shuffle(keys)

        node.kill()
        node.start()
        job.visit(keys[: len(keys) // 2], 2)
        assert replays(node)[-1] < len(keys) // 4

        node.kill()
        shutil.rmtree(node.data_dir / "state")
        node.start()
        job.visit(keys[len(keys) // 2 :], 2)
        assert replays(node)[-1] >= len(keys)
        job.check(len(keys))
    print(f"peak anonymous memory: {peak.bytes / MIB:.0f} MiB")
    assert peak.bytes < 2 * budget + (0 if full_size else 96 * MIB)


def test_a_node_that_stopped_replays_nothing_and_a_deleted_jobs_store_goes(new_node: Callable[..., Node]):
    node = new_node().start()
    job = Job(node, "groups", {})
    job.visit(range(2000), 1)
    assert node.stop() == 0
    node.start()
    job.visit(range(2000), 2)
    job.check(2000)
    assert replays(node) == [0]

    node.cli("job", "stop", "heavy")
    assert len(stores(node)) == 1
    node.cli("job", "delete", "heavy")
    wait_for_value("the store to be removed", lambda: stores(node), [])


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is trimmed")
def test_a_node_gives_back_the_memory_of_deleted_jobs(new_node: Callable[..., Node]):
    node = new_node().start()
    script = node.log_file.with_name("hoard.sql")
    script.write_text("""
        CREATE TABLE numbers (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '1000000',
          'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '30000');
        CREATE TABLE lengths (n INT, letters INT) WITH ('connector' = 'blackhole');
        INSERT INTO lengths SELECT n, CHAR_LENGTH(MAX(REPEAT(CAST(n AS STRING), 400))) FROM numbers GROUP BY n;""")
    limit = node.peak_memory_bytes("RssAnon") + 48 * MIB
    for _ in range(3):
        node.cli("job", "submit", script, "--parallelism", 2, "--wait")
        node.cli("job", "delete", "hoard")
    assert node.peak_memory_bytes() > 2 * limit
    wait_until("the memory to go back", lambda: node.peak_memory_bytes("RssAnon") < limit)


def test_a_standby_takes_over_with_a_warm_store(new_cluster: Callable[..., Cluster]):
    cluster = new_cluster(settings=QUICK).start()
    job = Job(cluster[1], "groups", {"skidway.state.standby": "true"})
    job.visit(range(2000), 1)
    home = cluster[job.home()]
    warm = wait_until("a standby", lambda: [node for node in cluster.others(home) if stores(node)])
    job.node = warm[0]

    home.kill()
    job.visit(range(2000), 2)
    job.check(2000)
    assert replays(cluster[job.home()])[0] < 1000


def test_the_store_of_a_job_that_has_moved_goes(new_cluster: Callable[..., Cluster]):
    cluster = new_cluster(settings={**QUICK, "job.state.cleanup.delay.ms": 500}).start()
    job = Job(cluster[1], "groups", {})
    job.visit(range(2000), 1)
    home = cluster[job.home()]
    wait_until("a store", lambda: stores(home))
    job.node = cluster.others(home)[0]

    home.kill()
    job.visit(range(2000), 2)
    home.start()
    wait_for_value("the old store to be removed", lambda: stores(home), [])
    job.check(2000)
    wait_until("the new store", lambda: stores(cluster[job.home()]))
