"""A job's life through the `job` commands, its refusals and failures, and `skidway demo`."""

import os
import re
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import librdkafka, partitions, programs
from harness.node import Node
from harness.waiting import wait_for_value

pytestmark = pytest.mark.skidway_only

DOUBLING = """\
CREATE TABLE numbers (amount INT) WITH ('connector' = 'kafka', 'topic' = '{topic}', 'format' = 'json');
CREATE TABLE doubled (amount INT) WITH ('connector' = 'kafka', 'topic' = '{topic}-doubled', 'format' = 'json');

INSERT INTO doubled SELECT amount * 2 FROM numbers;
"""


@pytest.fixture
def script(tmp_path: Path, topic: str) -> Path:
    path = tmp_path / f"{topic}.sql"
    path.write_text(DOUBLING.format(topic=topic))
    return path


def amounts(*numbers: int) -> list[bytes]:
    return [b'{"amount":%d}' % number for number in numbers]


def wait_output(node: Node, topic: str, *numbers: int) -> None:
    wait_for_value("the output", lambda: librdkafka.read_values(node.address, f"{topic}-doubled"), amounts(*numbers))


def state(node: Node, job: str) -> str:
    return node.cli_json("job", "describe", job)["state"]


def test_a_job_stops_resumes_and_survives_restarts_until_deleted(new_node: Callable[..., Node], topic: str, script):
    node = new_node().start()
    librdkafka.write(node.address, topic, amounts(1, 2))
    node.cli("job", "submit", script)
    assert state(node, topic) == "running"
    assert topic in node.cli("job", "submit", script, status=1).stderr
    wait_output(node, topic, 2, 4)
    counts = {"name": topic, "records_in": 2, "records_out": 2, "late_records": 0, "bad_records": 0, "error": None}
    wait_for_value("the counts", lambda: {key: node.cli_json("job", "describe", topic)[key] for key in counts}, counts)

    assert node.stop() == 0
    librdkafka.write(node.start().address, topic, amounts(3))
    wait_output(node, topic, 2, 4, 6)

    node.cli("job", "stop", topic)
    librdkafka.write(node.address, topic, amounts(4))
    node.kill()
    assert state(node.start(), topic) == "stopped"
    assert librdkafka.read_values(node.address, f"{topic}-doubled") == amounts(2, 4, 6)
    node.cli("job", "resume", topic)
    wait_output(node, topic, 2, 4, 6, 8)

    assert topic in node.cli("job", "list").stdout
    node.cli("job", "delete", topic)
    assert topic not in node.cli("job", "list").stdout
    assert topic in node.cli("job", "describe", topic, status=1).stderr


def test_a_bad_sql_file_is_refused_with_its_line_and_cause(node: Node, topic: str, script: Path):
    partitions.create_topic(node.address, topic)
    script.write_text(script.read_text().replace("amount * 2", "amonut * 2"))
    message = node.cli("job", "submit", script, status=1).stderr
    assert "amonut" in message
    assert ":4:28" in message or "line 4, column 28" in message
    assert topic not in node.cli("job", "list").stdout


def test_a_missing_source_topic_is_refused(node: Node, topic: str, script: Path):
    assert topic in node.cli("job", "submit", script, "--name", "orphan", status=1).stderr
    assert partitions.describe(node.address, topic) == []


def test_an_undecodable_record_stops_its_job_and_is_named(node: Node, topic: str, script: Path):
    partitions.create_topic(node.address, topic, 3)
    node.cli("job", "submit", script)
    values = [*amounts(*range(17)), b'{"amount":"plenty"}']
    librdkafka.write(node.address, topic, [{"value": value, "partition": 2} for value in values])

    wait_for_value("the job to fail", lambda: state(node, topic), "failed")
    error = node.cli_json("job", "describe", topic)["error"]
    assert all(words in error for words in (topic, "partition 2", "offset 17", "amount")), error
    # Reading to the end also shows that the dead job left no transaction open.
    written = librdkafka.read_values(node.address, f"{topic}-doubled")
    assert written == amounts(*range(0, 2 * len(written), 2))


WINDOW = r"Window .* to .* UTC\n  PAGE +VIEWS .*\n(?:  /\S* +[1-9]\d* .*\n)+"


def test_the_demo_prints_its_windows(program: Path, tmp_path: Path):
    demo = programs.run(program, "demo", "--windows", 2, cwd=tmp_path, env={"TMPDIR": str(tmp_path)})
    assert len(re.findall(WINDOW, demo.stdout)) == 2, demo.stdout
    assert list(tmp_path.iterdir()) == []


def test_ctrl_c_ends_the_demo_and_leaves_nothing_behind(program: Path, tmp_path: Path):
    variables = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([program, "demo"], stdout=subprocess.PIPE, cwd=tmp_path, env=variables) as demo:
        try:
            assert demo.stdout.readline().startswith(b"Window ")
            demo.send_signal(signal.SIGINT)
            demo.communicate(timeout=120)
        finally:
            demo.kill()
    assert (demo.returncode, list(tmp_path.iterdir())) == (0, [])
