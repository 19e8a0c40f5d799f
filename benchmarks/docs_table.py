"""Updates the table of docs/performance.md with the rows that a run measured, and redraws its chart from the table."""

import re
from pathlib import Path

from harness import PEERS
from measurements import INSTRUCTION_SET_LABELS, Results, Row

START_MARKER, END_MARKER = "<!-- benchmarks: start -->", "<!-- benchmarks: end -->"
# Prefixes of the titles of the sections that are too long for the chart.
UNCHARTED_SECTIONS = ("Every family", "Other entry points")
PEER_RATIO = re.compile(rf"\*\*([\d,.]+)×\*\* \(.*; (?:{'|'.join(PEERS)}) ")

# Maps a section's title to its jobs, and each job's name to its cells by column heading.
Table = dict[str, dict[str, dict[str, str]]]


def parse_table(lines: list[str]) -> Table:
    table: Table = {}
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]
    for name, *cells in rows[2:]:
        if name.startswith("**"):
            jobs = table[name.strip("*")] = {}
        else:
            jobs[name] = {heading: cell for heading, cell in zip(rows[0][1:], cells, strict=True) if cell != "not run"}
    return table


def get_headings(table: Table) -> list[str]:
    used = {heading for jobs in table.values() for cells in jobs.values() for heading in cells}
    return [heading for heading in INSTRUCTION_SET_LABELS.values() if heading in used]


def format_cell(row: Row) -> str:
    ratio, costs = row.format_ratio(), row.format_costs(other_side_limit=1)
    return f"**{ratio}** ({costs})" if ratio else costs


def format_table(table: Table) -> str:
    headings = get_headings(table)
    rows = [["Job", *headings], ["---"] * (1 + len(headings))]
    for section, jobs in table.items():
        rows.append([f"**{section}**", *[""] * len(headings)])
        rows += [[name, *(cells.get(heading, "not run") for heading in headings)] for name, cells in jobs.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def draw_chart(table: Table, path: Path) -> None:
    """Draw the ratio of each row that has a peer."""
    from matplotlib.figure import Figure

    # A section's title has no ratios.
    lines: list[tuple[str, dict[str, float]]] = []
    for section, jobs in table.items():
        section_lines = []
        for name, cells in jobs.items():
            matches = {heading: PEER_RATIO.match(cell) for heading, cell in cells.items()}
            if ratios := {heading: float(match[1].replace(",", "")) for heading, match in matches.items() if match}:
                section_lines.append((name, ratios))
        if section_lines and not section.startswith(UNCHARTED_SECTIONS):
            lines += [(section, {}), *section_lines]
    figure = Figure(figsize=(11, 1.2 + 0.18 * len(lines)), layout="constrained")
    axes = figure.subplots()
    job_positions = [y for y, (_, ratios) in enumerate(lines) if ratios]
    axes.hlines(job_positions, 0, 1, transform=axes.get_yaxis_transform(), color="0.93", zorder=0)
    axes.axvline(1, color="0.3", linewidth=1)
    for heading, marker in zip(get_headings(table), "oDs", strict=False):
        x = [ratios.get(heading, float("nan")) for _, ratios in lines]
        axes.plot(x, range(len(lines)), marker, markersize=5, alpha=0.8, label=heading)
    axes.set(xscale="log", ylim=(len(lines), -1), xlabel="Times as fast as the fastest peer")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_yticks(range(len(lines)), [name for name, _ in lines], fontsize=8)
    for label, (_, ratios) in zip(axes.get_yticklabels(), lines, strict=True):
        label.set_fontweight("normal" if ratios else "bold")
    axes.tick_params(axis="y", length=0)
    axes.tick_params(axis="x", top=True, labeltop=True)
    axes.grid(axis="x", color="0.85")
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


def update_page(path: Path, results: Results, machines: list[str]) -> None:
    """Replace the cells of the rows whose sides were all measured. Other cells, and their machines, are kept."""
    match = re.fullmatch(f"(.*{START_MARKER})(.*)({END_MARKER}.*)", path.read_text("utf-8"), flags=re.DOTALL)
    if not match:
        raise SystemExit(f"{path} needs the lines {START_MARKER} and {END_MARKER} where the table belongs")
    lines = [line for line in match[2].splitlines() if line]
    table, updated_count = parse_table([line for line in lines if line.startswith("|")]), 0
    for instruction_set, rows in results.items():
        for name, row in rows.items():
            if row.is_complete:
                cells = table.setdefault(row.section, {}).setdefault(name, {})
                cells[INSTRUCTION_SET_LABELS[instruction_set]] = format_cell(row)
                updated_count += 1
    cell_count = sum(len(cells) for jobs in table.values() for cells in jobs.values())
    old_machines = [line for line in lines if not line.startswith("|") and updated_count < cell_count]
    machines = list(dict.fromkeys(old_machines + (machines if updated_count else [])))
    path.write_text("\n\n".join([match[1], *machines, format_table(table), match[3]]), encoding="utf-8")
    draw_chart(table, path.with_suffix(".png"))
    incomplete_count = sum(map(len, results.values())) - updated_count
    print(f"\n{path}: {updated_count} of {cell_count} cells updated; {incomplete_count} rows lacked a side")
