"""Short jobs on CSV topics, for tests that write their own SQL."""

from harness import librdkafka
from harness.node import Node


def table(name: str, columns: str, topic: str, options: str = "", option: str = "topic") -> str:
    return f"CREATE TABLE {name} ({columns}) WITH ('connector'='kafka', '{option}'='{topic}', 'format'='csv'{options})"


def submit(node: Node, name: str, *statements: str) -> None:
    path = node.log_file.with_name(f"{name}.sql")
    path.write_text(";\n".join(statements))
    node.cli("job", "submit", path)


def output(node: Node, topic: str) -> list[bytes]:
    return sorted(librdkafka.read_values(node.address, f"{topic}-out"))
