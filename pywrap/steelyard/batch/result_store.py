"""The outcomes of a batch. Summaries are in flat arrays: about 55 bytes per fit, and 45 per quantity."""

import math
from array import array
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..inference.fit_check import compute_fit_p_value
from ..inference.posterior import restore_sample
from ..results.storage import Contents, Evidence
from ..results.summary import COLUMNS
from .fingerprint import Fingerprint, compute_fingerprint
from .fits import Fit, FitOptions
from .model_items import build_model

_FAILED_FIT = Fit(("",), np.full((1, len(COLUMNS)), math.nan), math.nan, Evidence("", math.nan, math.nan))
_UNFINISHED = _NOT_COMPUTED = -1


class StoredPosterior(NamedTuple):
    """`item` is the model, None, or a partial that is trusted only while its model has `fingerprint`."""

    contents: Contents
    item: Any
    fingerprint: Fingerprint | None

    def recover_model(self) -> Any:
        """The model that was fitted, or None if its partial no longer builds it."""
        if not isinstance(self.item, partial):
            return self.item
        with suppress(Exception):
            model = build_model(self.item)
            if self.fingerprint is not None and compute_fingerprint(model) == self.fingerprint:
                return model
        return None


class ResultStore:
    """Fits are indexed in the order of the input, and may finish in any order.

    A failed fit has one row of NaN, and an empty route. Names and routes are stored as indices into `strings`.
    Each method writes `_spans` last, so a KeyboardInterrupt inside it leaves the store consistent.
    """

    def __init__(self, is_keyed: bool, options: FitOptions, keeps_posteriors: bool) -> None:
        self.options = options
        self.indices: dict[Any, int] | None = {} if is_keyed else None
        self.errors: dict[int, Exception] = {}
        self.posteriors: dict[int, StoredPosterior] | None = {} if keeps_posteriors else None
        self.strings: dict[str, int] = {}
        # For each fit: its first row, its row count and its route; its ESS, log evidence and the error of that.
        self._spans, self._diagnostics = array("q"), array("d")
        self._p_values = array("d")
        # For each row.
        self._names, self._summary_values = array("i"), array("d")

    def __len__(self) -> int:
        return len(self._spans) // 3

    def reserve_index(self, key: Any) -> int:
        index = len(self)
        if self.indices is not None and self.indices.setdefault(key, index) != index:
            raise ValueError(f"the key {key!r:.60} comes twice in models; give each model a unique key")
        self._diagnostics.extend((0, 0, 0))
        self._p_values.append(_NOT_COMPUTED)
        self._spans.extend((_UNFINISHED, 0, 0))
        return index

    def is_finished(self, index: int) -> bool:
        return self._spans[3 * index] != _UNFINISHED

    def store_result(self, index: int, fit: Fit | Exception, item: Any = None) -> None:
        if isinstance(fit, Exception):
            self.errors[index], fit = fit, _FAILED_FIT
        if self.posteriors is not None and fit.contents is not None:
            self.posteriors[index] = StoredPosterior(fit.contents, item, fit.fingerprint)
        first_row, entries, evidence = len(self._names), slice(3 * index, 3 * index + 3), fit.evidence
        self._summary_values[first_row * len(COLUMNS) :] = array("d", fit.summary_values.tobytes())
        self._names.extend(map(self._intern_string, fit.quantities))
        self._diagnostics[entries] = array("d", (fit.ess, evidence.log_evidence, evidence.log_evidence_se))
        self._p_values[index] = _NOT_COMPUTED if fit.p_value is None else fit.p_value
        self._spans[entries] = array("q", (first_row, len(fit.quantities), self._intern_string(evidence.route)))

    def compute_p_value(self, index: int) -> float:
        """The cached p-value of a fit's `check_fit`; NaN if it takes a posterior or a model that was not kept."""
        if self._p_values[index] == _NOT_COMPUTED:
            stored = (self.posteriors or {}).get(index)
            if stored is None or (model := stored.recover_model()) is None:
                self._p_values[index] = math.nan
            else:
                self._p_values[index] = compute_fit_p_value(restore_sample(stored.contents), model)
        return self._p_values[index]

    def _intern_string(self, text: str) -> int:
        return self.strings.setdefault(text, len(self.strings))

    def close_unfinished(self, error: Exception) -> None:
        """Remove the unfinished fits after the last finished one, and store `error` for the others."""
        while len(self) and not self.is_finished(len(self) - 1):
            del self._spans[-3:]
        while self.indices is not None and len(self.indices) > len(self):
            self.indices.popitem()
        self.errors = {index: error for index, error in self.errors.items() if index < len(self)}
        for index in range(len(self)):
            if not self.is_finished(index):
                self.store_result(index, error)

    def get_keys(self) -> Any:
        return range(len(self)) if self.indices is None else list(self.indices)

    def get_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Views of the spans, diagnostics, names and summary values. Nothing can be stored while they exist."""
        spans, diagnostics, values = map(np.asarray, (self._spans, self._diagnostics, self._summary_values))
        return (
            spans.reshape(-1, 3),
            diagnostics.reshape(-1, 3),
            np.asarray(self._names),
            values.reshape(-1, len(COLUMNS)),
        )
