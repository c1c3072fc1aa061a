"""Runs scenarios on Skidway and then on Apache Kafka, and prints medians, ranges and ratios as a Markdown table."""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import confluent_kafka

from bench import failover, job_failover, lists, throughput
from bench.scenario import Figure, Scenario, Size
from harness import programs
from harness.cluster import Cluster

SCENARIOS = {
    scenario.name: scenario for module in (throughput, failover, job_failover, lists) for scenario in module.SCENARIOS
}
DEFAULT_SCENARIOS = ["produce", "consume"]
PEAK_MEMORY = Figure("peak memory", "MB")
BROKERS = ["skidway", "kafka"]

Samples = dict[Figure, list[float]]


def parse_options() -> argparse.Namespace:
    listing = "\n".join(f"  {name:<12} {scenario.summary}" for name, scenario in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog=f"scenarios:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="or `all`; default: produce consume")
    parser.add_argument("--rounds", type=int, default=5, help="measured rounds (default: %(default)s)")
    parser.add_argument("--warm-up", type=int, default=3, help="unmeasured rounds before them (default: %(default)s)")
    parser.add_argument("--megabytes", type=int, default=1000, help="data in each round (default: %(default)s)")
    parser.add_argument(
        "--touch", type=int, help="MB of memory to touch before a round (default: twice what it stores)"
    )
    parser.add_argument("--only", choices=BROKERS, help="measure one broker alone")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every sample there")
    options = parser.parse_args()
    options.scenarios = list(SCENARIOS) if options.scenarios == ["all"] else options.scenarios or DEFAULT_SCENARIOS
    if unknown := [name for name in options.scenarios if name not in SCENARIOS]:
        parser.error(f"no scenario is named {unknown[0]}; there are {', '.join(SCENARIOS)}")
    if options.rounds < 1 or options.megabytes < 1 or options.warm_up < 0 or (options.touch or 0) < 0:
        parser.error("--rounds and --megabytes must be positive, and --warm-up and --touch not negative")
    return options


def measure(scenario: Scenario, broker: str, options: argparse.Namespace) -> Samples:
    touched = 2 * options.megabytes * scenario.nodes if options.touch is None else options.touch
    warm_up = options.warm_up if scenario.needs_warm_jvm else 0
    samples: Samples = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="skidway-bench-") as scratch:
        program = programs.KAFKA if broker == "kafka" else programs.private_skidway(Path(scratch))
        with Cluster(program, Path(scratch), scenario.nodes, scenario.settings) as cluster:
            try:
                cluster.start()
                for number in range(-warm_up, options.rounds):
                    figures = scenario.measure(cluster, Size(options.megabytes, touched))
                    shown = ", ".join(f"{digits(value)} {figure.unit}" for figure, value in figures.items())
                    label = "warm-up" if number < 0 else f"round {number + 1}"
                    print(f"{scenario.name}, {broker}, {label}: {shown}", file=sys.stderr)
                    for figure in figures if number >= 0 else []:
                        samples[figure].append(figures[figure])
            except Exception:
                print(*(f"--- {node}\n{node.log_tail(20)}" for node in cluster), sep="\n", file=sys.stderr)
                raise
            samples[PEAK_MEMORY] = [sum(node.peak_memory_bytes() for node in cluster) / 1e6]
    return samples


def digits(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def cell(values: list[float] | None) -> str:
    if not values:
        return "-"
    spread = f" ({digits(min(values))}-{digits(max(values))})" if len(values) > 1 else ""
    return digits(statistics.median(values)) + spread


def rows(name: str, by_broker: dict[str, Samples]) -> list[list[str]]:
    table = []
    for figure in next(iter(by_broker.values())):
        ours, theirs = (by_broker.get(broker, {}).get(figure) for broker in BROKERS)
        comparable = ours and theirs and statistics.median(theirs)
        ratio = f"{statistics.median(ours) / comparable:.2f}" if ours and comparable else "-"
        table.append([name, f"{figure.name} ({figure.unit})", cell(ours), cell(theirs), ratio])
    return table


def print_table(body: list[list[str]]) -> None:
    head = ["Scenario", "Figure", "Skidway", "Kafka", "Skidway / Kafka"]
    widths = [max(len(row[column]) for row in [head, *body]) for column in range(len(head))]
    for row in [head, ["-" * width for width in widths], *body]:
        print("|", " | ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)), "|")


def main() -> None:
    options = parse_options()
    brokers = [options.only] if options.only else BROKERS
    runs = [(name, broker) for name in options.scenarios for broker in brokers]
    runs = [(name, broker) for name, broker in runs if broker == "skidway" or not SCENARIOS[name].skidway_only]
    if any(broker == "kafka" for _, broker in runs):
        programs.run(programs.KAFKA, "classpath", seconds=1800)
    results: dict[str, dict[str, Samples]] = defaultdict(dict)
    for name, broker in runs:
        results[name][broker] = measure(SCENARIOS[name], broker, options)
    client = f"librdkafka {confluent_kafka.libversion()[0]}"
    print(
        f"Median (least-most) of {options.rounds} rounds of {options.megabytes} MB; {client}; {os.cpu_count()} cores\n"
    )
    print_table([row for name, by_broker in results.items() for row in rows(name, by_broker)])
    if options.json:
        samples = [
            {"scenario": name, "broker": broker, "figure": figure.name, "unit": figure.unit, "values": values}
            for name, by_broker in results.items()
            for broker, by_figure in by_broker.items()
            for figure, values in by_figure.items()
        ]
        options.json.write_text(json.dumps(samples, indent=2) + "\n")


if __name__ == "__main__":
    main()
