"""A certificate authority, and nodes that are secured with it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.certificates import Authority
from harness.cluster import Cluster
from harness.node import Node
from harness.secured import secure


@pytest.fixture(scope="session")
def authority(require: Callable[..., None], tmp_path_factory: pytest.TempPathFactory) -> Authority:
    require("openssl")
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def _secured(
    program: Path, require: Callable[..., None], authority: Authority, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[tuple[Node, dict[str, str]]]:
    with ExitStack() as held:
        node = held.enter_context(Node(program, tmp_path_factory.mktemp("secured"), node_id=9))
        addresses = secure(node, authority, held)
        yield node.start(), addresses
    assert "panicked at" not in node.log()


@pytest.fixture
def secured(_secured: tuple[Node, dict[str, str]], watched: list[Node | Cluster]) -> Node:
    """One node that many tests share. Its own address is that of its SASL_SSL listener."""
    watched.append(_secured[0])
    return _secured[0]


@pytest.fixture
def listeners(_secured: tuple[Node, dict[str, str]], secured: Node) -> dict[str, str]:
    """That node's address for each protocol."""
    return _secured[1]
