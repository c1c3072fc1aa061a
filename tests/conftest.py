"""Fixtures of all suites: nodes and clusters that are always stopped, and whose logs a failure shows."""

import os
import random
import re
import shutil
import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import partitions, programs  # noqa: E402
from harness.cluster import Cluster  # noqa: E402
from harness.node import Node, Settings  # noqa: E402

# What each test has running, so that a failure can show the logs.
_WATCHED = pytest.StashKey[list[Node | Cluster]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--soak", action="store_true", help="run the tests that scale at full size, and the long ones")
    parser.addoption("--kafka", action="store_true", help="test Apache Kafka, to check what the tests expect")
    parser.addoption("--seed", type=int, help="the seed of the fault schedule; default: a random one")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    def wanted(item: pytest.Item) -> bool:
        too_long = item.get_closest_marker("soak") and not config.getoption("--soak")
        return not too_long and not (item.get_closest_marker("skidway_only") and config.getoption("--kafka"))

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


def _nodes(watched: list[Node | Cluster]) -> list[Node]:
    return [node for each in watched for node in (each if isinstance(each, Cluster) else [each])]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
        for node in _nodes(item.stash.get(_WATCHED, [])):
            report.sections.append((f"{node}: {node.log_file}", node.log_tail()))
    return report


def _assert_no_panic(node: Node) -> None:
    panic = re.search(r".*panicked at.*\n.*", node.log())
    assert not panic, f"{node} panicked: {panic and panic[0]}"


@pytest.fixture(scope="session")
def program(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    if pytestconfig.getoption("--kafka"):
        yield programs.KAFKA
        return
    copy = programs.private_skidway(tmp_path_factory.mktemp("bin"))
    yield copy
    copy.unlink()


@pytest.fixture(scope="session")
def require() -> Callable[..., None]:
    """`require("java")` skips a test whose toolchain is missing, or fails it under CI=true."""

    def check(*commands: str) -> None:
        if missing := [command for command in commands if not shutil.which(command)]:
            outcome = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            outcome(f"needs {' and '.join(missing)} on PATH")

    return check


@pytest.fixture(scope="session")
def kafka_classpath(require: Callable[..., None]) -> str:
    """Fetches Kafka's jars, once, for the tests that use its client or its tools."""
    require("java", "javac", "mvn")
    return programs.run(programs.KAFKA, "classpath", seconds=570).stdout.strip()


@pytest.fixture(scope="session")
def build_go(require: Callable[..., None], tmp_path_factory: pytest.TempPathFactory) -> Callable[[str], Path]:
    """Builds one of the programs in clients/go."""
    require("go")
    folder = tmp_path_factory.mktemp("go")

    def build(name: str) -> Path:
        programs.run("go", "build", "-o", folder, f"./{name}", cwd=programs.ROOT / "tests/clients/go", seconds=500)
        return folder / name

    return build


@pytest.fixture(scope="session")
def full_size(pytestconfig: pytest.Config) -> bool:
    return bool(pytestconfig.getoption("--soak"))


@pytest.fixture(scope="session")
def _shared_node(program: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Node]:
    settings: dict[str, object] = {"log.retention.check.interval.ms": 200, "log.cleaner.backoff.ms": 200}
    if program == programs.KAFKA:
        settings["log.initial.task.delay.ms"] = 0
    with Node(program, tmp_path_factory.mktemp("shared"), settings) as node:
        yield node
    _assert_no_panic(node)
    shutil.rmtree(node.data_dir, ignore_errors=True)


@pytest.fixture
def watched(request: pytest.FixtureRequest) -> list[Node | Cluster]:
    return request.node.stash.setdefault(_WATCHED, [])  # type: ignore[no-any-return]


@pytest.fixture
def node(_shared_node: Node, watched: list[Node | Cluster]) -> Iterator[Node]:
    """One node that many tests share, each with topics of its own. It must not be stopped."""
    watched.append(_shared_node)
    yield _shared_node if _shared_node.running else _shared_node.start()
    assert _shared_node.running, f"the node exited with {_shared_node.process.returncode}"


@pytest.fixture(scope="module")
def _shared_cluster(program: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    with Cluster(program, tmp_path_factory.mktemp("shared")) as cluster:
        yield cluster
    for each in cluster:
        _assert_no_panic(each)


@pytest.fixture
def cluster(_shared_cluster: Cluster, watched: list[Node | Cluster]) -> Cluster:
    """Three nodes that a module's tests share. They must not be stopped."""
    watched.append(_shared_cluster)
    return _shared_cluster.start()


@pytest.fixture
def topic(request: pytest.FixtureRequest) -> str:
    """A name that no other test uses, for a topic, group or transactional id."""
    return f"{re.sub('[^a-z0-9]+', '-', request.node.name)[5:45]}-{uuid.uuid4().hex[:6]}"


@pytest.fixture
def chance(pytestconfig: pytest.Config) -> random.Random:
    """The source of a test's random choices. Real processes do not replay exactly, but the choices do."""
    seed = pytestconfig.getoption("--seed") or random.randrange(1, 1 << 32)
    print(f"--seed {seed}")
    return random.Random(seed)


@pytest.fixture
def held() -> Iterator[ExitStack]:
    """Closes what a test enters into it."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def new_partition(node: Node, topic: str, held: ExitStack) -> Callable[..., partitions.Partition]:
    """Creates a topic of one partition on the shared node, with the settings given, and connects to it."""

    def create(config: Settings | None = None) -> partitions.Partition:
        partitions.create_topic(node.address, topic, config=config)
        return held.enter_context(partitions.Partition(node.address, topic))

    return create


@pytest.fixture
def partition(new_partition: Callable[..., partitions.Partition]) -> partitions.Partition:
    return new_partition()


@pytest.fixture
def new_node(program: Path, tmp_path: Path, watched: list[Node | Cluster]) -> Iterator[Callable[..., Node]]:
    """Makes a node for this test alone, not yet started."""
    made: list[Node] = []
    with ExitStack() as stack:

        def make(settings: Settings | None = None) -> Node:
            made.append(stack.enter_context(Node(program, tmp_path / f"node-{len(made)}", settings)))
            watched.append(made[-1])
            return made[-1]

        yield make
    for each in made:
        _assert_no_panic(each)


@pytest.fixture
def new_cluster(program: Path, tmp_path: Path, watched: list[Node | Cluster]) -> Iterator[Callable[..., Cluster]]:
    """Makes a cluster for this test alone, not yet started."""
    made: list[Node | Cluster] = []
    with ExitStack() as stack:

        def make(voters: int = 3, settings: Settings | None = None) -> Cluster:
            cluster = stack.enter_context(Cluster(program, tmp_path / f"cluster-{len(made)}", voters, settings))
            made.append(cluster)
            watched.append(cluster)
            return cluster

        yield make
    for each in _nodes(made):
        _assert_no_panic(each)
