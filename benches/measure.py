"""Taking samples from contenders in turn, and what is kept of them."""

from __future__ import annotations

import statistics
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

Samples = list[float]


@dataclass
class Results:
    """`figures` are what was measured; `rows` compare two of them, or one with a number."""

    #: The share of the usual number of samples to take.
    scale: float
    figures: dict[str, dict[str, Any]] = field(default_factory=dict)
    rows: list[dict[str, Any]] = field(default_factory=list)

    def count(self, usual: int) -> int:
        return max(2, round(usual * self.scale))

    def interleave(
        self, unit: str, rounds: int, contenders: Mapping[str, Callable[[], Iterable[float]]]
    ) -> None:
        """Each contender gives some samples a round. The first round only warms up."""
        samples: dict[str, Samples] = {name: [] for name in contenders}
        for turn in range(self.count(rounds) + 1):
            for name, take in contenders.items():
                taken = list(take())
                samples[name] += taken if turn else []
        for name, values in samples.items():
            self.add(name, unit, values)

    def add(self, name: str, unit: str, samples: Samples) -> None:
        ordered = sorted(samples)
        median, p99 = statistics.median(ordered), ordered[int(len(ordered) * 0.99)]
        self.figures[name] = {
            "unit": unit,
            "median": round(median, 2),
            "p99": round(p99, 2),
            "samples": len(ordered),
        }
        print(f"  {name}: {median:,.1f} {unit} (p99 {p99:,.1f})", file=sys.stderr)

    def add_runs(self, unit: str, runs: list[dict[str, Samples]]) -> None:
        """Figures from several runs of the same contenders. Each run's median is kept."""
        for name in runs[0]:
            self.add(name, unit, [sample for run in runs for sample in run[name]])
            self.figures[name]["runs"] = [round(statistics.median(run[name]), 2) for run in runs]

    def compare(
        self,
        measure: str,
        ours: str,
        theirs: str | None = None,
        *,
        at_most: float | None = None,
        at_least: float | None = None,
    ) -> None:
        """The ratio is ours over theirs. With no `theirs`, the target is for the figure itself."""
        ratios = self._ratios(ours, theirs)
        ratio = statistics.median(ratios)
        met = None
        if at_most is not None or at_least is not None:
            met = (at_most is None or ratio <= at_most) and (at_least is None or ratio >= at_least)
        row: dict[str, Any] = {"measure": measure, "ours": ours, "theirs": theirs}
        row |= {"ratio": round(ratio, 4), "atMost": at_most, "atLeast": at_least, "met": met}
        if len(ratios) > 1:
            row["range"] = [round(min(ratios), 4), round(max(ratios), 4)]
        self.rows.append(row)

    def _ratios(self, ours: str, theirs: str | None) -> list[float]:
        """The ratio in each run."""

        def medians(name: str) -> list[float]:
            return list(self.figures[name].get("runs", [self.figures[name]["median"]]))

        if theirs is None:
            return medians(ours)
        return [one / other for one, other in zip(medians(ours), medians(theirs), strict=True)]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def expect(actual: object, expected: object) -> None:
    """Every result is checked, and unlike `assert`, this cannot be switched off."""
    if actual != expected:
        raise RuntimeError(f"expected {expected!r:.200}, got {actual!r:.200}")
