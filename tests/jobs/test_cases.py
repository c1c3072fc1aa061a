"""Each job case gives the rows that Apache Flink gave."""

from collections.abc import Callable

import pytest

from harness.node import Node
from jobs.runner import CASES, Case

SUPPORTED = [
    "conditions",
    "fails-bad-cast",
    "fails-bad-divisor",
    "fails-bad-record",
    "fails-unknown-column",
    "fails-unknown-option",
    "fails-updates-into-append",
    "filter-views-union",
    "flights-hourly",
    "group-by-tumble",
    "json-from-producers",
    "late-rows-tumble",
    "lenient-defaults",
    "local-clock",
    "scalar-arithmetic",
    "scalar-casts",
    "scalar-types",
    "startup-and-bounds",
    "temporal-functions",
    "topic-routing",
    "tumble-offset-cascade",
    "tumbling-windows",
]


def test_every_case_here_is_listed():
    assert sorted(path.parent.name for path in CASES.glob("*/case.toml")) == SUPPORTED


@pytest.mark.parametrize(
    ("name", "parallelism"), [(name, count) for name in SUPPORTED for count in Case(CASES / name).parallelisms]
)
def test_case(new_node: Callable[..., Node], name: str, parallelism: int):
    case = Case(CASES / name)
    assert case.differences(case.run(new_node().start(), parallelism)) == []
