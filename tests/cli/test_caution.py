"""Dry runs, and the question before a command destroys something."""

import json
import subprocess

import pytest

from harness import programs
from harness.node import Node
from harness.terminal import Terminal

DESTRUCTIVE = {
    "topic delete {0}": "delete topic {0} with up to 3 records for good",
    "topic trim {0} --before 2": "delete up to 2 records from topic {0}",
    "group seek {0} --to end": "skips 2 offsets and reads 0 again",
    "group delete {0}": "delete group {0}",
}


@pytest.fixture
def state(node: Node, topic: str):
    """A topic of three records, and a group of the same name that has read one."""
    node.cli("topic", "produce", topic, stdin="a\nb\nc\n")
    node.cli("group", "seek", topic, "--to", 1, "-t", topic)
    return lambda: [node.cli(noun, "describe", topic, status=None).stdout for noun in ("topic", "group")]


@pytest.mark.parametrize("command", DESTRUCTIVE)
def test_a_person_is_asked_and_a_dry_run_only_tells(node: Node, topic: str, state, command: str):
    words, effect, before = command.format(topic).split(), DESTRUCTIVE[command].format(topic), state()
    rehearsed = node.cli(*words, "--dry-run", "--format", "json")
    assert (effect in rehearsed.stderr, bool(json.loads(rehearsed.stdout))) == (True, True)
    for answer, status in [("\n", 1), ("\x04", 1), ("y\n", 0)]:
        assert state() == before
        with Terminal(node.program, *words, "-b", node.address) as terminal:
            terminal.expect(f"On {node.address}, this will ")
            terminal.expect(effect)
            terminal.expect("[y/N] ")
            terminal.press(answer)
            assert terminal.status() == status
    assert state() != before


def test_a_job_is_drained_or_deleted_only_with_consent(new_node):
    node = new_node().start()
    node.cli("topic", "create", "page_views")
    node.cli("job", "submit", programs.ROOT / "examples/page-views.sql")
    for command in ["stop", "stop --drain", "resume --skip-lost", "delete"]:
        rehearsed = node.cli("job", *command.split(), "page-views", "--dry-run")
        assert (rehearsed.stdout, rehearsed.stderr[:19]) == ("Job page-views is running.\n", "Dry run: this would")
    assert "there is no job" in node.cli("job", "delete", "page-view", "--dry-run", status=1).stderr
    steps = [("stop --drain", "n", ["running"]), ("stop --drain", "y", ["finished"])]
    for command, answer, states in [*steps, ("delete", "n", ["finished"]), ("delete", "y", [])]:
        with Terminal(node.program, "job", *command.split(), "page-views", "-b", node.address) as terminal:
            terminal.expect("for good.\r\nGo on? [y/N] ")
            terminal.press(f"{answer}\n")
            assert terminal.status() == (answer == "n")
        assert [job["state"] for job in node.cli_json("job", "list")] == states


def test_yes_spares_a_person_the_question(node: Node, topic: str, state):
    with Terminal(node.program, "topic", "delete", topic, "--yes", "-b", node.address) as terminal:
        assert (terminal.status(), terminal.screen()) == (0, f"Deleted topic {topic}.\r\n")


def test_a_script_is_not_asked_though_its_input_stays_open(node: Node, topic: str, state):
    with subprocess.Popen(
        [node.program, "topic", "delete", topic, "-b", node.address], stdin=subprocess.PIPE
    ) as script:
        assert script.wait(120) == 0
    assert state()[0] == ""


def test_a_dry_run_of_a_change_is_checked_by_the_cluster_and_changes_nothing(node: Node, topic: str, state):
    before, settings = state(), node.cli_json("cluster", "config")
    for command, said in {
        f"topic create {topic}-new -p 3": "with 3 partitions and 1 replica",
        f"topic alter-config {topic} retention.ms=1m": "Would set retention.ms=60000",
        f"topic add-partitions {topic} 2": "would have 3 partitions",
        "cluster config log.retention.ms=1m": "Would set log.retention.ms=60000",
    }.items():
        assert said in node.cli(*command.split(), "--dry-run").stdout
    assert (state(), node.cli_json("cluster", "config")) == (before, settings)
    node.cli("topic", "describe", f"{topic}-new", status=1)
    refused = node.cli("topic", "alter-config", topic, "retention.ms=soon", "--dry-run", status=1)
    assert "INVALID_CONFIG" in refused.stderr
