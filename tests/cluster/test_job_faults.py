"""A windowed join and its aggregates on three nodes, through rounds of kills, pauses, rescales and updates."""

import json
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any

import pytest

from harness import librdkafka, partitions
from harness.cluster import Cluster
from harness.node import Node
from harness.waiting import wait_for_value, wait_until

pytestmark = [pytest.mark.skidway_only, pytest.mark.scales]

JOB = """\
CREATE TABLE orders (id INT, shop INT, price INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
  WITH ('connector' = 'kafka', 'topic' = 'orders', 'format' = 'json');
CREATE TABLE payments (id INT, tip INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
  WITH ('connector' = 'kafka', 'topic' = 'payments', 'format' = 'json');
CREATE TABLE paid_out (id INT, amount INT, edition INT)
  WITH ('connector' = 'kafka', 'topic' = 'paid{copy}', 'format' = 'json');
CREATE TABLE windows (shop INT, opener INT, amount INT)
  WITH ('connector' = 'kafka', 'topic' = 'windows{copy}', 'format' = 'json');
CREATE TABLE totals (shop INT, amount INT, PRIMARY KEY (shop) NOT ENFORCED)
  WITH ('connector' = 'upsert-kafka', 'topic' = 'totals{copy}', 'key.format' = 'json', 'value.format' = 'json');
CREATE TABLE spans (shop INT, counted BIGINT, spanned INT, PRIMARY KEY (shop) NOT ENFORCED)
  WITH ('connector' = 'upsert-kafka', 'topic' = 'spans{copy}', 'key.format' = 'json', 'value.format' = 'json');

CREATE VIEW paid AS
SELECT o.id, o.shop, o.price + p.tip AS amount, o.window_start, o.window_end, o.window_time
FROM (SELECT * FROM TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '5' SECOND) WHERE price > -{edition}) o
JOIN (SELECT * FROM TUMBLE(TABLE payments, DESCRIPTOR(ts), INTERVAL '5' SECOND)) p
  ON o.id = p.id AND o.window_start = p.window_start AND o.window_end = p.window_end;

EXECUTE STATEMENT SET BEGIN
INSERT INTO paid_out SELECT id, amount, {edition} FROM paid;
INSERT INTO windows SELECT shop, MIN(id), SUM(amount) FROM paid GROUP BY shop, window_start, window_end;
INSERT INTO totals SELECT shop, SUM(amount) FROM paid GROUP BY shop;
{spans}
END;
"""
# Only every other edition has it. State left over from an earlier one would span orders that it has not counted.
SPANS = "INSERT INTO spans SELECT shop, COUNT(*), (MAX(id) - MIN(id)) / 12 + 1 FROM orders GROUP BY shop;"
SHOPS, PARTITIONS, ORDERS_PER_WINDOW, PAYMENT_DELAY = 12, 4, 50, 3
PRODUCER = librdkafka.QUICK_RETRIES | {"enable.idempotence": True, "socket.timeout.ms": 1500, "message.timeout.ms": 0}
PRODUCER |= {"request.timeout.ms": 1000, "topic.metadata.refresh.interval.ms": 500, "metadata.max.age.ms": 900_000}


def price(order: int) -> int:
    return order * 37 % 101


def is_paid_in_time(order: int) -> bool:
    return order % 7 != 0 and order // ORDERS_PER_WINDOW == (order + PAYMENT_DELAY) // ORDERS_PER_WINDOW


