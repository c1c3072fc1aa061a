"""One job of a test, on topics of its own: its script, its input and what it has committed."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from harness import librdkafka, partitions
from harness.node import Node
from harness.waiting import wait_for_value

Row = Mapping[str, Any]

TABLES = """\
CREATE TABLE sales (shop STRING, price INT, units INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
  WITH ('connector' = 'kafka', 'topic' = '{name}', 'format' = 'json');
CREATE TABLE lines (shop STRING, amount BIGINT)
  WITH ('connector' = 'kafka', 'topic' = '{name}-out', 'format' = 'json', 'key.format' = 'raw', 'key.fields' = 'shop');
CREATE TABLE totals (shop STRING, amount BIGINT, PRIMARY KEY (shop) NOT ENFORCED)
  WITH ('connector' = 'upsert-kafka', 'topic' = '{name}-out', 'key.format' = 'raw', 'value.format' = 'json');
"""
TOTALS = "INSERT INTO totals SELECT shop, SUM(price) FROM sales GROUP BY shop;"
WINDOWS = """\
INSERT INTO lines SELECT shop, SUM(price) FROM TUMBLE(TABLE sales, DESCRIPTOR(ts), INTERVAL '10' SECOND)
GROUP BY shop, window_start, window_end;
"""


def sale(shop: str, price: object, units: object = 1, second: int | None = 0) -> Row:
    return {"shop": shop, "price": price, "units": units, "ts": None if second is None else second * 1000}


@dataclass
class Driver:
    """The job and its source topic are called `name`, and its sink topic `name-out`."""

    node: Node
    name: str
    folder: Path

    def script(self, query: str) -> Path:
        path = self.folder / f"{self.name}.sql"
        path.write_text((TABLES + query).replace("{name}", self.name))
        return path

    def submit(self, query: str, *flags: object, source_partitions: int = 1) -> None:
        partitions.create_topic(self.node.address, self.name, source_partitions)
        self.node.cli("job", "submit", self.script(query), *flags)

    def order(self, verb: str, *words: object, status: int = 0) -> CompletedProcess[str]:
        return self.node.cli("job", verb, self.name, *words, status=status)

    def describe(self) -> Any:
        return self.node.cli_json("job", "describe", self.name)

    def write(self, *rows: Row, partition: int = 0) -> None:
        values = [{"value": json.dumps(row).encode(), "partition": partition} for row in rows]
        librdkafka.write(self.node.address, self.name, values)

    def lines(self) -> list[tuple[str, int]]:
        rows: Iterable[Row] = map(json.loads, filter(None, librdkafka.read_values(self.node.address, self.sink)))
        return [(row["shop"], row["amount"]) for row in rows]

    @property
    def sink(self) -> str:
        return f"{self.name}-out"

    def wait_lines(self, *lines: tuple[str, int]) -> None:
        wait_for_value("the output", lambda: sorted(self.lines()), sorted(lines))

    def wait_totals(self, **totals: int) -> None:
        wait_for_value("the totals", lambda: dict(self.lines()), totals)

    def wait_read(self, records: int) -> None:
        wait_for_value("the input to be committed", lambda: self.describe()["records_in"], records)

    def wait_failure(self) -> str:
        wait_for_value("the job to fail", lambda: self.describe()["state"], "failed")
        return str(self.describe()["error"])
