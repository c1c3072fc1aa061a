"""Real clients and a job that keep a cluster busy through faults, and note all they do in a `History`.

The producer and the readers are librdkafka's. The copier is clients/go/copier, on franz-go: it speaks transactions v2,
without which a delayed request can act on the next transaction. Also, librdkafka 2.16 can wait for ever in
`send_offsets_to_transaction` once the group's coordinator has left the cluster's metadata.
"""

import json
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, Self

from confluent_kafka import Consumer, KafkaError, Message

from harness import history, librdkafka, partitions
from harness.cluster import Cluster
from harness.history import History, Outcome, Seen, Total, Transaction
from harness.librdkafka import ClientSettings
from harness.waiting import wait_until

PARTITIONS = 6
MOST_UNACKNOWLEDGED = 2000
START = datetime(2020, 1, 1)
WINDOW = timedelta(seconds=10)

JOB = """
CREATE TABLE events (
  event BIGINT, shard INT, happened TIMESTAMP(3), WATERMARK FOR happened AS happened - INTERVAL '1' SECOND
) WITH ('connector' = 'kafka', 'topic' = 'events', 'scan.startup.mode' = 'earliest-offset', 'format' = 'json');

CREATE TABLE totals (window_start TIMESTAMP(3), shard INT, events BIGINT, total BIGINT)
WITH ('connector' = 'kafka', 'topic' = 'totals', 'format' = 'json');

INSERT INTO totals
SELECT window_start, shard, COUNT(*), SUM(event)
FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(happened), INTERVAL '10' SECOND))
GROUP BY shard, window_start, window_end;
"""


def _seen(message: Any) -> Seen:
    value = json.loads(message.value())
    return Seen(*librdkafka.position(message), value["event"], value.get("transaction"))


def _total(message: Any) -> Total:
    row = json.loads(message.value())
    window = (datetime.fromisoformat(row["window_start"]) - START) // WINDOW
    return Total(window, row["shard"], row["events"], row["total"])


def _poll(consumer: Consumer) -> list[Message]:
    """Records. The errors among them are the client's reports of outages; the checker finds what those cost."""
    return [message for message in consumer.consume(1000, 0.1) if not message.error()]


