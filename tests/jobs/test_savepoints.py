"""`job savepoint` and `job submit --from-savepoint`."""

import http.client
import json
import struct
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path
from subprocess import CompletedProcess

import pytest
from crc32c import crc32c

from harness import librdkafka, partitions
from harness.node import Node
from harness.waiting import wait_for_value, wait_until
from jobs.driver import TOTALS, WINDOWS, Driver, sale

pytestmark = pytest.mark.skidway_only

# Each row of the generator becomes an entry of 100 kB.
HOARD = """\
CREATE TABLE numbers (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '2000', 'fields.n.kind' = 'sequence',
  'fields.n.start' = '1', 'fields.n.end' = '{rows}');
INSERT INTO totals SELECT shop, CHAR_LENGTH(MAX(padding)) FROM (
  SELECT CAST(n AS STRING) AS shop, REPEAT(CONCAT('x', CAST(n % 2 AS STRING)), 50000) AS padding FROM numbers
  UNION ALL SELECT shop, '' FROM sales
) GROUP BY shop;
"""


def save(job: Driver) -> Path:
    path = job.folder / "job.savepoint"
    job.order("savepoint", path)
    return path


def restore(job: Driver, query: str, savepoint: Path, *flags: object, status: int = 0) -> CompletedProcess[str]:
    return job.node.cli("job", "submit", job.script(query), "--from-savepoint", savepoint, *flags, status=status)


def changelogs(node: Node) -> set[str]:
    return {topic.name for topic in partitions.metadata(node.address).topics if topic.name.startswith("__skidway-job-")}


def leased(node: Node, changelog: str) -> bool:
    return "min.compaction.lag.ms" in node.cli("topic", "describe", changelog).stdout


def test_another_cluster_goes_on_from_a_savepoint(new_node: Callable[..., Node], job: Driver):
    sales = [sale("a", 1), sale("b", 2), sale("a", 4, second=10), sale("b", 8, second=11)]
    job.submit("SET 'pipeline.max-parallelism' = '32';" + WINDOWS, "-p", 3)
    job.write(*sales)
    job.wait_read(4)
    path = job.folder / "job.savepoint"
    saved = json.loads(job.order("savepoint", path, "--format", "json").stdout)
    assert (saved["bytes"], saved["records_in"], saved["records_out"]) == (path.stat().st_size, 4, 2)
    assert job.describe()["state"] == "running"
    assert not leased(job.node, job.describe()["changelog"])

    # The copy of the topic has another id, and its records are of another leader epoch.
    other = Driver(new_node().start(), job.name, job.folder)
    partitions.create_topic(other.node.address, job.name)
    other.node.kill()
    other.node.start()
    other.write(*sales, sale("a", 16, second=3), sale("a", 32, second=12), sale("c", 0, second=20))
    assert "must have the same offsets" in restore(other, WINDOWS, path, "-p", 5).stderr
    other.wait_lines(("a", 36), ("b", 8))
    other.wait_read(3)
    assert [other.describe()[key] for key in ("late_records", "parallelism", "key_groups")] == [1, 5, 32]

    # A job that came from a savepoint gives one in its turn.
    save(other)
    other.order("delete")
    restore(other, WINDOWS, path)
    assert other.describe()["parallelism"] == 5
    other.order("stop", "--drain")
    other.wait_lines(("a", 36), ("b", 8), ("c", 0))


def test_each_savepoint_of_a_busy_job_is_exactly_one_epoch(job: Driver):
    job.submit(TOTALS, "-p", 8, source_partitions=2)
    shops, done = [f"s{number}" for number in range(64)], threading.Event()

    def feed() -> int:
        producer = librdkafka.new_producer(job.node.address, {"linger.ms": 0})
        for rounds in count(1):
            librdkafka.deliver(producer, job.name, [json.dumps(sale(shop, 1)).encode() for shop in shops])
            if done.wait(0.01):
                return rounds
        raise AssertionError("unreachable")

    paths = [job.folder / f"{number}.savepoint" for number in range(5)]
    with ThreadPoolExecutor(1) as pool:
        feeding = pool.submit(feed)
        try:
            wait_until("the job to be busy", lambda: job.describe()["records_in"])
            for path in paths:
                job.order("savepoint", path)
        finally:
            done.set()
    job.order("delete")
    job.write(*(sale(shop, 1000) for shop in shops))
    for path in paths:
        partitions.delete_topic(job.node.address, job.sink)
        restore(job, TOTALS, path, "-p", 2)
        job.order("stop", "--drain")
        assert dict(job.lines()) == dict.fromkeys(shops, feeding.result() + 1000), path
        job.order("delete")


def test_a_damaged_truncated_or_newer_file_is_refused(job: Driver):
    job.submit(TOTALS)
    job.write(sale("a", 1))
    job.wait_read(1)
    whole, before = (path := save(job)).read_bytes(), changelogs(job.node)
    preamble = whole[:16] + struct.pack(">I", 2)
    faults = {
        "a checksum does not match": whole[:-150] + bytes([whole[-150] ^ 1]) + whole[-149:],
        f"cut short after {len(whole) - 1} bytes": whole[:-1],
        "more after its end": whole + b"\n",
        "format 2, which a newer Skidway wrote": preamble + struct.pack(">I", crc32c(preamble)) + whole[24:],
        "not a savepoint": job.script(TOTALS).read_bytes(),
    }
    for words, content in faults.items():
        path.write_bytes(content)
        assert words in restore(job, TOTALS, path, "--name", f"{job.name}-2", status=1).stderr
        with closing(http.client.HTTPConnection(job.node.http, timeout=120)) as connection:
            connection.request("POST", "/api/v1/restores", submission(job, TOTALS) + content)
            answer = connection.getresponse()
            assert answer.status == 422
            assert words in json.load(answer)["error"]
    assert f"{job.name}-2" not in job.node.cli("job", "list").stdout
    wait_for_value("the unused changelogs to go", lambda: changelogs(job.node) - before, set())


