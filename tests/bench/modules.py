"""Runs the fraud detector of examples/rust natively and as WebAssembly, in turn in one node, over the same topic."""

import argparse
import json
import random
import statistics
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any

from bench.report import cell
from harness import modules, programs
from harness.node import Node
from harness.waiting import wait_until

JOB = "fraud-detector"
ACCOUNTS = 100_000
POLL_SECONDS = 0.02


def write_payments(file: Path, count: int) -> None:
    """A fifth are small, and so set state and a timer. A tenth are large. There are a thousand a second."""
    chance = random.Random(1)
    with file.open("w") as out:
        for at in range(count):
            cents = chance.choices([50, 2_000, 60_000], [2, 7, 1])[0]
            out.write(f'{{"account":{chance.randrange(ACCOUNTS)},"cents":{cents},"at":{at}}}\n')


def describe(node: Node) -> Any:
    with urllib.request.urlopen(f"http://{node.http}/api/v1/jobs/{JOB}") as answer:
        return json.load(answer)


def run(node: Node, file: Path, count: int) -> tuple[float, float, int]:
    """Records a second, the node's CPU time for each in microseconds, and the number of alerts."""
    used, started = node.cpu_seconds(), time.perf_counter()
    node.cli("job", "submit", file)
    while (job := describe(node))["records_in"] < count:
        if job["state"] == "failed":
            raise RuntimeError(job["error"])
        time.sleep(POLL_SECONDS)
    seconds, cpu_seconds = time.perf_counter() - started, node.cpu_seconds() - used
    node.cli("job", "delete", JOB)
    return count / seconds, cpu_seconds / count * 1e6, job["records_out"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-modules", description=__doc__)
    parser.add_argument("--records", type=int, default=5_000_000, help="in each round (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=5, help="measured rounds, after one more (default: %(default)s)")
    options = parser.parse_args()
    if options.records < 1 or options.rounds < 1:
        parser.error("--records and --rounds must be positive")

    with tempfile.TemporaryDirectory(prefix="skidway-bench-") as scratch:
        folder = Path(scratch)
        files = {"native": folder / "native.sql", "WebAssembly": modules.build(JOB)}
        files["native"].write_text(f"EXECUTE MODULE 'native:{JOB}'")
        write_payments(folder / "payments.jsonl", options.records)
        samples: dict[str, list[tuple[float, float, int]]] = {kind: [] for kind in files}
        with modules.EmbeddedNode(programs.built_skidway(), folder) as node:
            node.start()
            wait_until("the program to submit its job", lambda: node.cli_json("job", "list"))
            node.cli("job", "delete", JOB)
            node.cli("topic", "produce", "payments", folder / "payments.jsonl")
            for number in range(options.rounds + 1):
                for kind, file in files.items():
                    sample = run(node, file, options.records)
                    print(f"{kind}, round {number or 'to warm up'}: {sample[0]:.0f} records/s", file=sys.stderr)
                    samples[kind] += [sample] if number else []

    if len({alerts for each in samples.values() for *_, alerts in each}) != 1:
        raise SystemExit(f"the runs differ in their number of alerts: {samples}")
    print("| Figure | Native | WebAssembly | WebAssembly / native |\n|---|---|---|---|")
    for figure, place, unit in [("throughput (thousand records/s)", 0, 1000), ("node CPU (µs/record)", 1, 1)]:
        native, wasm = ([sample[place] / unit for sample in each] for each in samples.values())
        print(
            f"| {figure} | {cell(native)} | {cell(wasm)} | {statistics.median(wasm) / statistics.median(native):.2f} |"
        )


if __name__ == "__main__":
    main()
