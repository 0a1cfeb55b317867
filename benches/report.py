"""The table and the chart, drawn from a run's JSON."""

from __future__ import annotations

import math
import re
from html import escape
from typing import Any

Run = dict[str, Any]
CHARTED = ("sidecall, Python worker", "sidecall, async host tool", "FunctionTool", "McpWorkbench")


def _number(value: float) -> str:
    digits = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    text = f"{value:,.{digits}f}"
    return text.rstrip("0").rstrip(".") if digits else text


def _figure(figure: dict[str, Any]) -> str:
    has_tail = figure["unit"] == "µs" and figure["samples"] >= 100
    tail = f" ({_number(figure['p99'])})" if has_tail else ""
    return f"{_number(figure['median'])}{tail} {figure['unit']}"


def _ratio(ratio: float) -> str:
    return f"1/{_number(1 / ratio)}" if 0 < ratio <= 0.25 else _number(ratio)


def table(run: Run) -> str:
    lines = ["| measure | sidecall | against | ratio | target |", "|---|---|---|---|---|"]
    for row in run["rows"]:
        ours, theirs = _figure(run["figures"][row["ours"]]), row["theirs"]
        against = f"{theirs}: {_figure(run['figures'][theirs])}" if theirs else ""
        bounds = {"≤": row["atMost"], "≥": row["atLeast"]}
        target = "".join(f"{sign} {_ratio(n)}" for sign, n in bounds.items() if n is not None)
        target += ", **missed**" if row["met"] is False else ""
        ratio = _ratio(row["ratio"]) if theirs else ""
        if "range" in row:
            ratio += " ({} to {})".format(*map(_ratio, row["range"]))
        lines.append(f"| {row['measure']} | {ours} | {against} | {ratio} | {target} |")
    return "\n".join(lines)


def page_with_tables(page: str, sections: dict[str, Run]) -> str:
    """The page, with each section's machine and table after the mark that has its name."""

    def drawn(marked: re.Match[str]) -> str:
        run = sections.get(marked[1])
        text = f"{run['machine']}\n\n{table(run)}" if run else "Not measured."
        return f"<!-- {marked[1]} -->\n{text}\n<!-- end -->"

    return re.sub(r"(?s)<!-- (\w+) -->\n.*?<!-- end -->", drawn, page)


def chart(run: Run) -> str:
    bars = sorted(
        (figure["median"], name)
        for name, figure in run["figures"].items()
        if any(part in name for part in CHARTED)
    )
    height, scale = 50 + 26 * len(bars), 400 / bars[-1][0]
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {height}" width="760" '
        'font-family="sans-serif" font-size="13" fill="#24292f">',
        f'<rect width="760" height="{height}" rx="6" fill="#fff"/>',
        '<text x="16" y="24" font-weight="bold">'
        "One call through AutoGen 0.7's call_tool: the median, where shorter is faster</text>",
    ]
    for place, (median, name) in enumerate(bars):
        y, width = 40 + 26 * place, median * scale
        colour = "#0969da" if name.startswith("sidecall") else "#afb8c1"
        parts += [
            f'<text x="260" y="{y + 14}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="270" y="{y}" width="{width:.1f}" height="18" fill="{colour}"/>',
            f'<text x="{276 + width:.1f}" y="{y + 14}">{_number(median)} µs</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
