"""Changing a job while it runs: `rescale`, `update` and `stop --drain`."""

import json
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import librdkafka, partitions
from harness.node import Node
from jobs.driver import TOTALS, WINDOWS, Driver, sale

pytestmark = pytest.mark.skidway_only

RUNNING_COUNT = """\
INSERT INTO lines
SELECT shop, price * 10000 + COUNT(*) OVER (PARTITION BY shop ORDER BY arrived ROWS UNBOUNDED PRECEDING)
FROM (SELECT *, PROCTIME() AS arrived FROM sales);
"""
PAIRS = """\
INSERT INTO lines SELECT a.shop, a.price + b.price FROM sales a JOIN sales b ON a.shop = b.shop
WHERE a.units = 1 AND b.units = 2;
"""


def test_rescaling_keeps_each_keys_state_and_order(job: Driver):
    job.submit("SET 'pipeline.max-parallelism' = '16';" + RUNNING_COUNT, source_partitions=2)
    shops, each = [f"shop-{number}" for number in range(40)], 25
    steps = (5, 16, 3, 1)
    for step, parallelism in enumerate(steps):
        prices = range(step * each + 1, (step + 1) * each + 1)
        for partition in (0, 1):
            job.write(*(sale(shop, price) for price in prices for shop in shops[partition::2]), partition=partition)
        rescaled = json.loads(job.order("rescale", "--parallelism", parallelism, "--format", "json").stdout)
        assert (rescaled["state"], rescaled["parallelism"], rescaled["pending"]) == ("running", parallelism, None)
    job.wait_read(len(shops) * each * len(steps))
    lines = job.lines()
    for shop in shops:
        assert [amount for of, amount in lines if of == shop] == [n * 10001 for n in range(1, each * len(steps) + 1)]
    assert "16 key groups" in job.order("rescale", "--parallelism", 17, status=1).stderr


def test_a_stopped_job_is_changed_and_stays_stopped(job: Driver):
    job.submit(TOTALS)
    job.write(sale("a", 1))
    job.wait_totals(a=1)
    job.order("stop")
    assert "is stopped. Its parallelism is 3." in job.order("rescale", "-p", 3).stdout
    # The second update must not find the state that the first has dropped, although the job never ran between.
    job.order("update", job.script(TOTALS.replace("SUM", "MAX")), "--drop-state")
    job.order("update", job.script(TOTALS), "--drop-state")
    assert job.describe()["state"] == "stopped"
    job.write(sale("a", 10))
    job.order("resume")
    job.wait_totals(a=10)


def test_a_changed_filter_and_projection_keep_open_windows(job: Driver):
    job.submit(WINDOWS, "-p", 2)
    job.write(sale("a", 1), sale("b", 2))
    job.wait_read(2)
    edited = WINDOWS.replace("SUM(price)", "SUM(price) * 100").replace("GROUP", "WHERE units > 1 GROUP")
    printed = job.order("update", job.script("SET 'skidway.dead-letter-topic' = '{name}-dead';" + edited)).stdout
    assert printed.index("Kept:") < printed.index("window aggregate") < printed.index("Starts empty: nothing")
    assert "Dropped: nothing" in printed
    job.write(sale("a", 10, units=2), sale("b", 20, units=1), sale("c", 0, units=2, second=10))
    job.wait_lines(("a", 1100), ("b", 200))


def test_state_is_dropped_only_with_the_flag(job: Driver):
    job.submit(TOTALS, "-p", 2)
    job.write(sale("a", 5), sale("a", 6))
    job.wait_totals(a=11)
    before = job.describe()
    edited = job.script(TOTALS.replace("SUM", "MAX"))

    state = json.loads(job.order("update", edited, "--dry-run", "--format", "json").stdout)["state"]
    assert state == {
        "kept": [f"the positions of table `sales` in topic {job.name}"],
        "empty": ["the aggregate MAX(price INT) by shop STRING of sales in `totals`"],
        "dropped": ["the aggregate SUM(price INT) by shop STRING of sales in `totals`"],
    }
    refused = job.order("update", edited, status=1)
    assert "--drop-state" in refused.stderr
    assert state["dropped"][0] in refused.stdout
    job.order("update", edited, "--dry-run", "--drop-state")
    assert [job.describe()[key] for key in ("sql", "revision")] == [before["sql"], before["revision"]]

    job.order("update", edited, "--drop-state")
    job.write(sale("a", 2))
    job.wait_totals(a=2)
    job.order("update", job.script(TOTALS), "--drop-state")
    job.write(sale("a", 3))
    job.wait_totals(a=3)


