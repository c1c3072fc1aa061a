"""A record that fails its job, and `resume --skip-record`."""

import json

import pytest

from harness import librdkafka, partitions
from harness.waiting import wait_for_value
from jobs.driver import WINDOWS, Driver, Row, sale

pytestmark = pytest.mark.skidway_only

DEAD_LETTERS = "SET 'skidway.dead-letter-topic' = '{name}-dead';"
DIVIDED = "INSERT INTO totals SELECT shop, SUM(price / units) FROM sales GROUP BY shop;"


def dead_letters(job: Driver) -> list[tuple[bytes | None, dict[str, object]]]:
    return [
        (each.value(), dict(each.headers() or [])) for each in librdkafka.read(job.node.address, f"{job.name}-dead")
    ]


@pytest.mark.parametrize(("bad", "cause"), [(sale("a", "plenty"), "price"), (sale("a", 5, units=0), "zero")])
def test_each_resume_skips_one_record_even_of_equal_ones(job: Driver, bad: Row, cause: str):
    job.submit(DIVIDED, "-p", 3, source_partitions=2)
    job.write(*[sale("b", 1)] * 50)
    job.write(sale("a", 1), bad, sale("a", 2), bad, sale("a", 4), partition=1)
    error = job.wait_failure()
    assert cause in error
    assert f"topic {job.name}, partition 1, offset 1" in error
    assert "--skip-record" in job.order("describe").stdout

    job.order("resume")
    assert job.wait_failure() == error
    job.order("resume", "--skip-record")
    assert "partition 1, offset 3" in job.wait_failure()
    job.order("resume", "--skip-record")
    job.wait_totals(a=7, b=50)
    job.wait_read(55)
    assert [job.describe()[key] for key in ("state", "bad_records", "can_skip")] == ["running", 2, False]


def test_the_record_is_found_although_another_partition_has_an_open_transaction(job: Driver):
    job.submit(DIVIDED, source_partitions=2)
    producer = librdkafka.new_producer(job.node.address, {"transactional.id": job.name})
    producer.init_transactions()
    producer.begin_transaction()
    librdkafka.deliver(producer, job.name, [{"value": json.dumps(sale("a", 1)).encode(), "partition": 0}])
    job.write(sale("a", 5, units=0), partition=1)
    assert "partition 1, offset 0" in job.wait_failure()
    producer.abort_transaction()


def test_a_skipped_record_is_a_dead_letter(job: Driver):
    job.submit(DEAD_LETTERS + DIVIDED)
    bad = sale("a", 5, units=0)
    job.write(sale("a", 1), bad, sale("a", 2))
    job.wait_failure()
    job.order("resume", "--skip-record")
    job.wait_totals(a=3)
    wait_for_value("the dead letter", lambda: len(dead_letters(job)), 1)
    [(value, headers)] = dead_letters(job)
    assert value == json.dumps(bad).encode()
    assert (headers["skidway.reason"], headers["skidway.offset"]) == (b"skipped", b"1")
    assert "zero" in str(headers["skidway.cause"])


@pytest.mark.parametrize("parallelism", [1, 2])
def test_a_record_without_a_time_is_skipped(job: Driver, parallelism: int):
    job.submit(WINDOWS, "-p", parallelism)
    job.write(sale("a", 1), sale("a", 2, second=None), sale("a", 4), sale("a", 8, second=10))
    assert "offset 1" in job.wait_failure()
    job.order("resume", "--skip-record")
    job.wait_lines(("a", 5))


def test_a_record_that_its_sink_refuses_is_skipped(job: Driver):
    partitions.create_topic(job.node.address, job.sink, config={"max.message.bytes": 1000})
    job.submit("INSERT INTO lines SELECT shop, price FROM sales;")
    job.write(sale("a", 1), sale("b" * 2000, 2), sale("c", 3))
    error = job.wait_failure()
    assert "max.message.bytes" in error
    assert "offset 1" in error
    job.order("resume", "--skip-record")
    job.wait_lines(("a", 1), ("c", 3))


def test_a_row_of_an_aggregate_is_skipped_and_so_is_its_retraction(job: Driver):
    job.submit(DEAD_LETTERS + "INSERT INTO totals SELECT shop, 60 / SUM(price) FROM sales GROUP BY shop;", "-p", 2)
    job.write(sale("a", 0), sale("b", 2))
    error = job.wait_failure()
    assert "zero" in error
    assert "= a" in error
    job.order("resume", "--skip-record")
    job.wait_totals(b=30)
    job.write(sale("a", 3))
    job.wait_totals(a=20, b=30)
    assert job.describe()["bad_records"] == 1
    [(value, headers)] = dead_letters(job)
    assert b"= a" in (value or b"")
    assert sorted(headers) == ["skidway.cause", "skidway.reason"]


@pytest.mark.parametrize(
    ("hint", "more"),
    [("", ""), ("/*+ BROADCAST(b) */", ""), ("", "AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1' SECOND")],
    ids=["regular", "broadcast", "interval"],
)
def test_a_pair_on_which_a_joins_condition_fails_is_skipped(job: Driver, hint: str, more: str):
    join = f"""
        INSERT INTO lines SELECT {hint} a.shop, a.price FROM (SELECT * FROM sales WHERE units = 1) a
        JOIN (SELECT * FROM sales WHERE units = 2) b ON a.shop = b.shop AND a.price / b.price > 0 {more};
    """
    job.submit(DEAD_LETTERS + join, "-p", 2)
    job.write(sale("a", 6), sale("a", 2, units=2), sale("a", 0, units=2), sale("a", 3, units=2))
    error = job.wait_failure()
    assert "zero" in error
    assert "= 6" in error
    job.order("resume", "--skip-record")
    job.wait_lines(("a", 6), ("a", 6))
    wait_for_value("the dead letter", lambda: len(dead_letters(job)), 1)
    wait_for_value("the count", lambda: job.describe()["bad_records"], 1)


def test_a_skipped_pair_is_no_match_and_its_retraction_is_not_counted(job: Driver):
    job.submit("""
        INSERT INTO totals SELECT a.shop, COALESCE(SUM(b.total), -1) FROM (SELECT * FROM sales WHERE units = 1) a
        LEFT JOIN (SELECT shop, SUM(price) AS total FROM sales WHERE units = 2 GROUP BY shop) b
          ON a.shop = b.shop AND a.price / b.total > 0 GROUP BY a.shop;
    """)
    job.write(sale("a", 6), sale("a", 0, units=2))
    assert "zero" in job.wait_failure()
    job.order("resume", "--skip-record")
    job.wait_totals(a=-1)
    wait_for_value("the count", lambda: job.describe()["bad_records"], 1)
    job.write(sale("a", 3, units=2))
    job.wait_totals(a=3)
    job.order("stop")
    assert job.describe()["bad_records"] == 1


def test_nothing_is_skipped_for_a_job_that_failed_otherwise(job: Driver):
    job.submit(DIVIDED)
    job.order("stop")
    assert "did not fail on a record" in job.order("resume", "--skip-record", status=1).stderr
    job.order("resume")
    partitions.delete_topic(job.node.address, job.sink)
    job.write(sale("a", 1))
    assert "was deleted" in job.wait_failure()
    assert "did not fail on a record" in job.order("resume", "--skip-record", status=1).stderr
