"""Reads pytest-benchmark's JSON files into rows, and formats their costs and ratios."""

import json
from dataclasses import dataclass, field
from pathlib import Path

INSTRUCTION_SET_LABELS = {"avx512": "AVX-512", "avx2": "AVX2", "baseline": "Baseline"}


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.5 else f"{value:#.3g}" if value >= 1 else f"{value:#.2g}"


@dataclass
class Row:
    """One job on one instruction set. `measured` holds the sides that gave the right answer."""

    section: str
    at_least: float | None
    at_most: float | None
    work: list | None
    sides: list[str]
    measured: dict[str, dict] = field(default_factory=dict)
    wrong_sides: set[str] = field(default_factory=set)

    @property
    def own_measurement(self) -> dict | None:
        return self.measured.get(self.sides[0])

    @property
    def is_complete(self) -> bool:
        return all(side in self.measured or side in self.wrong_sides for side in self.sides)

    @property
    def ratios(self) -> dict[str, float]:
        """Each other side's cost over Steelyard's, so that more is better."""
        others = [side for side in self.sides[1:] if self.own_measurement and side in self.measured]
        return {side: self.measured[side]["cost"] / max(self.own_measurement["cost"], 1e-300) for side in others}

    @property
    def meets_target(self) -> bool | None:
        if self.ratios and (self.at_least or self.at_most):
            return min(self.ratios.values()) >= (self.at_least or 1 / self.at_most)
        if self.own_measurement and self.at_most and len(self.sides) == 1:
            return self.own_measurement["cost"] <= self.at_most
        return None

    def format_target(self) -> str:
        if self.at_most:
            return f"≤ {self.at_most:g}" + ("× the cost" if len(self.sides) > 1 else " MB")
        return f"{self.at_least:g}×" if self.at_least else ""

    def format_cost(self, side: str) -> str:
        measurement = self.measured[side]
        cost = measurement["cost"]
        if measurement["unit"] == "MB":
            return f"{cost:,.1f} MB"
        if measurement["unit"] == "s/draw":
            error = f" ± {measurement['relative_error']:.0%}" if "relative_error" in measurement else ""
            rate = float(f"{1 / cost:.2g}")
            return f"{rate:,.{0 if rate >= 10 else 1}f}/s{error}"
        scale, unit = next((p for p in [(1, "s"), (1e-3, "ms"), (1e-6, "µs")] if cost >= p[0]), (1e-9, "ns"))
        text = f"{format_number(cost / scale)} {unit}"
        if self.work and side == self.sides[0]:
            rate = self.work[0] / cost / 1e9
            rates = {"term": f"{format_number(1 / rate)} ns a term", "byte": f"{format_number(rate)} GB/s"}
            text += ", " + rates.get(self.work[1], f"{format_number(rate)} GFLOP/s")
        return text

    def format_ratio(self) -> str:
        """The ratio against the cheapest other side, and the sides that gave a wrong answer."""
        parts = [f"WRONG ANSWER from {side}" for side in sorted(self.wrong_sides)]
        if self.ratios:
            ratio = min(self.ratios.values())
            text = f"{format_number(1 / max(ratio, 1e-9))}× the cost" if self.at_most else f"{format_number(ratio)}×"
            parts.insert(0, text)
        return ", ".join(parts)

    def format_costs(self, other_side_limit: int | None = None) -> str:
        """Steelyard's cost, and those of the other sides in ascending order."""
        others = sorted(self.measured.keys() - self.sides[:1], key=lambda side: self.measured[side]["cost"])
        own = [self.format_cost(self.sides[0])] if self.own_measurement else []
        return "; ".join(own + [f"{side} {self.format_cost(side)}" for side in others[:other_side_limit]])


# Maps an instruction set to its rows by job name.
Results = dict[str, dict[str, Row]]


def read_results(paths: list[Path]) -> tuple[Results, list[str]]:
    """The rows of each instruction set, and a description of each distinct machine."""
    results: Results = {}
    machines = []
    for path in paths:
        content = json.loads(path.read_text())
        machines.append(describe_machine(content["machine_info"]))
        rows = results.setdefault(content["machine_info"]["run"]["instruction_set"], {})
        for benchmark in content["benchmarks"]:
            info = benchmark["extra_info"]
            row = rows.setdefault(benchmark["group"], Row(**info["row"]))
            if "cost" in info:
                row.measured[info["side"]] = info
                row.wrong_sides.discard(info["side"])
            else:
                row.measured.pop(info["side"], None)
                row.wrong_sides.add(info["side"])
    for rows in results.values():
        for name, row in rows.items():
            for other_rows in results.values():
                if name in other_rows and list(row.measured) == row.sides[:1]:
                    row.measured = {k: v for k, v in other_rows[name].measured.items() if v["peer"]} | row.measured
    return results, list(dict.fromkeys(machines))


def describe_machine(info: dict) -> str:
    run = info["run"]
    versions = ", ".join(f"{name} {version}" for name, version in run["versions"].items())
    settings = "".join(f" {name}={value}." for name, value in run["environment"].items())
    warning = " SMOKE RUN: the figures mean nothing." if run["smoke"] else ""
    return (
        f"{info['cpu'].get('brand_raw', info['machine'])}, {run['threads']} threads, {info['system']}. "
        f"Python {info['python_version']}, {versions}.{settings}{warning}"
    )