def test_a_join_keeps_its_rows_when_fewer_of_their_columns_are_read(
    new_node: Callable[..., Node], topic: str, tmp_path: Path
):
    job = Driver(new_node().start(), topic, tmp_path)
    job.submit(PAIRS, "-p", 2)
    job.write(sale("a", 1, units=1), sale("a", 20, units=2), sale("b", 3, units=1))
    job.wait_lines(("a", 21))
    job.order("update", job.script(PAIRS.replace("a.price + b.price", "b.price")))
    job.node.kill()
    job.node.start()
    job.write(sale("b", 40, units=2))
    job.wait_lines(("a", 21), ("b", 40))
    assert (
        "the join of sales" in job.order("update", job.script(PAIRS.replace("a.price", "HOUR(a.ts)")), status=1).stdout
    )


@pytest.mark.parametrize("feed", ["'topic' = '{name}-new'", "'topic-pattern' = '{name}-n.w'"])
def test_a_table_that_is_given_another_topic_starts_as_its_options_say(job: Driver, feed: str):
    job.submit(TOTALS)
    job.write(sale("a", 1))
    job.wait_totals(a=1)
    librdkafka.write(job.node.address, f"{job.name}-new", [json.dumps(sale("a", 10)).encode()])
    script = job.script(TOTALS)
    options = feed.format(name=job.name) + ", 'scan.startup.mode' = 'latest-offset'"
    script.write_text(script.read_text().replace(f"'topic' = '{job.name}'", options))
    job.order("update", script, "--drop-state")
    job.write(sale("a", 100))
    librdkafka.write(job.node.address, f"{job.name}-new", [json.dumps(sale("a", 1000)).encode()])
    job.wait_totals(a=1001)


def test_a_bad_update_leaves_the_job_as_it_was(job: Driver):
    job.submit(TOTALS)
    sql = job.describe()["sql"]
    for old, new, words in (
        ("SUM(price)", "SUM(prise)", "prise"),
        (f"'{job.name}'", "'no-such-topic'", "no-such-topic"),
        ("INSERT", "SET 'pipeline.max-parallelism' = '64'; INSERT", "128 key groups"),
        (f"'{job.name}'", f"'{job.name}', 'scan.bounded.mode' = 'latest-offset'", "another end"),
    ):
        (script := job.script(TOTALS)).write_text(sql.replace(old, new))
        assert words in job.order("update", script, "--drop-state", status=1).stderr
    assert [job.describe()[key] for key in ("sql", "state")] == [sql, "running"]


def test_an_update_mends_a_failed_job(job: Driver):
    job.submit("INSERT INTO lines SELECT shop, price / units FROM sales;")
    job.write(sale("a", 6, units=0))
    job.wait_failure()
    job.order("update", job.script("INSERT INTO lines SELECT shop, price / GREATEST(units, 1) FROM sales;"))
    job.order("resume")
    job.wait_lines(("a", 6))


@pytest.mark.parametrize("is_stopped", [False, True])
def test_draining_reads_what_is_written_fires_every_window_and_finishes(job: Driver, is_stopped: bool):
    # The empty partition holds every window open.
    job.submit(WINDOWS, "-p", 3, source_partitions=2)
    job.write(sale("a", 1), sale("b", 2))
    if is_stopped:
        job.order("stop")
    job.node.cli("topic", "add-partitions", job.name, "--total", 3)
    partitions.wait_served(job.node.address, job.name)
    job.write(sale("a", 4), sale("a", 8, second=15), partition=2)
    assert "finished: 4 records in, 3 out" in job.order("stop", "--drain").stdout
    assert sorted(job.lines()) == [("a", 5), ("a", 8), ("b", 2)]
    assert partitions.end_offsets(job.node.address, job.sink, committed=True) == partitions.end_offsets(
        job.node.address, job.sink
    )
    job.order("stop", "--drain")
    assert "was drained" in job.order("resume", status=1).stderr
    assert "has finished" in job.order("rescale", "-p", 1, status=1).stderr


def test_a_generator_and_a_pattern_without_topics_are_drained(job: Driver):
    job.submit("""
        CREATE TABLE ticks (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '100');
        CREATE TABLE none_yet (n INT) WITH ('connector' = 'kafka', 'topic-pattern' = '{name}-x.*', 'format' = 'json');
        INSERT INTO lines SELECT 'a', n FROM ticks UNION ALL SELECT 'b', n FROM none_yet;
    """)
    drained = json.loads(job.order("stop", "--drain", "--format", "json").stdout)
    assert (drained["state"], drained["records_in"]) == ("finished", len(job.lines()))