class Workload:
    def __init__(self, cluster: Cluster, copier: Path, producer_settings: ClientSettings | None = None) -> None:
        self.history = History()
        self._cluster = cluster
        self._copier_program = copier
        settings = {"enable.idempotence": True, "acks": "all", "log_level": 0, **(producer_settings or {})}
        self._producer = librdkafka.new_producer(cluster.bootstrap, settings)
        self._latest_acknowledged = [-1] * PARTITIONS
        self._stop_sending = threading.Event()
        self._stop = threading.Event()
        self._pool = ThreadPoolExecutor(4)
        self._clients: list[Future[None]] = []

    def __enter__(self) -> Self:
        for topic in ("events", "copies", "totals"):
            partitions.create_topic(self._cluster.address, topic, PARTITIONS, config={"retention.ms": -1})
        node = next(iter(self._cluster))
        script = node.log_file.with_name("totals.sql")
        script.write_text(JOB)
        node.cli("job", "submit", script, "--parallelism", 2)
        pipe = subprocess.PIPE
        self._copier = subprocess.Popen([self._copier_program, self._cluster.bootstrap], stdin=pipe, stdout=pipe)
        self._clients = [
            self._pool.submit(self._send_steadily),
            self._pool.submit(self._follow_copier),
            self._pool.submit(self._read, "copies", _seen, self.history.copies_seen),
            self._pool.submit(self._read, "totals", _total, self.history.totals_seen),
        ]
        return self

    def __exit__(self, *_: object) -> None:
        # After a failure in the middle of a fault, a consumer would wait for ever to close.
        self._cluster.network.heal(reset=True)
        self._stop_clients()
        self._producer.purge()

    def wait_for_acknowledgements(self) -> None:
        """Waits until every partition has acknowledged an event sent after now."""
        sent = self.history.sent
        self._wait("acknowledgements from every partition", lambda: min(self._latest_acknowledged) >= sent)

    def wait_for_progress(self) -> None:
        """Waits until an event sent after now has come out of both the copier and the job."""
        sent, past = self.history.sent, self.history
        self.wait_for_acknowledgements()
        self._wait("a new copy", lambda: any(each.event >= sent for each in past.copies_seen[-1000:]))
        window = sent // history.EVENTS_PER_WINDOW
        self._wait("new job output", lambda: any(each.window >= window for each in past.totals_seen[-1000:]))

    def finish(self) -> list[str]:
        """Lets everything drain on a healthy cluster, and returns the anomalies."""
        past = self.history
        self._stop_sending.set()
        self._clients[0].result()
        past.first_closing = past.sent
        for _ in range(PARTITIONS):
            self._send(START + timedelta(days=3650))
        self._wait("the last acknowledgements", lambda: self._producer.flush(1) == 0)
        past.events = [_seen(message) for message in librdkafka.read(self._cluster.address, "events")]

        last = {each.partition: each.event for each in past.events}.values()
        windows = {(each.window, each.shard) for each in history.expected_totals(past)}
        stalls = []
        try:
            self._wait("the last copies", lambda: {each.event for each in past.copies_seen} >= set(last))
            self._wait("every window", lambda: {(each.window, each.shard) for each in past.totals_seen} >= windows)
        except AssertionError as error:
            stalls.append(str(error))
        self._stop_clients()
        for client in self._clients:
            client.result()
        past.copies = [_seen(message) for message in librdkafka.read(self._cluster.address, "copies")]
        past.totals = [_total(message) for message in librdkafka.read(self._cluster.address, "totals")]
        return stalls + history.check(past)

    def _wait(self, what: str, condition: Callable[[], bool]) -> None:
        def met() -> bool:
            for client in self._clients:
                if client.done():
                    client.result()
            return condition()

        wait_until(what, met)

    def _send_steadily(self) -> None:
        while not self._stop_sending.wait(0.02):
            for _ in range(PARTITIONS if len(self._producer) < MOST_UNACKNOWLEDGED else 0):
                self._send(START + WINDOW * self.history.sent / history.EVENTS_PER_WINDOW)
            self._producer.poll(0)

    def _send(self, happened: datetime) -> None:
        event = self.history.sent
        row = {"event": event, "shard": event % history.SHARDS, "happened": happened.isoformat(" ", "milliseconds")}
        delivered = partial(self._delivered, event)
        self._producer.produce("events", json.dumps(row), partition=event % PARTITIONS, on_delivery=delivered)
        self.history.sent += 1

    def _delivered(self, event: int, error: KafkaError | None, message: Message) -> None:
        if error:
            self.history.failed[event] = str(error)
        else:
            self.history.acknowledged[event] = librdkafka.position(message)
            self._latest_acknowledged[event % PARTITIONS] = event

    def _read(self, topic: str, decode: Callable[[Message], Any], seen: list[Any]) -> None:
        with librdkafka.reader(self._cluster.bootstrap, topic, PARTITIONS, {"log_level": 0}) as consumer:
            while not self._stop.is_set():
                seen.extend(map(decode, _poll(consumer)))

    def _follow_copier(self) -> None:
        past = self.history
        assert self._copier.stdout
        for line in self._copier.stdout:
            report = json.loads(line)
            if "read" in report:
                records = [Seen(*record) for record in report["read"]]
                past.events_seen += records
                # Until the commit is asked for, nothing may make the transaction visible.
                past.transactions.append(Transaction([each.event for each in records], Outcome.ABORTED))
            else:
                past.transactions[-1].outcome = Outcome(report["outcome"])
        assert self._stop.is_set(), "the copier exited"

    def _stop_clients(self) -> None:
        self._stop_sending.set()
        self._stop.set()
        assert self._copier.stdin
        self._copier.stdin.close()
        self._pool.shutdown()
        self._copier.wait()
