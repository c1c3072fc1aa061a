"""`topic produce` on files as people save them."""

import json
from pathlib import Path

import pytest

from harness import programs
from harness.node import Node
from harness.terminal import Terminal

ORDERS = 'id,zip,who,total,paid\n1,01234,"Doe, Jo",12.50,TRUE\n12345678901234567890,90210,"say ""hi""",,false\n'
OBJECTS = [
    '{"id":1,"zip":"01234","who":"Doe, Jo","total":12.50,"paid":true}',
    '{"id":12345678901234567890,"zip":"90210","who":"say \\"hi\\"","total":null,"paid":false}',
]
SEMICOLONS = 'id;zip;who;total;paid\n1;01234;Doe, Jo;12.50;TRUE\n12345678901234567890;90210;"say ""hi""";;false\n'
SAVED = {
    "plain": ORDERS,
    "excel": "\ufeff" + ORDERS.replace("\n", "\r\n"),
    "old mac": ORDERS.replace("\n", "\r"),
    "no last line ending": ORDERS.rstrip(),
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "declared delimiter": "sep=;\r\n" + SEMICOLONS,
    "titles": "Orders of May,,,,\n\n# exported, by hand\n" + ORDERS,
    "empty rows": ORDERS.replace("\n", "\n,,,,\n\n"),
    "trailing delimiters": ORDERS.replace("\n", ",\n"),
    "repeated header": ORDERS.replace("TRUE\n", "TRUE\n\ufeffid,zip,who,total,paid\n"),
}


@pytest.fixture
def rehearse(program: Path, tmp_path: Path):
    """Saves a file, and gives the values that it would produce and the messages."""

    def run(name: str, contents: str | bytes, *flags: str, status: int = 0) -> tuple[list[str], str]:
        (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        done = programs.run(program, "topic", "produce", "t", name, "--dry-run", *flags, cwd=tmp_path, status=status)
        return [json.loads(line)["value"] for line in done.stdout.splitlines()], done.stderr

    return run


@pytest.mark.parametrize("form", SAVED)
def test_a_table_gives_the_same_objects_however_it_was_saved(rehearse, form: str):
    assert rehearse("orders.csv", SAVED[form])[0] == OBJECTS


def test_a_table_reaches_the_topic_with_its_keys_from_a_file_and_from_a_pipe(node: Node, topic: str, tmp_path: Path):
    (tmp_path / "orders.csv").write_text(ORDERS)
    node.cli("topic", "produce", topic, tmp_path / "orders.csv", "--key-field", "zip")
    node.cli("topic", "produce", topic, "--input", "csv", "--key-field", "id", stdin=ORDERS)
    keys = ["01234", "90210", "1", "12345678901234567890"]
    expected = [f"{key} {value}" for key, value in zip(keys, OBJECTS * 2, strict=True)]
    assert node.cli("topic", "consume", topic, "-e", "-K", " ").stdout.splitlines() == expected


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"a,b\r\n1,x\r\n\r\n2,y,z\r\n3,w\r\n", "line 4: it has 3 cells, and the table 2 columns"),
        (b'a,b\n1,"two\nlines"\n2,x\n3\n', "line 5: it has 1 cell"),
        (b'a,b\n1,x\n2,"open\n3,y\n', "line 3: a quote is opened and never closed"),
        (b"a,b\n1,caf\xe9\n", "line 2: it is not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), "it is UTF-16"),
        (b"a,a\n1,2\n", 'two columns are named "a"'),
        (b"Exported,today,\nid,b,c\n1,2,3\n", "column 3 has no name; if the header is further down"),
    ],
)
def test_a_broken_table_is_refused_with_its_line(rehearse, contents: bytes, cause: str):
    values, messages = rehearse("bad.csv", contents, status=1)
    assert (values, cause in messages) == ([], True), messages


def test_what_could_be_read_two_ways_stays_text_and_says_so(rehearse):
    table = "price;size\n1,5;NA\n2,25;3\n"
    values, messages = rehearse("t.csv", table)
    assert values == ['{"price":"1,5","size":"NA"}', '{"price":"2,25","size":"3"}']
    assert 'price is text, because line 2 has "1,5"; see --decimal-comma' in messages
    assert 'size is text, because line 2 has "NA"; see --null' in messages
    values, _ = rehearse("t.csv", table, "--decimal-comma", "--null", "NA")
    assert values == ['{"price":1.5,"size":null}', '{"price":2.25,"size":3}']
    assert "1.300 in n, line 3, is read as a fraction" in rehearse("t.csv", "s;n\na;7\nb;1.300\n")[1]
    assert rehearse("t.csv", "code\n2E10\n", "--text", "code")[0] == ['{"code":"2E10"}']


def test_a_first_row_of_data_is_never_taken_for_the_header(rehearse):
    values, messages = rehearse("t.csv", "1,a\n2,b\n")
    assert (values, "--columns" in messages) == (["1,a", "2,b"], True)
    assert rehearse("t.csv", "1,a\n2,b\n", "--columns", "n,s")[0] == ['{"n":1,"s":"a"}', '{"n":2,"s":"b"}']
    assert rehearse("t.csv", "n,s\n1,a\n", "--input", "lines")[0] == ["n,s", "1,a"]


def test_an_array_and_indented_values_give_a_record_each(rehearse):
    values = ['{"z":1.10,"a":"two  \\\\\\" words"}', '{"z":[1,2]}']
    indented = ['{\n  "z": 1.10,\n  "a": "two  \\\\\\" words"\n}', '{\n  "z": [1, 2]\n}']
    for contents in ["\n".join(indented), f"\ufeff[\n{','.join(indented)}\n]\n", f"[{','.join(values)}]"]:
        assert rehearse("t.json", contents)[0] == values
    assert "it is not JSON: EOF while parsing" in rehearse("t.json", '[\n{"z": 1},', status=1)[1]


def test_a_line_that_is_not_json_is_sent_with_a_warning_unless_json_is_asked_for(rehearse):
    values, messages = rehearse("t.jsonl", '{"a": 1}\n{oops\n')
    assert (values, "line 2 is not JSON" in messages) == (['{"a": 1}', "{oops"], True)
    assert "line 2" in rehearse("t.jsonl", '{"a": 1}\n{oops\n', "--input", "json", status=1)[1]


def test_keys_come_from_nested_fields_and_empty_values_become_tombstones(node: Node, topic: str):
    node.cli("topic", "produce", topic, "--key-field", "user.id", stdin='{"user":{"id":"u1"}}\n')
    node.cli("topic", "produce", topic, "-K", ":", "-Z", stdin="u1:\n")
    assert node.cli("topic", "consume", topic, "-e", "-f", r"%k %V\n").stdout == "u1 20\nu1 -1\n"


def test_a_terminal_is_shown_progress_and_a_script_is_not(node: Node, topic: str, tmp_path: Path):
    (tmp_path / "lines").write_text("a line\n" * 1000)
    assert node.cli("topic", "produce", topic, tmp_path / "lines").stderr == ""
    with Terminal(node.program, "topic", "produce", topic, tmp_path / "lines", "-b", node.address) as terminal:
        terminal.expect("Producing [")
        terminal.expect("Produced 1000 records")
