"""Each job case gives the rows that Apache Flink gave."""

from collections.abc import Callable

import pytest

from harness.node import Node
from jobs.runner import CASES, Case

SUPPORTED = [
    "arithmetic",
    "avro",
    "casts-and-names",
    "conditions",
    "csv-and-raw",
    "cumulate-windows",
    "datagen-and-options",
    "debezium-json",
    "deduplicate",
    "fails-bad-cast",
    "fails-bad-divisor",
    "fails-bad-record",
    "fails-unknown-column",
    "fails-unknown-option",
    "fails-updates-into-append",
    "filter-views-union",
    "flights-hourly",
    "format-options",
    "group-by-upsert",
    "group-windows",
    "hop-windows",
    "interval-join",
    "json-from-producers",
    "json-functions",
    "keys-and-metadata",
    "late-rows",
    "lenient-defaults",
    "nested-types",
    "nexmark",
    "over-windows",
    "pulsar-tables",
    "query-shapes",
    "rarer-queries",
    "regular-joins",
    "retractions",
    "scalar-types",
    "session-windows",
    "startup-and-bounds",
    "string-functions",
    "subqueries",
    "temporal-functions",
    "temporal-join",
    "time-zone-windows",
    "top-n",
    "topic-lists-and-routing",
    "topic-routing",
    "tumbling-windows",
    "window-join",
    "window-offset-cascade",
]


def test_every_case_here_is_listed():
    assert sorted(path.parent.name for path in CASES.glob("*/case.toml")) == SUPPORTED


@pytest.mark.parametrize(
    ("name", "parallelism"), [(name, count) for name in SUPPORTED for count in Case(CASES / name).parallelisms]
)
def test_case(new_node: Callable[..., Node], name: str, parallelism: int):
    case = Case(CASES / name)
    assert case.differences(case.run(new_node().start(), parallelism)) == []
