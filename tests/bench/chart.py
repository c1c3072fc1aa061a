"""An SVG bar chart of every figure that has a target: Skidway's as a share of the peer's."""

from html import escape

from bench.report import Row, share

LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT, TOP = 400, 380, 18, 48
MET, MISSED, INK = "#2a7f62", "#c8553d", "#222"


def draw(rows: list[Row]) -> str:
    bars = [(row, row.ratio, row.figure.target) for row in rows if row.ratio and row.figure.target]
    width, height = LABEL_WIDTH + BAR_WIDTH + 70, TOP + ROW_HEIGHT * len(bars) + 10

    def x(value: float) -> float:
        return round(LABEL_WIDTH + BAR_WIDTH * min(value, 1), 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'font-family="sans-serif" font-size="12" fill="{INK}">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        '<text x="10" y="20" font-size="14">Skidway as a share of Kafka, or of Flink and Kafka. '
        "Shorter is better, and a tick marks the target.</text>",
        f'<text x="{x(1)}" y="{TOP - 8}" text-anchor="middle">the peer</text>',
        f'<path d="M{x(1)} {TOP - 4}V{height - 10}" stroke="#999"/>',
    ]
    for index, (row, ratio, target) in enumerate(bars):
        y, label = TOP + index * ROW_HEIGHT, escape(f"{row.scenario}: {row.figure.name}")
        colour, length = MET if ratio <= target else MISSED, round(x(ratio) - LABEL_WIDTH, 1)
        parts += [
            f'<text x="{LABEL_WIDTH - 8}" y="{y + 11}" text-anchor="end">{label}</text>',
            f'<rect x="{LABEL_WIDTH}" y="{y + 1}" width="{length}" height="12" fill="{colour}"/>',
            f'<path d="M{x(target)} {y - 1}v16" stroke="{INK}"/>',
            f'<text x="{x(max(ratio, target)) + 6}" y="{y + 11}">{share(ratio)}</text>',
        ]
    return "\n".join([*parts, "</svg>", ""])