def feed(bootstrap: str, done: threading.Event) -> int:
    """Writes an order every tenth of a second of event time, and most of their payments. Returns how many orders."""
    producer, orders = librdkafka.new_producer(bootstrap, PRODUCER), 0

    def record(order: int, partition: int, **row: int) -> dict[str, Any]:
        return {"value": json.dumps({"id": order, **row}).encode(), "partition": partition % PARTITIONS}

    while not done.wait(0.05):
        ids = range(orders, orders := orders + 23)
        librdkafka.deliver(producer, "orders", [record(n, n, shop=n % SHOPS, price=price(n), ts=n * 100) for n in ids])
        payments = [record(n, n // 3, tip=n % 5 + 1, ts=(n + PAYMENT_DELAY) * 100) for n in ids if n % 7]
        librdkafka.deliver(producer, "payments", payments)
    return orders


class Trial:
    def __init__(self, cluster: Cluster, chance: random.Random, folder: Path) -> None:
        self.cluster, self.chance, self.folder, self.edition = cluster, chance, folder, 1

    def script(self, edition: int, copy: str = "") -> Path:
        path = self.folder / f"job{copy}.sql"
        path.write_text(JOB.format(edition=edition, copy=copy, spans=SPANS if edition % 2 else ""))
        return path

    def describe(self, asked: Node) -> Any:
        job = asked.cli_json("job", "describe", "job")
        assert job["state"] in ("running", "restarting"), job["error"]
        return job

    def wait_for_output(self, asked: Node, without: Node | None = None) -> Any:
        def running() -> Any:
            job = self.describe(asked)
            nodes = {job["node"], *(task["node"] for task in job["tasks"])}
            return job if job["state"] == "running" and (without is None or without.id not in nodes) else None

        written = wait_until("the job to run", running)["records_out"]
        return wait_until("more output", lambda: (job := running()) and job["records_out"] > written + 100 and job)

    def wait_spread(self) -> None:
        def nodes() -> set[int]:
            return {task["node"] for task in self.describe(self.cluster[1])["tasks"]}

        wait_for_value("tasks on every node", nodes, set(self.cluster.nodes))

    def rescale(self, asked: Node) -> None:
        now = self.describe(asked)["parallelism"]
        wanted = 6 if now != 6 else self.chance.choice([1, 2, 3, 5, 9])
        assert asked.cli_json("job", "rescale", "job", "-p", wanted, "--timeout", "120s")["parallelism"] == wanted

    def update(self, asked: Node) -> None:
        self.edition += 1
        words = ("job", "update", "job", self.script(self.edition), "--drop-state", "--timeout", "120s")
        state = asked.cli_json(*words)["state"]
        assert [len(state[fate]) for fate in ("kept", "empty", "dropped")] == [
            5,
            self.edition % 2,
            1 - self.edition % 2,
        ]

    def play(self, fault: str, change: str) -> None:
        """With both, the change is ordered through another node at about the moment of the fault."""
        coordinator = self.wait_for_output(self.cluster[1])["node"]
        victim = self.cluster[self.chance.choice([coordinator, *self.cluster.nodes])]
        witness = self.chance.choice(self.cluster.others(victim))
        print(f"{time.strftime('%X')} {fault or '-'} {victim}, {change or '-'}; the coordinator is on {coordinator}")
        with ThreadPoolExecutor(1) as pool:
            changing = pool.submit(getattr(self, change), witness) if change else None
            if fault:
                time.sleep(self.chance.uniform(0, 0.5))
                getattr(victim, fault)()
            if changing:
                changing.result()
        if not fault:
            if self.describe(witness)["parallelism"] >= len(self.cluster.nodes):
                self.wait_spread()
            return
        # Some nodes come back before anyone has missed them, and some wake to find their work taken over.
        if self.chance.random() < 0.7:
            self.wait_for_output(witness, without=victim)
        else:
            time.sleep(self.chance.uniform(0, 2))
        if victim.running:
            victim.resume()
        self.cluster.start().wait_in_sync()

    def rows(self, topic: str) -> list[Any]:
        return [json.loads(value) for value in librdkafka.read_values(self.cluster.address, topic)]


def test_kills_pauses_rescales_and_updates_leave_the_output_exact(
    new_cluster: Callable[..., Cluster], chance: random.Random, full_size: bool, tmp_path: Path
):
    cluster = new_cluster().start()
    trial, done, savepoint = Trial(cluster, chance, tmp_path), threading.Event(), tmp_path / "job.savepoint"
    for topic in ("orders", "payments"):
        partitions.create_topic(cluster.address, topic, PARTITIONS)
    cluster[1].cli("job", "submit", trial.script(1), "--parallelism", 6)
    trial.wait_spread()

    rounds = [("kill", ""), ("pause", "update"), ("", "update"), ("kill", "rescale"), ("", "rescale")]
    kinds = [(fault, change) for fault in ("kill", "pause", "") for change in ("rescale", "update", "")][:-1]
    rounds += chance.choices(kinds, k=50 - len(rounds)) if full_size else []
    chance.shuffle(rounds)
    with ThreadPoolExecutor(1) as pool:
        feeding = pool.submit(feed, cluster.bootstrap, done)
        try:
            for number, (fault, change) in enumerate(rounds):
                trial.play(fault, change)
                if number == len(rounds) // 2:
                    saved_edition = trial.edition
                    chance.choice(list(cluster)).cli("job", "savepoint", "job", savepoint)
            trial.wait_for_output(cluster[1])
        finally:
            done.set()
    orders = feeding.result()
    job = cluster[2].cli_json("job", "stop", "job", "--drain")
    print(f"{len(rounds)} rounds, {orders} orders, {job['epochs']} epochs")

    paid = {order: price(order) + order % 5 + 1 for order in range(orders) if is_paid_in_time(order)}
    totals, windows, openers = Counter[int](), Counter[tuple[int, int]](), dict[tuple[int, int], int]()
    for order, amount in paid.items():
        shop = order % SHOPS
        totals[shop] += amount
        windows[shop, openers.setdefault((shop, order // ORDERS_PER_WINDOW), order)] += amount
    assert (job["records_in"], job["late_records"]) == (orders + sum(1 for n in range(orders) if n % 7), 0)
    joined = trial.rows("paid")
    assert sorted((row["id"], row["amount"]) for row in joined) == sorted(paid.items())
    editions = [row["edition"] for row in joined]
    assert editions == sorted(editions)
    assert set(editions) == set(range(1, trial.edition + 1))
    assert sorted(((row["shop"], row["opener"]), row["amount"]) for row in trial.rows("windows")) == sorted(
        windows.items()
    )
    updates = trial.rows("totals")
    for shop, total in totals.items():
        amounts = [row["amount"] for row in updates if row["shop"] == shop]
        assert amounts[-1] == total
        assert all(before < after for before, after in pairwise(amounts))
    spans = trial.rows("spans")
    assert spans
    assert all(row["counted"] == row["spanned"] for row in spans)

    cluster[3].cli("job", "submit", trial.script(saved_edition, "-copy"), "--from-savepoint", savepoint, "-p", 4)
    cluster[3].cli("job", "stop", "job-copy", "--drain")
    assert {row["shop"]: row["amount"] for row in trial.rows("totals-copy")} == totals
