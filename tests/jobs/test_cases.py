"""Each job case gives the rows that Apache Flink gave."""

from collections.abc import Callable

import pytest

from harness.node import Node
from jobs.runner import CASES, Case

SUPPORTED = [
    "fails-bad-record",
    "flights-hourly",
]


def test_every_case_here_is_listed():
    assert sorted(path.parent.name for path in CASES.glob("*/case.toml")) == SUPPORTED


@pytest.mark.parametrize(
    ("name", "parallelism"), [(name, count) for name in SUPPORTED for count in Case(CASES / name).parallelisms]
)
def test_case(new_node: Callable[..., Node], name: str, parallelism: int):
    case = Case(CASES / name)
    assert case.differences(case.run(new_node().start(), parallelism)) == []
