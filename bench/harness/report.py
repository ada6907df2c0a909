"""Results as Markdown tables and as a chart."""

from html import escape
from statistics import geometric_mean

from harness.results import Result, ResultSet

HEADER = ["Case", "Millrace s", "Others s", "Ratio", "CPU s", "Peak MiB", "Size", "Target", "Met"]
# By suite: the minimum geometric mean, and the minimum ratio of any case.
MEAN_TARGETS = {"convert": (2.0, 1.25), "portable": (1.0, 0.0), "daemons": (0.7, 0.0)}


def _format_table_line(cells: list[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def format_row(name: str, result: Result) -> str:
    if result.error:
        return _format_table_line([name, *[""] * (len(HEADER) - 2), "**error**"])
    ours = result.ours
    missed = [target for target, met in result.targets.items() if not met]
    return _format_table_line(
        [
            name,
            f"{ours.seconds:.3f}" if ours else "",
            ", ".join(f"{other} {usage.seconds:.3f}" for other, usage in result.others.items()),
            f"{result.ratio:.2f}x" if result.ratio else "",
            f"{ours.cpu:.2f}" if ours and ours.cpu else "",
            f"{ours.peak_mib:.0f}" if ours and ours.peak_mib else "",
            f"{result.size_ratio:.2f}x" if result.size_ratio else "",
            ", ".join(f"**{target}**" if target in missed else target for target in result.targets),
            "**no**" if missed else "yes" if result.targets else "",
        ]
    )


def format_notes(name: str, result: Result) -> list[str]:
    return [f"- {name}: {note}" for note in [*result.notes, result.error] if note]


def _format_mean(suite: str, cases: dict[str, Result]) -> list[str]:
    ratios = [result.ratio for result in cases.values() if result.in_mean]
    if not ratios:
        return []
    mean, (minimum_mean, minimum) = geometric_mean(ratios), MEAN_TARGETS[suite]
    target = f"{minimum_mean:g}x" + (f", none under {minimum:g}x" if minimum else "")
    met = mean >= minimum_mean and min(ratios) >= minimum and not any(result.error for result in cases.values())
    return [
        f"Geometric mean of {len(ratios)}: **{mean:.2f}x**, lowest {min(ratios):.2f}x."
        f" Target: {target}; {'met' if met else '**not met**'}."
    ]


def _format_baseline(cases: dict[str, Result]) -> list[str]:
    ratios = {name: result.baseline_ratio for name, result in cases.items() if result.baseline_ratio}
    if not ratios:
        return []
    table = [["Case", "Baseline time / Millrace time"], ["---", "---"]]
    table += [[name, f"{ratio:.3f}x"] for name, ratio in ratios.items()]
    mean = geometric_mean(ratios.values())
    return [
        "\n".join(map(_format_table_line, table)),
        f"Against the baseline, geometric mean of {len(ratios)}: **{mean:.3f}x**, lowest {min(ratios.values()):.3f}x.",
    ]


def format_markdown(result_set: ResultSet) -> str:
    blocks = [result_set.setting]
    for suite, cases in result_set.suites.items():
        table = [
            _format_table_line(HEADER),
            _format_table_line(["---"] * len(HEADER)),
            *(format_row(*case) for case in cases.items()),
        ]
        notes = [note for case in cases.items() for note in format_notes(*case)]
        blocks += [
            f"### {suite}",
            "\n".join(table),
            *_format_mean(suite, cases),
            *_format_baseline(cases),
            "\n".join(notes),
        ]
    return "\n\n".join(filter(None, blocks))


def render_chart(cases: dict[str, Result]) -> str:
    """A bar for each ratio that counts towards the mean, with lines at 1x and 2x."""
    bars = sorted(((result.ratio, name) for name, result in cases.items() if result.in_mean), reverse=True)
    left, top, step, width = 170, 36, 22, 680
    bottom = top + step * len(bars)
    unit = (width - left - 60) / max([2.0, *(ratio for ratio, _ in bars)])
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 28}"'
        ' font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{left}" y="20" font-weight="bold">Times as fast as the faster of Polars and DuckDB</text>',
    ]
    for mark in (1, 2):
        x = left + mark * unit
        parts += [
            f'<path d="M{x:.0f} {top - 4}V{bottom}" stroke="#bbb"/>',
            f'<text x="{x:.0f}" y="{bottom + 16}" text-anchor="middle">{mark}x</text>',
        ]
    for i, (ratio, name) in enumerate(bars):
        y = top + i * step
        parts += [
            f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{left}" y="{y}" width="{ratio * unit:.0f}" height="16" fill="#2b6cb0"/>',
            f'<text x="{left + ratio * unit + 6:.0f}" y="{y + 13}">{ratio:.2f}x</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
