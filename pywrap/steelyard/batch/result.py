"""The result of `infer_many`."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import InferenceError, ModelError
from ..inference.posterior import restore_sample
from ..results import plot_forest
from ..results.quantiles import check_prob
from .fits import summarize_posterior
from .result_store import ResultStore
from .table import BatchTable


class Batch:
    """The fits of `infer_many`, indexed as its models were: a sequence, or a mapping.

    `batch[key]` is a `Posterior`, or with `keep="summaries"` that posterior's `summary()`. For a fit that
    failed it raises, with the cause.
    """

    def __init__(self, store: ResultStore) -> None:
        self._store = store
        self._restored_posteriors: dict[int, Any] = {}

    @cached_property
    def _table(self) -> BatchTable:
        return BatchTable(self._store)

    @cached_property
    def errors(self) -> dict[Any, Exception]:
        """The exception of each fit that failed, by its key or index."""
        keys = self._store.get_keys()
        return {keys[index]: error for index, error in sorted(self._store.errors.items())}

    def __len__(self) -> int:
        return len(self._store)

    def _get_fit(self, index: int, key: Any) -> Any:
        if (error := self._store.errors.get(index)) is not None:
            error_type = ModelError if isinstance(error, ModelError) else InferenceError
            message = f"the fit of {key!r:.60} failed (see .errors): {type(error).__name__}: {error}"
            raise error_type(message) from error
        if self._store.posteriors is None or index not in self._store.posteriors:
            return self._table.get_fit_summary(index)
        if index not in self._restored_posteriors:
            stored = self._store.posteriors[index]
            stored.contents.weights.threads = None  # Statistics are not limited to the worker's thread count.
            posterior = restore_sample(stored.contents, stored.recover_model(), self._store.options.ess)
            self._restored_posteriors[index] = posterior
        return self._restored_posteriors[index]

    def summary(self, prob: float | None = None) -> BatchTable:
        """A tidy table, with a row for each quantity of each fit.

        Parameters
        ----------
        prob : float, optional
            The probability of the equal-tailed intervals. By default, that given to `infer_many`.
        """
        source = self._store
        if prob is None or check_prob(prob) == source.options.prob:
            return self._table
        if source.posteriors is None or len(source.posteriors.keys() | source.errors.keys()) < len(source):
            raise ValueError(f"only summaries with prob={source.options.prob} were kept; pass prob to infer_many")
        store = ResultStore(source.indices is not None, source.options._replace(prob=prob), keeps_posteriors=False)
        for index in map(store.reserve_index, source.get_keys()):
            if index in source.errors:
                store.store_result(index, source.errors[index])
            else:
                store.store_result(index, summarize_posterior(restore_sample(source.posteriors[index].contents), prob))
        return BatchTable(store, source)

    def to_pandas(self) -> Any:
        """`summary()` as a `pandas.DataFrame`."""
        return self._table.to_pandas()

    def plot(
        self, x: str | None = None, ax: Any = None, *, sort: bool = False, color: Any = None, label: str | None = None
    ) -> Any:
        """Draw a forest plot of one quantity: its mean and interval in each fit. A failed fit's row stays empty.

        Parameters
        ----------
        x : str, optional
            A name, or an element such as "beta[2]". By default, the first.
        ax : matplotlib.axes.Axes, optional
        sort : bool
            Order the fits by their means.
        color, label : optional
            As in matplotlib.

        Returns
        -------
        matplotlib.axes.Axes
        """
        table = self._table
        names = table["quantity"]
        quantities = [name for name in dict.fromkeys(names) if name]
        x = quantities[0] if x is None and quantities else x
        if not isinstance(x, str) or x not in quantities:
            raise KeyError(f"no fit has a quantity called {x!r:.60}; there are {quantities[:50]}")
        rows = np.flatnonzero((names == x) | (names == ""))
        rows = rows[table["mean"][rows].argsort(kind="stable")] if sort else rows
        keys, means, lower, upper = (table[name][rows] for name in ("key", "mean", "lower", "upper"))
        ax = plot_forest(keys, means, lower, upper, ax, color=color, label=label)
        ax.set_xlabel(x, parse_math=False)
        return ax

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_table"}

    def __repr__(self) -> str:
        return repr(self._table)

    def _repr_html_(self) -> str:
        return self._table._repr_html_()


class BatchSequence(Batch, Sequence[Any]):
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[fit_index] for fit_index in range(len(self))[index]]
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"there is no fit {index} in a batch of {len(self):,}")
        return self._get_fit(operator.index(index) % len(self), index)


class BatchMapping(Batch, Mapping[Any, Any]):
    @property
    def _indices(self) -> dict[Any, int]:
        return self._store.indices or {}

    def __getitem__(self, key: Any) -> Any:
        return self._get_fit(self._indices[key], key)

    def __contains__(self, key: object) -> bool:
        return key in self._indices

    def __iter__(self) -> Iterator[Any]:
        return iter(self._indices)


def create_batch(store: ResultStore) -> Batch:
    return BatchSequence(store) if store.indices is None else BatchMapping(store)
