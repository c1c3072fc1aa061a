"""A module that goes wrong fails its own job and says why, and one that cannot run is refused at submit."""

import json
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from harness import librdkafka, partitions
from harness.cluster import Cluster
from harness.node import Node
from harness.waiting import wait_for_value, wait_until
from jobs import records

pytestmark = pytest.mark.skidway_only

MEMORY_BYTES = 32 << 20
BATCH_MS = 4000
TABLES = """
CREATE TABLE numbers (n BIGINT) WITH
  ('connector' = 'kafka', 'topic' = 'numbers', 'format' = 'json', 'scan.bounded.mode' = 'latest-offset');
CREATE TABLE out (text STRING) WITH ('connector' = 'kafka', 'topic' = 'OUT', 'format' = 'raw' OPTIONS);
"""


@pytest.fixture(scope="module")
def _limited(program: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Node]:
    settings = {"job.wasm.memory.max.bytes": MEMORY_BYTES, "job.wasm.batch.max.ms": BATCH_MS}
    with Node(program, tmp_path_factory.mktemp("limited"), settings) as node:
        records.create_topics(node.start().address, {"numbers": 1, "words": 1})
        records.produce(node.address, "numbers", [{"value": {"n": n}} for n in (6, 0, None)])
        yield node
        assert node.running
        assert "panicked at" not in node.log()


@pytest.fixture
def node(_limited: Node, watched: list[Node | Cluster]) -> Node:
    watched.append(_limited)
    return _limited


@pytest.fixture
def faulty(node: Node, wasm: Callable[[str], Path]) -> Iterator[Path]:
    """The module, whose job may be submitted as `faulty` on empty topics."""
    yield wasm("faulty")
    node.cli("job", "delete", "faulty", status=None)
    for topic in {"words", "copies"} & {topic.name for topic in partitions.metadata(node.address).topics}:
        partitions.delete_topic(node.address, topic)
    records.create_topics(node.address, {"words": 1})


def say(node: Node, *words: str | bytes) -> None:
    librdkafka.write(node.address, "words", [word.encode() if isinstance(word, str) else word for word in words])


def failure(node: Node) -> Any:
    def failed() -> Any:
        job = node.cli_json("job", "describe", "faulty")
        return job["state"] == "failed" and job["error"]

    return wait_until("the job to fail", failed)


def expect_copies(node: Node, *words: str) -> None:
    wanted = [word.encode() for word in words]
    wait_for_value("the copies", lambda: librdkafka.read_values(node.address, "copies"), wanted)


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("panic", "step `obey`: panicked: told to panic [31m (tests/guests/faulty/src/lib.rs:"),
        ("spin", f"it ran for over {BATCH_MS} ms on one batch"),
        ("timer", f"it ran for over {BATCH_MS} ms on one batch"),
        ("hog", f"it needs over {MEMORY_BYTES} bytes of memory"),
        ("hoard", f"it added over {MEMORY_BYTES} bytes of state in one batch"),
        ("recurse", "stack"),
        ("abort", "unreachable"),
        ("clock", "time not implemented"),
    ],
)
def test_a_fault_fails_its_job_with_the_cause_and_the_node_goes_on(node: Node, faulty: Path, word: str, cause: str):
    node.cli("job", "submit", faulty)
    say(node, "file")
    expect_copies(node, "Err(Unsupported)")
    say(node, word)
    assert cause in failure(node)
    expect_copies(node, "Err(Unsupported)")


@pytest.mark.parametrize(("word", "cause"), [(b"\xff", "invalid utf-8"), (b"early panic", "told to panic early")])
def test_a_record_that_fails_a_job_before_any_state_is_named_and_can_be_skipped(
    node: Node, faulty: Path, word: bytes, cause: str
):
    say(node, "a", word, "b")
    node.cli("job", "submit", faulty)
    error = failure(node)
    assert cause in error
    assert "topic words, partition 0, offset 1" in error
    node.cli("job", "resume", "faulty", "--skip-record")
    expect_copies(node, "a", "b")


def test_a_script_gives_a_modules_job_its_settings(node: Node, faulty: Path, tmp_path: Path, topic: str):
    (tmp_path / "it's.wasm").write_bytes(faulty.read_bytes())
    script = tmp_path / "faulty.sql"
    script.write_text(f"-- é\nSET 'skidway.dead-letter-topic' = '{topic}';\r\nEXECUTE MODULE 'it''s.wasm';")
    say(node, b"\xff", "a")
    node.cli("job", "submit", script)
    expect_copies(node, "a")
    [letter] = librdkafka.read(node.address, topic)
    assert (letter.value(), dict(letter.headers())["skidway.reason"]) == (b"\xff", b"undecodable")
    assert node.cli_json("job", "describe", "faulty")["bad_records"] == 1


def run_sql(
    node: Node, module: Path, folder: Path, topic: str, value: str, options: str = "", status: int = 1
) -> subprocess.CompletedProcess[str]:
    names = ["inverse", "describe", "beyond"]
    functions = "".join(f"CREATE FUNCTION my_{n} AS '{n}' LANGUAGE WASM USING MODULE '{module}';" for n in names)
    tables = TABLES.replace("OUT", topic).replace("OPTIONS", options)
    (folder / "job.sql").write_text(f"{functions}{tables}INSERT INTO out SELECT CAST({value} AS STRING) FROM numbers")
    return node.cli("job", "submit", folder / "job.sql", "--name", topic, "--wait", status=status)


