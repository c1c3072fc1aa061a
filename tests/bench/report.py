"""Samples, and the table of their medians, ranges and ratios."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.scenario import OUTPUT, Figure


@dataclass
class Row:
    scenario: str
    figure: Figure
    skidway: list[float] = field(default_factory=list)
    peer: list[float] = field(default_factory=list)

    @property
    def ratio(self) -> float | None:
        theirs = statistics.median(self.peer) if self.peer else 0
        return statistics.median(self.skidway) / theirs if self.skidway and theirs else None


def save(rows: list[Row], path: Path) -> None:
    path.write_text(json.dumps([asdict(row) for row in rows], indent=2) + "\n")


def load(path: Path) -> list[Row]:
    return [Row(**row | {"figure": Figure(**row["figure"])}) for row in json.loads(path.read_text())]


def unequal_outputs(rows: list[Row]) -> list[str]:
    outputs = (row for row in rows if row.figure.unit == OUTPUT)
    return [f"{row.scenario}, {row.figure.name}" for row in outputs if len({*row.skidway, *row.peer}) > 1]


def digits(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def cell(values: list[float] | None) -> str:
    if not values:
        return "-"
    spread = f" ({digits(min(values))}-{digits(max(values))})" if len(values) > 1 else ""
    return digits(statistics.median(values)) + spread


def share(value: float) -> str:
    return f"{value:.3f}" if value < 0.2 else f"{value:.2f}"


def table(rows: list[Row]) -> str:
    lines = [["Scenario", "Figure", "Skidway", "Peer", "Share", "Target"], ["---"] * 6]
    for row in (row for row in rows if row.figure.unit != OUTPUT):
        ratio, target = row.ratio, row.figure.target
        verdict = f"{share(target)}{'' if ratio <= target else ', **missed**'}" if ratio and target else ""
        figure = f"{row.figure.name} ({row.figure.unit})"
        lines.append([row.scenario, figure, cell(row.skidway), cell(row.peer), share(ratio) if ratio else "-", verdict])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
