"""What all commands share: help, completion, Kafka's flags, watching, advice in errors and closed pipes."""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import programs
from harness.node import Node
from harness.terminal import Terminal


def helps(program: Path, *path: str) -> Iterator[tuple[str, str]]:
    """Each command that has no commands under it, with its help."""
    text = programs.run(program, *path, "--help").stdout
    listed = re.search(r"^Commands:\n(.*?)\n\n", text, re.DOTALL | re.MULTILINE)
    if not listed:
        yield " ".join(path), text
        return
    for verb in re.findall(r"^  (\S+)", listed[1], re.MULTILINE):
        if verb != "help":
            yield from helps(program, *path, verb)


def test_every_command_has_an_example_with_its_own_flags_and_can_print_json(program: Path):
    for command, text in helps(program):
        reference, *examples = re.split(r"\nExamples?:\n", text)
        own = re.findall(rf"skidway {command}\b([^|#\n]*)", "".join(examples))
        assert own, f"{command} has no example"
        for flag in re.findall(r" (--?[a-zA-Z][a-z-]*)", "".join(own)):
            assert re.search(rf" {flag}\b", reference), f"{command} has no {flag}"
        assert "--format" in reference or command in ("serve", "completion"), command


def test_bash_completes_verbs_flags_and_values(program: Path):
    script = """source <("$0" completion bash); COMP_WORDS=(skidway "$@") COMP_CWORD=$#
        _skidway skidway "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    for typed, offered in {"top": "topic", "topic cons": "consume", "group seek --dry": "--dry-run"}.items():
        assert programs.run("bash", "-c", script, program, *typed.split()).stdout == f"{offered}\n"
    assert programs.run("bash", "-c", script, program, "topic", "list", "--format", "j").stdout == "json\n"


@pytest.mark.parametrize(
    "command", ["completion zsh", "--help", "cluster info", "cluster info --watch", "job list --watch --format json"]
)
def test_a_closed_pipe_ends_a_command_quietly(node: Node, command: str):
    reading, writing = os.pipe()
    os.close(reading)
    words, variables = [node.program, *command.split()], os.environ | {"SKIDWAY_BOOTSTRAP_SERVER": node.address}
    done = subprocess.run(words, stdout=writing, stderr=subprocess.PIPE, env=variables, timeout=120, check=False)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_flags_of_kafkas_tools_work(node: Node, topic: str):
    def run(command: str, stdin: str = "") -> str:
        return node.cli(*command.format(topic).split(), stdin=stdin).stdout

    run("topic create --topic {} --partitions 1 --replication-factor 1 --config retention.ms=1d --if-not-exists")
    run("topic produce --compression-codec gzip --topic={}", "a\nb\nc\n")
    assert run("topic consume --topic {0} --from-beginning --max-messages 2 --group {0} --timeout-ms 90000") == "a\nb\n"
    for flags, offset in {
        "--shift-by -1": 1,
        "--shift-by 99": 3,
        "--to-earliest": 0,
        "--to-latest": 3,
        "--to-offset 2": 2,
        "--by-duration P1DT1H": 0,
        "--to-datetime 2999-01-01T00:00:00.000": 3,
    }.items():
        sought = run(f"group seek --group {{}} --all-topics {flags} --execute --format json")
        assert json.loads(sought)[0]["offset"] == offset, flags
    run("topic alter-config --topic {} --add-config cleanup.policy=[compact,delete],segment.ms=1h")
    run("topic alter-config --topic {} --delete-config retention.ms")
    configs = {each["name"]: each["value"] for each in node.cli_json("topic", "describe", topic)["configs"]}
    assert configs == {"cleanup.policy": "compact,delete", "segment.ms": "3600000"}
    run("cluster elect --election-type PREFERRED --topic {} --partition 0")
    assert 'value="c"' in run(f"log dump --files {node.segments(topic)[0]} --print-data-log")


def test_a_misspelt_name_is_answered_with_the_nearest(node: Node, topic: str):
    node.cli("topic", "create", topic)
    node.cli("group", "seek", topic, "--to", "start", "-t", topic)
    for noun in ("topic", "group"):
        assert f'did you mean "{topic}"?' in node.cli(noun, "describe", topic[:-1], status=1).stderr
        assert f"`skidway {noun} list` shows" in node.cli(noun, "delete", "unlike-any-other", status=1).stderr


def test_a_watch_follows_changes_and_outlives_its_node(new_node, held: ExitStack):
    node = new_node().start()
    node.cli("topic", "create", "t")
    assert "there is no topic" in node.cli("topic", "describe", "other", "--watch", status=1).stderr
    flags = ["--watch", "--interval", "50ms", "--format", "json", "-b", node.address]
    words = [node.program, "topic", "describe", "t", *flags]
    watch = held.enter_context(subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
    held.callback(watch.kill)
    ends = (json.loads(line)["partitions"][0]["end_offset"] for line in watch.stdout)
    assert next(ends) == 0
    node.stop()
    assert any("cannot reach a broker" in line for line in watch.stderr)
    node.start().cli("topic", "produce", "t", stdin="a\n")
    assert 1 in ends


def test_a_watch_on_a_terminal_redraws_one_screen(node: Node, topic: str):
    node.cli("topic", "create", topic, "-p", 20)
    words = ["topic", "describe", topic, "--watch", "--interval", "50ms", "-b", node.address]
    with Terminal(node.program, *words, rows=12) as terminal:
        for _ in range(2):
            terminal.expect("\x1b[H\x1b[JAt ")
            terminal.expect(topic)
            terminal.expect("... and 18 more lines")
