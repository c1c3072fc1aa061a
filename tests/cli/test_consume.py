"""`topic consume`: templates, ranges, copies and groups."""

import json
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

from harness.node import Node
from harness.terminal import Terminal
from harness.waiting import wait_for_value, wait_until


def numbers(start: int, end: int) -> str:
    return "".join(f"{number}\n" for number in range(start, end))


def test_a_template_prints_every_part_of_a_record(node: Node, topic: str):
    node.cli("topic", "create", topic, "-c", "retention.ms=-1")
    headers = [{"key": "a", "value": "1"}, {"key": "b", "value": "2"}]
    records = [{"timestamp": 1500, "key": {"base64": "/wA="}, "value": 'x"y', "headers": headers}, {"timestamp": 0}]
    node.cli("topic", "produce", topic, "--records", stdin="\n".join(map(json.dumps, records)))
    template = r"%t/%p/%o\t%k{hex} %k{base64} %K|%v %v{json} %V|%d %d{iso}|%h %h{b}|%%%{\x41\n"
    assert node.cli("topic", "consume", topic, "-e", "-f", template).stdout.splitlines() == [
        f'{topic}/0/0\tff00 /wA= 2|x"y "x\\"y" 3|1500 1970-01-01T00:00:01.500Z|a=1,b=2 2|%{{A',
        f"{topic}/0/1\t  -1| null -1|0 1970-01-01T00:00:00.000Z| |%{{A",
    ]
    for bad, cause in [("%x", "%x means nothing"), ("%v{rot13}", "%v{rot13} means nothing"), ("%v{", "never closed")]:
        assert cause in node.cli("topic", "consume", topic, "-f", bad, status=2).stderr


def test_a_record_cannot_give_the_terminal_orders(node: Node, topic: str):
    node.cli("topic", "produce", topic, stdin="a\x1b[2Jb\n")
    assert node.cli("topic", "consume", topic, "-e").stdout == "a\x1b[2Jb\n"
    with Terminal(node.program, "topic", "consume", topic, "-e", "-b", node.address) as terminal:
        terminal.expect(r"a\u{1b}[2Jb")


def test_a_range_says_where_to_begin_and_to_stop(node: Node, topic: str):
    node.cli("topic", "produce", topic, stdin=numbers(0, 30))
    for positions, expected in {"10:20": (10, 20), ":3": (0, 3), "-5:-2": (25, 28), "@-1h:end": (0, 30)}.items():
        assert node.cli("topic", "consume", topic, "-o", positions).stdout == numbers(*expected)
    assert "only from its start" in node.cli("topic", "trim", topic, "--before", "10:20", status=2).stderr
    node.cli("topic", "trim", topic, "--before", "start:20")
    assert node.cli("topic", "consume", topic, "--idle", "1s").stdout == numbers(20, 30)


def test_a_copy_can_keep_each_records_partition(node: Node, topic: str):
    for name in (topic, f"{topic}-copy"):
        node.cli("topic", "create", name, "-p", 5)
    node.cli("topic", "produce", topic, "--partitioner", "random", stdin=numbers(0, 50))
    whole = node.cli("topic", "consume", topic, "-e", "--format", "json").stdout
    node.cli("topic", "produce", f"{topic}-copy", "--records", "--partitioner", "keep", stdin=whole)
    original, copy = (node.cli("topic", "consume", t, "-e", "-f", r"%p %o %d %v\n") for t in (topic, f"{topic}-copy"))
    assert sorted(copy.stdout.splitlines()) == sorted(original.stdout.splitlines())
    narrow = node.cli(
        "topic", "produce", f"{topic}-narrow", "--records", "--partitioner", "keep", stdin=whole, status=1
    )
    assert "has partitions 0 to 0" in narrow.stderr
    assert "give --records" in node.cli("topic", "produce", f"{topic}-narrow", stdin=whole).stderr


def test_a_group_goes_on_after_the_last_record_that_was_printed(node: Node, topic: str):
    node.cli("topic", "produce", topic, stdin=numbers(0, 30))
    read = ["topic", "consume", topic, "-g", topic]
    assert node.cli(*read, "--from", 5, "-n", 7).stdout == numbers(5, 12)
    assert node.cli(*read, "--until", 20).stdout == numbers(12, 20)
    assert node.cli(*read, "-e").stdout == numbers(20, 30)
    group = node.cli_json("group", "describe", topic)
    assert (group["lag"], group["members"]) == (0, [])


def test_members_share_a_topic_and_take_over_from_one_that_leaves(new_node, tmp_path: Path, held: ExitStack):
    node = new_node({"group.consumer.heartbeat.interval.ms": 200}).start()
    node.cli("topic", "create", "t", "-p", 4)
    files, members = [tmp_path / "one", tmp_path / "two"], []
    for file in files:
        words = [node.program, "topic", "consume", "t", "-g", "g", "-b", node.address]
        members.append(held.enter_context(subprocess.Popen(words, stdout=held.enter_context(file.open("w")))))
        held.callback(members[-1].kill)

    def shares() -> list[int]:
        described = node.cli("group", "describe", "g", "--format", "json", status=None).stdout or '{"members": []}'
        return [len(member["assignment"].get("t", [])) for member in json.loads(described)["members"]]

    def printed() -> list[int]:
        return sorted(int(word) for file in files for word in file.read_text().split())

    wait_for_value("each member to have two partitions", shares, [2, 2])
    node.cli("topic", "produce", "t", stdin=numbers(0, 100))
    wait_until("both to print", lambda: all(file.read_text() for file in files))
    members[0].send_signal(signal.SIGINT)
    assert members[0].wait(120) == 0
    node.cli("topic", "produce", "t", stdin=numbers(100, 200))
    wait_for_value("each record to be printed once", printed, list(range(200)))