def test_a_function_is_called_only_for_the_rows_that_reach_it(node: Node, faulty: Path, tmp_path: Path, topic: str):
    value = "CASE WHEN n <> 0 THEN CAST(MY_INVERSE(n) AS STRING) ELSE my_describe(n = 0, 1, x'07') END"
    run_sql(node, faulty, tmp_path, topic, value, status=0)
    assert librdkafka.read_values(node.address, topic) == [b"10", b"Some(true) 1 [7]", b"None 1 [7]"]


@pytest.mark.parametrize(
    ("value", "options", "cause"),
    [
        ("my_inverse(n)", "", "function 'inverse': panicked: attempt to divide by zero"),
        ("my_inverse('1')", "", "MY_INVERSE takes (BIGINT), not (STRING)"),
        ("my_beyond(n)", "", "MY_BEYOND is a partitioner"),
        ("n", ", 'sink.partitioner' = 'my_beyond'", "the partitioner chose partition 1 of topic"),
    ],
)
def test_a_function_that_fails_or_is_misused_says_so(
    node: Node, faulty: Path, tmp_path: Path, topic: str, value: str, options: str, cause: str
):
    assert cause in run_sql(node, faulty, tmp_path, topic, value, options).stderr


def section(kind: int, *entries: bytes) -> bytes:
    body = bytes([len(entries)]) + b"".join(entries)
    return bytes([kind]) + sized(body)


def sized(data: bytes) -> bytes:
    assert len(data) < 1 << 14
    return bytes([len(data) & 0x7F | 0x80, len(data) >> 7]) + data


def tiny_module(version: int = 1, manifest: object = None, imported: str = "") -> bytes:
    """A module whose every answer is `manifest`. It may also import a function from the module `imported`."""
    answer, first = json.dumps(manifest).encode(), int(bool(imported))
    length = bytes([len(answer) & 0x7F | 0x80, len(answer) >> 7])
    exports = [sized(f"skidway_v{version}_{name}".encode()) for name in ("reserve", "call")]
    return b"\0asm\1\0\0\0" + b"".join(
        [
            section(1, b"\x60\1\x7f\1\x7f", b"\x60\1\x7f\1\x7e"),
            section(2, sized(imported.encode()) + sized(b"fd_write") + b"\0\0") if imported else b"",
            section(3, b"\0", b"\1"),
            section(5, b"\0\1"),
            section(7, sized(b"memory") + b"\2\0", *(name + bytes([0, first + n]) for n, name in enumerate(exports))),
            # Requests go to address 8192, and the answer is at 0.
            section(10, sized(b"\0\x41\x80\xc0\0\x0b"), sized(b"\0\x42" + length + b"\x0b")),
            section(11, b"\0\x41\0\x0b" + sized(answer)),
        ]
    )


def with_job(**stage: object) -> dict[str, object]:
    source = {"source": {"topics": ["numbers"], "start": "earliest", "bounded": True, "headers": False}}
    sink = {"topic": "never", "stage": 0, "port": 0, "headers": False, "partitioning": "default"}
    stages = [{"name": "numbers", "kind": source, "inputs": [], "ports": 1} | stage]
    return {"job": {"stages": stages, "sinks": [sink]}, "functions": [], "partitioners": []}


UNFIT = {
    "it is not WebAssembly": b"\x7fELF",
    "it is not a valid WebAssembly module": tiny_module()[:-3],
    "it exports no Skidway interface": b"\0asm\1\0\0\0",
    "built for interface version 2, and this Skidway has version 1; upgrade Skidway": tiny_module(2, imported="new"),
    "built for interface version 0": tiny_module(0),
    "it imports wasi_snapshot_preview1::fd_write": tiny_module(imported="wasi_snapshot_preview1"),
    "it does not follow the interface": tiny_module(imported="skidway_v1"),
    "may need a newer Skidway: unknown field `later`": tiny_module(manifest=with_job(later=True)),
    "the module has no job": tiny_module(manifest={"functions": [], "partitioners": []}),
    "an edge starts at no port": tiny_module(manifest=with_job(ports=0)),
    "an edge starts at no stage": tiny_module(
        manifest=with_job(inputs=[{"stage": 0, "port": 0, "routing": "forward"}])
    ),
    "the module's reply does not follow the interface": tiny_module(manifest=with_job()),
    "16777216 is the most": bytes((16 << 20) + 1),
}


@pytest.mark.parametrize("cause", UNFIT)
def test_a_module_that_cannot_run_is_refused_with_the_cause(node: Node, tmp_path: Path, topic: str, cause: str):
    (tmp_path / "job.wasm").write_bytes(UNFIT[cause])
    assert cause in node.cli("job", "submit", tmp_path / "job.wasm", "--name", topic, "--wait", status=1).stderr


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        ("sha256:" + "0" * 64, "the cluster has no module"),
        ("sha256:abc", "is not a hash"),
        ("native:absent", "is not compiled into the program of node 1"),
        ("absent.wasm", "cannot read the module"),
    ],
)
def test_a_missing_module_is_named(node: Node, tmp_path: Path, module: str, cause: str):
    (tmp_path / "job.sql").write_text(f"EXECUTE MODULE '{module}'")
    assert cause in node.cli("job", "submit", tmp_path / "job.sql", status=1).stderr