def submission(job: Driver, query: str) -> bytes:
    return json.dumps({"sql": job.script(query).read_text(), "name": f"{job.name}-2"}).encode() + b"\n"


def test_state_that_the_sql_lacks_is_left_out_only_with_the_flag(job: Driver):
    job.submit(TOTALS)
    job.write(sale("a", 5))
    job.wait_read(1)
    job.order("stop")
    path, other = save(job), TOTALS.replace("SUM", "MAX")
    assert "already exists" in restore(job, TOTALS, path, status=1).stderr
    job.order("delete")
    refusal = restore(job, other, path, status=1).stderr
    assert "SUM(price INT)" in refusal
    assert "--drop-state" in refusal
    assert "128 key groups" in restore(job, "SET 'pipeline.max-parallelism' = '8';" + TOTALS, path, status=1).stderr
    restore(job, other, path, "--drop-state")
    job.write(sale("a", 2))
    job.wait_totals(a=2)


def test_positions_that_the_topics_lack_are_refused(job: Driver):
    job.submit(TOTALS, source_partitions=2)
    job.write(sale("a", 1), sale("a", 2))
    job.wait_read(2)
    path = save(job)
    job.order("delete")

    def refusal(partition_count: int, records: int, deleted: int = 0) -> str:
        partitions.delete_topic(job.node.address, job.name)
        partitions.create_topic(job.node.address, job.name, partition_count)
        job.write(*[sale("a", 10)] * records)
        with partitions.Partition(job.node.address, job.name) as partition:
            partition.delete_before(deleted)
        return restore(job, TOTALS, path, status=1).stderr

    assert f"offset 2 of topic {job.name}, partition 0, which ends at offset 1" in refusal(2, records=1)
    assert "partition 1, which does not exist here" in refusal(1, records=2)
    assert "partition 0, which now starts at offset 3" in refusal(1, records=4, deleted=3)
    restore(job, TOTALS, path, "--skip-lost")
    job.wait_totals(a=13)


def test_a_savepoint_that_fails_leaves_the_file_as_it_was(job: Driver):
    job.submit(TOTALS)
    path = save(job)
    whole, names = path.read_bytes(), set(job.folder.iterdir())
    assert "not a regular file" in job.order("savepoint", job.folder, status=1).stderr
    assert "cannot write" in job.order("savepoint", job.folder / "missing" / "file", status=1).stderr
    job.order("stop", "--drain")
    assert "has finished" in job.order("savepoint", path, status=1).stderr
    assert (path.read_bytes(), set(job.folder.iterdir())) == (whole, names)


@pytest.mark.scales
def test_a_large_savepoint_is_streamed_and_a_crash_leaves_no_half_of_it(
    new_node: Callable[..., Node], topic: str, tmp_path: Path, full_size: bool
):
    rows = 20_000 if full_size else 1_000
    job, query = Driver(new_node().start(), topic, tmp_path), HOARD.replace("{rows}", str(rows))
    job.submit(query, "-p", 2)
    job.wait_read(rows)
    job.order("stop")
    assert job.node.stop() == 0
    # With jobs held, the node's memory is the savepoint's alone.
    job.node.flags = ["--no-jobs"]
    idle_bytes = job.node.start().peak_memory_bytes()
    path, [changelog] = save(job), changelogs(job.node)
    assert path.stat().st_size > rows * 100_000
    assert job.node.peak_memory_bytes() - idle_bytes < 50_000_000

    def half() -> Iterator[bytes]:
        yield submission(job, query)
        with path.open("rb") as file:
            yield from (file.read(100_000) for _ in range(rows // 2))

    with closing(http.client.HTTPConnection(job.node.http, timeout=120)) as connection:
        connection.request("POST", "/api/v1/restores", half(), {"Content-Length": str(1 << 40)})
        [partial] = wait_until("the new changelog", lambda: changelogs(job.node) - {changelog})
        wait_until("a part of the state", lambda: sum(partitions.wait_served(job.node.address, partial)) > rows // 4)
        assert job.node.peak_memory_bytes() - idle_bytes < 50_000_000
        with closing(http.client.HTTPConnection(job.node.http, timeout=120)) as reading:
            reading.request("GET", f"/api/v1/jobs/{topic}/savepoint")
            assert reading.getresponse().read(16) == b"skidway-savepnt\n"
            assert leased(job.node, changelog)
            job.node.kill()
    job.node.flags = []
    assert [each["name"] for each in job.node.start().cli_json("job", "list")] == [topic]

    restore(job, query, path, "--name", f"{topic}-2")
    whole = job.node.cli_json("job", "describe", f"{topic}-2")["changelog"]
    job.write(sale("1", 0), sale(str(rows), 0), sale("new", 0))
    wait_for_value("the new row", lambda: job.lines()[rows:], [("new", 0)])
    wait_for_value("the half to go", lambda: changelogs(job.node), {changelog, whole})
    wait_for_value("the lease to end", lambda: leased(job.node, changelog), False)
