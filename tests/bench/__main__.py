"""Runs scenarios on Skidway and then on its peer, and prints medians, ranges and ratios as a Markdown table.
The peer is Apache Kafka, with Apache Flink for jobs."""

import argparse
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Generator
from pathlib import Path

import confluent_kafka

from bench import chart, failover, growth, job_failover, job_latency, latency, lists, queries, report, throughput
from bench.report import Row, digits
from bench.scenario import OUTPUT, PEAK_MEMORY, Figure, Scenario, Size
from harness import programs
from harness.cluster import Cluster

MODULES = (latency, throughput, failover, queries, job_latency, job_failover, growth, lists)
SCENARIOS = {scenario.name: scenario for module in MODULES for scenario in module.SCENARIOS}
DEFAULT_SCENARIOS = ["produce", "consume"]
BROKERS = ["skidway", "kafka"]

Samples = dict[Figure, list[float]]


def parse_options() -> argparse.Namespace:
    listing = "\n".join(f"  {name:<19} {scenario.summary}" for name, scenario in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog=f"scenarios:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="or `all`; default: produce consume")
    parser.add_argument("--rounds", type=int, default=5, help="measured rounds (default: %(default)s)")
    parser.add_argument("--warm-up", type=int, help="at most this many unmeasured rounds before them (default: 3)")
    parser.add_argument("--megabytes", type=int, default=1000, help="data in each round (default: %(default)s)")
    parser.add_argument("--records", type=int, default=2_000_000, help="a job's input (default: %(default)s)")
    parser.add_argument(
        "--touch", type=int, help="MB of memory to touch before a round (default: twice what it stores)"
    )
    parser.add_argument("--only", choices=BROKERS, help="measure one broker alone")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every sample there")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the ratios there, as SVG")
    parser.add_argument("--saved", type=Path, nargs="+", default=[], metavar="FILE", help="report on --json files")
    options = parser.parse_args()
    options.scenarios = list(SCENARIOS) if options.scenarios == ["all"] else options.scenarios or DEFAULT_SCENARIOS
    if unknown := [name for name in options.scenarios if name not in SCENARIOS]:
        parser.error(f"no scenario is named {unknown[0]}; there are {', '.join(SCENARIOS)}")
    if min(options.rounds, options.megabytes, options.records) < 1 or min(options.warm_up or 0, options.touch or 0) < 0:
        parser.error("--rounds, --megabytes and --records must be positive, and --warm-up and --touch not negative")
    return options


def measure(scenario: Scenario, broker: str, options: argparse.Namespace) -> Samples:
    touched = 2 * options.megabytes * scenario.nodes if options.touch is None else options.touch
    warm_up = scenario.warm_up if options.warm_up is None else min(scenario.warm_up, options.warm_up)
    samples: Samples = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="skidway-bench-") as scratch:
        program = programs.KAFKA if broker == "kafka" else programs.private_skidway(Path(scratch))
        with Cluster(program, Path(scratch), scenario.nodes, scenario.settings) as cluster:
            rounds = None
            try:
                rounds = scenario.rounds(cluster.start(), Size(options.megabytes, touched, options.records))
                for number, figures in zip(range(-warm_up, options.rounds), rounds, strict=False):
                    shown = (f"{digits(value)} {key.unit}" for key, value in figures.items() if key.unit != OUTPUT)
                    label = "warm-up" if number < 0 else f"round {number + 1}"
                    print(f"{scenario.name}, {broker}, {label}: {', '.join(shown)}", file=sys.stderr)
                    for figure in figures if number >= 0 else []:
                        samples[figure].append(figures[figure])
            except Exception:
                print(*(f"--- {node}\n{node.log_tail(20)}" for node in cluster), sep="\n", file=sys.stderr)
                raise
            finally:
                if isinstance(rounds, Generator):
                    rounds.close()
            samples[PEAK_MEMORY] = samples[PEAK_MEMORY][-1:] or [sum(n.peak_memory_bytes() for n in cluster) / 1e6]
    return samples


def run(name: str, options: argparse.Namespace) -> list[Row]:
    scenario, wanted = SCENARIOS[name], [options.only] if options.only else BROKERS
    ours = measure(scenario, "skidway", options) if "skidway" in wanted else {}
    theirs: Samples = {}
    if "kafka" in wanted and not scenario.skidway_only:
        programs.run(programs.KAFKA, "classpath", seconds=1800)
        theirs = measure(scenario, "kafka", options)
    return [Row(name, figure, ours.get(figure, []), theirs.get(figure, [])) for figure in ours or theirs]


def main() -> None:
    options = parse_options()
    rows = [row for path in options.saved for row in report.load(path)]
    for name in [] if options.saved else options.scenarios:
        rows += run(name, options)
        if options.json:
            report.save(rows, options.json)
    if not options.saved:
        client = f"librdkafka {confluent_kafka.libversion()[0]}"
        print(f"Median (least-most) of {options.rounds} rounds; {client}; {os.cpu_count()} cores\n")
    print(report.table(rows))
    if options.chart:
        options.chart.write_text(chart.draw(rows))
    if unequal := report.unequal_outputs(rows):
        sys.exit(f"the outputs differ: {'; '.join(unequal)}")


if __name__ == "__main__":
    main()
