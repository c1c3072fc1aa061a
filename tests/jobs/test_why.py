"""`job why` names each cause of a job's silence. Those that last only a moment are tested in node/src/job/why."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from harness import librdkafka, partitions
from harness.cluster import Cluster
from harness.node import Node
from harness.waiting import wait_for_value, wait_until
from jobs.scripts import output, submit, table

pytestmark = pytest.mark.skidway_only

COLUMNS = "k STRING, n INT, ts TIMESTAMP(3), now AS PROCTIME(), WATERMARK FOR ts AS ts"
TUMBLE = "TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' SECOND)"
SUMS = "SELECT SUM(n) FROM {} GROUP BY k, window_start, window_end"
COPY = "SELECT n FROM t"

Finding = dict[str, Any]


class Job:
    """A job from a topic of two partitions to the topic of that name and `-out`."""

    def __init__(self, node: Node, topic: str) -> None:
        self.node, self.topic = node, topic
        partitions.create_topic(node.address, topic, 2)

    def start(self, query: str = SUMS.format(TUMBLE), *settings: str, options: str = "") -> None:
        tables = table("t", COLUMNS, self.topic, options), table("o", "n INT", f"{self.topic}-out")
        submit(self.node, self.topic, *(f"SET {setting}" for setting in settings), *tables, f"INSERT INTO o {query}")

    def write(self, partition: int, *values: bytes) -> None:
        librdkafka.write(self.node.address, self.topic, [{"value": value, "partition": partition} for value in values])

    def findings(self) -> list[Finding]:
        return list(self.node.cli_json("job", "why", self.topic)["findings"])

    def expect(self, cause: str, *words: str) -> Finding:
        def found() -> Finding:
            findings = self.findings()
            fitting = [each for each in findings if each["cause"] == cause and all(w in each["text"] for w in words)]
            seen[:] = findings
            return fitting[0] if fitting else {}

        seen: list[Finding] = []
        try:
            return wait_until(f"the cause {cause}", lambda: found() or None)
        finally:
            print(*seen, sep="\n")


@pytest.fixture
def job(node: Node, topic: str) -> Iterator[Job]:
    yield Job(node, topic)
    node.cli("job", "delete", topic, status=None)


@pytest.mark.parametrize("parallelism", [1, 2])
def test_an_empty_partition_holds_the_watermark_and_the_named_setting_releases_it(job: Job, parallelism: int):
    job.write(0, b"a,1,500", b"a,2,5000")
    job.start(SUMS.format(TUMBLE), f"'parallelism.default' = '{parallelism}'")
    job.expect("next_window", "TUMBLE window over t", "reaches 1970-01-01 00:00:00.999; there is none yet")
    held = job.expect("watermark", "has had no row", "idle-timeout")
    assert (held["topic"], held["partition"]) == (job.topic, 1)

    advice = re.search(r"SET ('[^']+') = ", held["text"])
    assert advice
    job.node.cli("job", "delete", job.topic)
    job.start(SUMS.format(TUMBLE), f"{advice[1]} = '50 ms'")
    wait_for_value("the window", lambda: output(job.node, job.topic), [b"1"])
    job.expect("watermark", "Every partition is idle")


def test_a_quiet_partition_is_named_with_its_watermark_and_its_idle_timeout(job: Job):
    job.write(0, b"a,1,500")
    job.write(1, b"a,1,700")
    hop = "HOP(TABLE t, DESCRIPTOR(ts), INTERVAL '1' SECOND, INTERVAL '2' SECOND)"
    job.start(SUMS.format(hop), "'table.exec.source.idle-timeout' = '3 h'")
    job.expect("watermark", "partition 0", "is at 1970-01-01 00:00:00.5, and by 1 other", "only a later record")
    job.write(0, b"a,1,9000")
    job.expect("watermark", "partition 1", "once it has been silent for 3 h")
    job.expect("next_window", "HOP window", "reaches 1970-01-01 00:00:00.999; it is at 1970-01-01 00:00:00.7.")


def test_a_window_of_processing_time_is_due_by_the_wall_clock(job: Job):
    job.write(0, b"a,1,500")
    job.start(SUMS.format("SESSION(TABLE t PARTITION BY k, DESCRIPTOR(now), INTERVAL '10' HOUR)"))
    job.expect("next_window", "SESSION", "due in 9 h, by the wall clock")
    assert "watermark" not in [finding["cause"] for finding in job.findings()]


@pytest.mark.parametrize(
    ("window", "parallelism", "sample"),
    [
        (TUMBLE, 1, "n = 7"),
        (TUMBLE, 2, "before 1970-01-01 00:00:01"),
        (
            "CUMULATE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' SECOND, INTERVAL '2' SECOND)",
            1,
            "before 1970-01-01 00:00:01",
        ),
        ("SESSION(TABLE t PARTITION BY k, DESCRIPTOR(ts), INTERVAL '1' SECOND)", 2, "n = 7"),
    ],
)
def test_late_rows_are_counted_with_a_sample(job: Job, window: str, parallelism: int, sample: str):
    job.write(0, b"a,1,500", b"a,1,9000")
    job.write(1, b"a,1,9000")
    job.start(SUMS.format(window), f"'parallelism.default' = '{parallelism}'")
    job.expect("next_window", "it is at 1970-01-01 00:00:09")
    job.write(1, b"straggler\x1b,7,600")
    job.expect("late_rows", "1 row as late", r"straggler\u{1b}", sample)


def test_bad_records_are_counted_with_the_position_and_cause_of_one(job: Job):
    job.write(1, b"a,1,500", b"a,many,600")
    job.start(COPY, f"'skidway.dead-letter-topic' = '{job.topic}-dead'")
    job.expect("bad_records", "1 record as bad", "partition 1, offset 1, field `n`", "many")


def test_an_open_transaction_stops_a_partition_and_alignment_the_other(job: Job):
    job.write(1, b"a,1,0")
    producer = librdkafka.new_producer(job.node.address, {"transactional.id": job.topic})
    producer.init_transactions()
    producer.begin_transaction()
    librdkafka.deliver(producer, job.topic, [{"value": b"a,2,99000", "partition": 1}])
    options = ", 'scan.watermark.alignment.group' = 'g', 'scan.watermark.alignment.max-drift' = '5 s'"
    job.start(SUMS.format(TUMBLE), "'parallelism.default' = '2'", options=options)
    assert job.expect("open_transaction", "open at offset 1")["partition"] == 1
    job.expect("next_window")
    job.write(0, b"a,4,60000")
    job.expect("watermark", "partition 1", "behind an open transaction")
    wait_for_value("the row that is ahead", lambda: job.node.cli_json("job", "describe", job.topic)["records_in"], 2)
    job.write(0, b"a,8,70000")
    assert job.expect("alignment", "alignment group g")["partition"] == 0
    assert job.node.cli_json("job", "describe", job.topic)["records_in"] == 2

    producer.commit_transaction()
    wait_for_value("the windows", lambda: output(job.node, job.topic), [b"1", b"4"])
    assert not {"open_transaction", "alignment"} & {finding["cause"] for finding in job.findings()}


def test_a_job_without_input_says_where_it_started(job: Job):
    job.start(COPY)
    job.expect("no_input", f"input is empty: {job.topic}")
    job.node.cli("job", "delete", job.topic)
    job.write(1, b"a,1,500")
    job.start(COPY, options=", 'scan.startup.mode' = 'latest-offset'")
    job.expect("no_input", "at offset 1 of partition 1", "'earliest-offset'")
    job.node.cli("job", "delete", job.topic)
    tables = table("t", "n INT", "none-[0-9]", option="topic-pattern"), table("o", "n INT", f"{job.topic}-out")
    submit(job.node, job.topic, *tables, f"INSERT INTO o {COPY}")
    job.expect("no_input", "No topic matches the pattern of table t")


def test_input_that_is_read_and_not_yet_committed_is_not_called_missing(new_node: Callable[..., Node]):
    job = Job(new_node({"job.epoch.max.ms": 3_600_000}).start(), "uncommitted")
    job.write(0, b"a,1,500")
    job.start()
    job.expect("next_window")
    job.expect("last_commit", "read 0 records")
    assert "no_input" not in [finding["cause"] for finding in job.findings()]


def test_a_filter_that_passes_nothing_and_the_last_commit(job: Job):
    job.write(0, b"a,1,500")
    job.start(f"{COPY} WHERE n > 1")
    job.expect("no_result", "read 1 record", "filters")
    job.expect("last_commit", "had no output", "read 1 record and written 0")
    job.write(0, b"a,2,500")
    job.expect("last_commit", "had output", "read 2 records and written 1")
    job.write(0, b"a,0,500")
    job.expect("last_commit", "the last with output", "read 3 records and written 1")
    assert [finding["cause"] for finding in job.findings()] == ["last_commit"]


def test_a_job_that_is_not_running_says_what_to_do(job: Job):
    job.start(COPY)
    job.node.cli("job", "stop", job.topic)
    job.expect("not_running", "is stopped", "job resume")
    job.write(0, b"a,many,500")
    job.node.cli("job", "resume", job.topic, status=None)
    job.expect("not_running", "has failed", "offset 0, field `n`", "--skip-record")
    job.node.cli("job", "resume", job.topic, "--skip-record")
    job.expect("bad_records", "the skipped record")
    job.node.cli("job", "stop", job.topic, "--drain")
    job.expect("not_running", "has finished")


def test_backpressure_names_the_slow_task(new_node: Callable[..., Node]):
    job = Job(new_node().start(), "pressed")
    submit(
        job.node,
        job.topic,
        "SET 'parallelism.default' = '2'",
        "CREATE TABLE t (s STRING) WITH ('connector' = 'datagen', 'rows-per-second' = '1000000')",
        "CREATE TABLE o (s STRING) WITH ('connector' = 'blackhole')",
        "INSERT INTO o SELECT SHA512(REPEAT(s, 400)) FROM (SELECT s, COUNT(*) FROM t GROUP BY s)",
    )
    job.expect("backpressure", "of GroupAggregate on node 1")


def test_any_node_answers_for_tasks_on_all_nodes_as_text_or_json(cluster: Cluster, topic: str):
    job = Job(cluster[1], topic)
    job.write(0, *(b"key-%d,1,500" % key for key in range(30)), b"a,1,9000")
    job.start(SUMS.format(TUMBLE), "'parallelism.default' = '6'")
    assert len({task["node"] for task in job.node.cli_json("job", "describe", topic)["tasks"]}) == 3
    for job.node in cluster:
        held = job.expect("watermark", "partition 1", "idle-timeout")
        assert held["text"] in job.node.cli("job", "why", topic).stdout.splitlines()
        route = f"http://{job.node.http}/api/v1/jobs/{topic}/why"
        with urlopen(route) as as_json, urlopen(f"{route}?format=text") as as_text:
            assert held in json.load(as_json)["findings"]
            assert as_text.headers.get_content_type() == "text/plain"
            assert held["text"] in as_text.read().decode().splitlines()
    job.node.cli("job", "delete", topic)
    with pytest.raises(HTTPError, match="404") as refused:
        urlopen(route)
    refused.value.close()
