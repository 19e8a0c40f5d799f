"""Print the ratios in pytest-benchmark's JSON files, compare two runs, and update the baseline and the docs.

Of two files with one instruction set, the later replaces the sides that it measured. A row measured without any of
its peers takes them from another instruction set's file, since STEELYARD_ISA does not affect them.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

from docs_table import update_page
from measurements import INSTRUCTION_SET_LABELS, Results, Row, format_number, read_results

DOCS_PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
# A ratio under this fraction of its earlier value is marked. Shared machines move ratios by nearly as much.
REGRESSION_THRESHOLD = 0.75


def iterate_sections(label: str, rows: dict[str, Row]) -> Iterator[dict[str, Row]]:
    """Print each section's title, and yield its rows by padded name."""
    width = max(map(len, rows), default=0)
    for section in dict.fromkeys(row.section for row in rows.values()):
        print(f"\n{label}: {section}")
        yield {name.ljust(width): row for name, row in rows.items() if row.section == section}


def print_results(results: Results, baseline: dict) -> None:
    for instruction_set, rows in results.items():
        label, regression_count = INSTRUCTION_SET_LABELS[instruction_set], 0
        for section_rows in iterate_sections(label, rows):
            for name, row in section_rows.items():
                # Peer by peer, as a quick run has fewer of them than the baseline.
                old_ratios = baseline.get(instruction_set, {}).get(name.rstrip(), {})
                regressions = "".join(
                    f"  REGRESSION against {side}: {format_number(old_ratios[side])}× to {format_number(ratio)}×"
                    for side, ratio in row.ratios.items()
                    if ratio < REGRESSION_THRESHOLD * old_ratios.get(side, 0)
                )
                regression_count += bool(regressions)
                status = row.format_ratio() + {True: " met", False: " MISSED", None: ""}[row.meets_target]
                print(f"  {name}  {row.format_target():16}  {status:22}  {row.format_costs()}{regressions}")
            ratios = [min(row.ratios.values()) for row in section_rows.values() if row.ratios and not row.at_most]
            if len(ratios) > 1:
                print(f"  Geometric mean: {format_number(geometric_mean(ratios))}×")
        statuses = [row.meets_target for row in rows.values()]
        suffix = (
            f"; {regression_count} regressions" if instruction_set in baseline else "; no baseline" * bool(baseline)
        )
        print(f"\n{label}: {statuses.count(True)} targets met, {statuses.count(False)} missed{suffix}")


def print_comparison(old_results: Results, results: Results) -> None:
    """Steelyard's cost in both runs, for each row that `results` measured."""
    for instruction_set, rows in results.items():
        label, old_rows, slower_count = INSTRUCTION_SET_LABELS[instruction_set], old_results.get(instruction_set, {}), 0
        for section_rows in iterate_sections(f"{label}, before and after", rows):
            speedups = []
            for name, row in section_rows.items():
                pair = old_rows.get(name.rstrip()), row
                costs = [each.own_measurement["cost"] if each and each.own_measurement else None for each in pair]
                line = f"  {name}" + "".join(f"  {format_own_cost(each):>26}" for each in pair)
                if all(cost and cost > 0 for cost in costs):
                    speedups.append(costs[0] / costs[1])
                    is_worse = speedups[-1] < REGRESSION_THRESHOLD
                    slower_count += is_worse
                    line += f"  {format_number(speedups[-1]):>6}×{'  REGRESSION' * is_worse}"
                print(line)
            if len(speedups) > 1:
                print(f"  Geometric mean of before / after: {format_number(geometric_mean(speedups))}×")
        print(f"\n{label}: {slower_count} regressions")


def format_own_cost(row: Row | None) -> str:
    if row and row.own_measurement:
        return row.format_cost(row.sides[0])
    return "WRONG ANSWER" if row and row.sides[0] in row.wrong_sides else "not run"


def update_baseline(results: Results, path: Path) -> None:
    """Store the measured ratios, one row to a line, and keep the file's other rows."""
    baseline = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    for instruction_set, rows in results.items():
        for name, row in rows.items():
            for side, ratio in row.ratios.items():
                baseline.setdefault(instruction_set, {}).setdefault(name, {})[side] = float(f"{ratio:.3g}")
    blocks = []
    for instruction_set, rows in baseline.items():
        lines = ",\n".join(json.dumps({name: ratios}, ensure_ascii=False)[1:-1] for name, ratios in rows.items())
        blocks.append(f'"{instruction_set}": {{\n{lines}\n}}')
    path.write_text("{\n" + ",\n".join(blocks) + "\n}\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="written by pytest's --benchmark-json")
    parser.add_argument("--compare", nargs="+", type=Path, help="print Steelyard's costs beside those in these files")
    parser.add_argument("--baseline", type=Path, help="mark ratios that fell below this file's")
    parser.add_argument("--write-baseline", type=Path, help="store the measured ratios in this file")
    parser.add_argument("--docs", nargs="?", type=Path, const=DOCS_PAGE, help="update this page's table and chart")
    options = parser.parse_args()
    results, machines = read_results(options.files)
    print(*machines, sep="\n")
    if options.compare:
        print_comparison(read_results(options.compare)[0], results)
    else:
        print_results(results, json.loads(options.baseline.read_text(encoding="utf-8")) if options.baseline else {})
    if options.write_baseline:
        update_baseline(results, options.write_baseline)
    if options.docs:
        update_page(options.docs, results, machines)


if __name__ == "__main__":
    main()
