"""Runs job cases and compares their output topics with the results recorded from Flink."""

import argparse
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaException

from harness import programs
from harness.node import Node
from jobs import compare, records

CASES = Path(__file__).resolve().parent
LONG_RESULT = 200  # rows; longer results are stored gzipped

Results = dict[str, list[records.Record]]


class Case:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.spec: dict[str, Any] = tomllib.loads((folder / "case.toml").read_text())
        self.parallelisms: list[int] = self.spec.get("parallelism", [1, 4])

    def create_topics(self, node: Node) -> None:
        topics = self.spec.get("inputs", {}) | self.spec["outputs"]
        records.create_topics(node.address, {name: topic.get("partitions", 1) for name, topic in topics.items()})

    def input(self, topic: str) -> list[records.Record]:
        return records.read_file(self.folder / self.spec["inputs"][topic]["file"])

    def expected(self, topic: str) -> list[records.Record]:
        [path] = self.folder.glob(f"expected-{topic}.jsonl*")
        return records.read_file(path)

    def script(self, node: Node) -> Path:
        """The job's file, beside the node's log and naming its address."""
        for_flink = node.is_kafka and (self.folder / "flink.sql").exists()
        text = (self.folder / ("flink.sql" if for_flink else "job.sql")).read_bytes()
        script = node.log_file.with_name(f"{self.folder.name}.sql")
        script.write_bytes(text.replace(b"localhost:9092", node.address.encode()))
        return script

    def run(self, node: Node, parallelism: int) -> Results:
        """Each output topic's result on a fresh node; a Kafka node gets Flink. A case that must fail gives none."""
        self.create_topics(node)
        for topic in self.spec.get("inputs", {}):
            records.produce(node.address, topic, self.input(topic))
        if node.is_kafka:
            settings = [f"parallelism.default={parallelism}", "execution.checkpointing.interval=1s"]
            job = programs.run(programs.FLINK, self.script(node), *settings, status=None, seconds=570)
        else:
            job = node.cli("job", "submit", self.script(node), "--parallelism", parallelism, "--wait", status=None)
        if words := self.spec.get("fails_naming"):
            if job.returncode != 1 or not (node.is_kafka or all(word in job.stderr for word in words)):
                raise RuntimeError(f"wanted exit 1 naming {words}, got {job.returncode}: {job.stderr}")
            return {}
        if job.returncode:
            raise RuntimeError(f"the job failed:\n{job.stderr[-3000:]}")
        outputs = self.spec["outputs"].items()
        return {topic: compare.result(records.consume(node.address, topic), spec) for topic, spec in outputs}

    def differences(self, results: Results) -> list[str]:
        for topic, rows in results.items():
            if found := compare.differences(self.expected(topic), rows, self.spec["outputs"][topic]):
                return [f"{topic}: {found[0]}", *found[1:]]
        return []

    def record(self, results: Results) -> None:
        for stale in self.folder.glob("expected-*"):
            stale.unlink()
        for topic, rows in results.items():
            if not rows:
                raise RuntimeError(f"Flink wrote nothing to {topic}")
            records.write_file(self.folder / f"expected-{topic}.jsonl{'.gz' * (len(rows) > LONG_RESULT)}", rows)


def check(case: Case, options: argparse.Namespace) -> list[str]:
    program = programs.KAFKA if options.flink or options.record else programs.built_skidway()
    for run, parallelism in enumerate(options.parallelism or case.parallelisms):
        with tempfile.TemporaryDirectory() as scratch, Node(program, Path(scratch)) as node:
            results = case.run(node.start(), parallelism)
        if options.record and run == 0:
            case.record(results)
        if found := case.differences(results):
            return [f"at parallelism {parallelism}, {found[0]}", *found[1:]]
    return []


def main() -> int:
    parser = argparse.ArgumentParser(prog="check", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="a case's name, or the path of a case folder")
    parser.add_argument("--all", action="store_true", help="every case here")
    parser.add_argument("--parallelism", type=int, action="append", help="default: 1, then 4")
    parser.add_argument("--flink", action="store_true", help="run on Flink and Kafka instead of Skidway")
    parser.add_argument("--record", action="store_true", help="store Flink's result as the expected one")
    options = parser.parse_args()
    folders = [CASES / name if (CASES / name).is_dir() else Path(name) for name in options.cases]
    if options.all:
        folders += sorted(path.parent for path in CASES.glob("*/case.toml"))
    if not folders:
        parser.error("name a case, or give --all")

    failed = 0
    for folder in folders:
        try:
            problems = check(Case(folder.resolve()), options)
        except (AssertionError, RuntimeError, KafkaException, subprocess.TimeoutExpired) as error:
            problems = str(error).splitlines()
        failed += bool(problems)
        print("FAIL" if problems else "ok  ", folder.name, *(f"\n     {line}" for line in problems), flush=True)
    print(f"{len(folders) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
