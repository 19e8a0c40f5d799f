"""A small labelled table that prints as text and as HTML."""

import html
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from ..extras import import_optional


def format_to_precision(value: float, error: float) -> str:
    """`value` down to the first digit or two of `error`, so that an offset does not hide the spread."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return f"{value:.6g}"
    last_digit_exponent = math.floor(math.log10(error / 3))
    exponent = math.floor(math.log10(max(abs(value), error)))
    if -5 < exponent < 12 and exponent - last_digit_exponent < 16:
        return f"{value:z,.{max(-last_digit_exponent, 0)}f}"
    return f"{value:.{min(max(exponent - last_digit_exponent, 1), 15)}e}"


class Table(Mapping[Any, dict[str, Any]]):
    """Maps each row's label to its cells: `table["mu"]["mean"]`, or `table["mu", "mean"]`.

    A column's name that is no row's label gives that column, as a dict by label.
    """

    def __init__(
        self,
        index_name: str,
        columns: Sequence[str],
        rows: dict[Any, dict[str, Any]],
        heading: str = "",
        notes: Sequence[str] = (),
    ) -> None:
        self.index_name, self.columns, self.rows = index_name, tuple(columns), rows
        self.heading, self.notes = heading, tuple(notes)

    def __getitem__(self, key: Hashable) -> Any:
        if key in self.rows:
            return dict(self.rows[key])
        if isinstance(key, tuple) and len(key) == 2 and key[0] in self.rows and key[1] in self.columns:
            return self.rows[key[0]][key[1]]
        if isinstance(key, str) and key in self.columns:
            return {label: row[key] for label, row in self.rows.items()}
        raise KeyError(f"no {key!r} among the rows {list(self.rows)[:20]} or the columns {list(self.columns)}")

    def __contains__(self, key: object) -> bool:
        return key in self.rows

    def __iter__(self) -> Iterator[Any]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def to_pandas(self) -> Any:
        """The table as a `pandas.DataFrame`."""
        pandas = import_optional("pandas", "pandas")
        index = pandas.Index(list(self.rows), name=self.index_name)
        return pandas.DataFrame(list(self.rows.values()), index=index, columns=list(self.columns))

    def get_displayed_columns(self) -> tuple[str, ...]:
        """The headings of the cells that `format_row` gives."""
        return self.columns

    def format_row(self, row: dict[str, Any]) -> list[str]:
        """The text of each cell. Subclasses choose the digits."""
        return [f"{row[name]:.4g}" if isinstance(row[name], float) else str(row[name]) for name in self.columns]

    def _format_cells(self) -> list[list[str]]:
        grid = [["", *self.get_displayed_columns()]]
        for label, row in self.rows.items():
            text = str(label)
            grid.append([text if text.isprintable() else repr(text), *self.format_row(row)])
        return grid

    def __repr__(self) -> str:
        grid = self._format_cells()
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in grid]
        return "\n".join(line for line in [self.heading, *lines, *self.notes] if line)

    def _repr_html_(self) -> str:
        header, *body = [[html.escape(cell) for cell in row] for row in self._format_cells()]
        rows = "".join(f"<tr><th>{row[0]}</th><td>{'</td><td>'.join(row[1:])}</td></tr>" for row in body)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        # The classes keep MathJax from reading a name with dollar signs as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(self.heading)}</p><table>'
            f"<thead><tr><th>{'</th><th>'.join(header)}</th></tr></thead><tbody>{rows}</tbody></table>{notes}</div>"
        )
