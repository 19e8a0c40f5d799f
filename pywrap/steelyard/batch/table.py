"""The tidy table of a batch."""

import math
import operator
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..extras import import_optional
from ..results.summary import COLUMNS, MAX_DISPLAYED_ROWS, SummaryTable
from ..results.table import Table, format_to_precision
from .result_store import ResultStore

_DIAGNOSTICS = ("ess", "log_evidence", "log_evidence_se")
_DISPLAYED_COLUMNS = ("quantity", *COLUMNS, "ess", "log_evidence", "p_value", "status")


class BatchTable(Sequence[Any]):
    """A row for each quantity of each fit, and one for each fit that failed.

    `table["mean"]` is a column, as an array. `table[key, "mu"]` and `table[0]` are rows, as dicts.

    Attributes
    ----------
    columns : tuple of str
        key, quantity, mean, sd, lower, upper, mcse, ess, log_evidence, log_evidence_se, route, status,
        which is "ok" or "failed", and the p_value of `check_fit`, which is computed when it is first read.
    """

    columns = ("key", "quantity", *COLUMNS, *_DIAGNOSTICS, "route", "status", "p_value")

    def __init__(self, store: ResultStore, p_value_store: ResultStore | None = None) -> None:
        self._store, self._p_value_store = store, p_value_store or store
        self._spans, self._diagnostics, self._names, self._summary_values = store.get_arrays()
        self._row_ends = self._spans[:, 1].cumsum()
        self._strings = np.array(list(store.strings), dtype=object)

    @cached_property
    def _keys(self) -> np.ndarray:
        if self._store.indices is None:
            return np.arange(len(self._store))
        return np.fromiter(self._store.indices, dtype=object)

    def __len__(self) -> int:
        return int(self._row_ends[-1]) if len(self._row_ends) else 0

    def _get_column(self, name: str, rows: np.ndarray) -> np.ndarray:
        fit_indices = self._row_ends.searchsorted(rows, "right")
        if name == "key":
            return self._keys[fit_indices]
        if name == "p_value":
            return np.fromiter(map(self._p_value_store.compute_p_value, fit_indices.tolist()), float)
        if name in _DIAGNOSTICS:
            return self._diagnostics[fit_indices, _DIAGNOSTICS.index(name)]
        if name in ("route", "status"):
            routes = self._strings[self._spans[fit_indices, 2]]
            return routes if name == "route" else np.array(["ok", "failed"], dtype=object)[1 * (routes == "")]
        stored_rows = self._spans[fit_indices, 0] + self._spans[fit_indices, 1] - self._row_ends[fit_indices] + rows
        return (
            self._strings[self._names[stored_rows]]
            if name == "quantity"
            else self._summary_values[stored_rows, COLUMNS.index(name)]
        )

    def _get_rows(self, rows: Any) -> list[dict[str, Any]]:
        columns = [self._get_column(name, np.asarray(rows, dtype=int)).tolist() for name in self.columns]
        # With one NaN object, the rows of equal fits compare equal.
        columns[-1] = [math.nan if math.isnan(p_value) else p_value for p_value in columns[-1]]
        return [dict(zip(self.columns, values, strict=True)) for values in zip(*columns, strict=True)]

    def _get_fit_rows(self, fit_index: int) -> list[dict[str, Any]]:
        return self._get_rows(range(self._row_ends[fit_index] - self._spans[fit_index, 1], self._row_ends[fit_index]))

    def get_fit_summary(self, fit_index: int) -> SummaryTable:
        """The summary of one fit, as its posterior would give it."""
        rows = {row["quantity"]: {name: row[name] for name in COLUMNS} for row in self._get_fit_rows(fit_index)}
        ess, log_evidence, error = self._diagnostics[fit_index]
        heading = f"Summary of a posterior: ESS {ess:,.0f}; log evidence {log_evidence:,.3f} ± {error:.2g}"
        return SummaryTable("quantity", COLUMNS, rows, heading)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            if index not in self.columns:
                raise KeyError(f"no column is called {index!r}; the table has {list(self.columns)}")
            return self._get_column(index, np.arange(len(self)))
        if isinstance(index, tuple) and len(index) == 2:
            indices = self._store.indices
            rows = self._get_fit_rows(operator.index(index[0]) if indices is None else indices[index[0]])
            for row in rows:
                if row["quantity"] == index[1]:
                    return row
            cause = "failed" if rows and rows[0]["status"] == "failed" else f"has no quantity {index[1]!r}"
            raise KeyError(f"the fit of {index[0]!r} {cause}")
        selection = range(len(self))[index]
        return self._get_rows(selection) if isinstance(selection, range) else self._get_rows([selection])[0]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for start in range(0, len(self), 1024):
            yield from self[start : start + 1024]

    def to_pandas(self) -> Any:
        """The table as a `pandas.DataFrame`."""
        return import_optional("pandas", "pandas").DataFrame({name: self[name] for name in self.columns})

    def _build_preview(self) -> Table:
        store = self._store
        heading = f"Batch of {len(store):,} fit{'s' * (len(store) != 1)}, {len(store.errors):,} failed"
        notes = [f"... and {len(self) - MAX_DISPLAYED_ROWS:,} more rows."] * (len(self) > MAX_DISPLAYED_ROWS)
        notes.append(f"lower and upper bound the central {100 * store.options.prob:.10g}% interval.")
        for fit_index in sorted(store.errors)[:3]:
            error = store.errors[fit_index]
            notes.append(f"{self._keys[fit_index]} failed: {type(error).__name__}: {error!s:.300}")
        return _PreviewTable("key", _DISPLAYED_COLUMNS, dict(enumerate(self[:MAX_DISPLAYED_ROWS])), heading, notes)

    def __repr__(self) -> str:
        return repr(self._build_preview())

    def _repr_html_(self) -> str:
        return self._build_preview()._repr_html_()


class _PreviewTable(SummaryTable):
    def _format_cells(self) -> list[list[str]]:
        grid = [["key", *_DISPLAYED_COLUMNS]]
        for row in self.rows.values():
            numbers = [""] * (len(_DISPLAYED_COLUMNS) - 2)
            if row["status"] == "ok":
                evidence = format_to_precision(row["log_evidence"], max(row["log_evidence_se"] / 3.3, 1e-6))
                numbers = [*self.format_row(row), f"{row['ess']:,.0f}", evidence, f"{row['p_value']:.2g}"]
            texts = [text if text.isprintable() else repr(text) for text in (str(row["key"]), row["quantity"])]
            grid.append([*texts, *numbers, row["status"]])
        return grid
