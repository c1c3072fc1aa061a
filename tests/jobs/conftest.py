from pathlib import Path

import pytest

from harness.node import Node
from jobs.driver import Driver


@pytest.fixture
def job(node: Node, topic: str, tmp_path: Path) -> Driver:
    return Driver(node, topic, tmp_path)
