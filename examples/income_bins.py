"""Medians and Gini coefficients, with intervals, for every row of a table of binned incomes.

    python income_bins.py [TABLE.csv]

The table has a row for each area, and a column of household counts for each bin, headed by the bin's lowest
income. The last bin is open. The default table is synthetic: its areas are invented, and its counts were drawn
from Dagum distributions.
"""

import csv
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import gammaln

import steelyard as sy


class Dagum(sy.Distribution):
    """P(X <= x) = (1 + (x / scale)**-a)**-p."""

    support = (0, np.inf)

    def __init__(self, a, scale, p):
        self.a, self.scale, self.p = a, scale, p

    def logpdf(self, x):
        t = self.a * np.log(x / self.scale)
        return np.log(self.a * self.p / x) + self.p * t - (self.p + 1) * np.logaddexp(0, t)

    def cdf(self, x):
        return np.exp(-self.p * np.logaddexp(0, self.a * (np.log(self.scale) - np.log(x))))

    def ppf(self, q):
        return self.scale * np.expm1(-np.log(q) / self.p) ** (-1 / self.a)

    def gini(self):
        a, p = self.a, self.p
        return np.expm1(gammaln(p) + gammaln(2 * p + 1 / a) - gammaln(2 * p) - gammaln(p + 1 / a))


@sy.model
def incomes(edges, counts):
    # The mean, and so the Gini coefficient, exists only for a > 1.
    a = 1 + sy.sample("a - 1", sy.LogNormal(np.log(2), 0.7))
    scale = sy.sample("scale", sy.LogNormal(np.log(60_000), 1))
    p = sy.sample("p", sy.LogNormal(-0.5, 1))
    income = Dagum(a, scale, p)
    sy.observe(income, sy.Binned(edges, counts), name="income")
    sy.record("median", income.ppf(0.5))
    sy.record("gini", income.gini())


def parse_numbers(cells):
    """Text such as 12500 or 12,500 as a number. Any other is NaN, including 12.500, which has two readings."""
    is_number = cells.str.fullmatch(r"\d+(\.00?|(\.\d+)?[eE]\+?\d+)?|\d{1,3}([,\s\xa0\u202f]\d{3})+")
    return cells.where(is_number).str.replace(r"[^\d.eE]", "", regex=True).astype(float)


def read(path):
    """The edges of the bins, and the counts. A count that cannot be read is NaN, and fails its row."""
    text = pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig", header=None, dtype=str, na_filter=False)
    text = text.fillna("").apply(lambda column: column.str.strip())
    text = text.loc[(text != "").any(axis=1), (text != "").any()]
    table = text.set_axis(text.iloc[:, 0].tolist()).iloc[:, 1:].apply(parse_numbers)
    if table.iloc[1:].empty or text.iloc[0, 0].isdigit() or not (np.diff(table.iloc[0], prepend=-1) > 0).all():
        raise ValueError(
            f"it must start like area,0,10000 and go on with rows, but starts {text.head(1).values.tolist()}"
        )
    edges, counts = np.append(table.iloc[0], np.inf), table.iloc[1:]
    if counts.index.has_duplicates:
        raise ValueError(
            f"each row needs a name of its own, but {counts.index[counts.index.duplicated()][0]!r} repeats"
        )
    return edges, counts


def main(path):
    try:
        edges, table = read(path)
    except (OSError, ValueError, csv.Error) as error:
        sys.exit(f"cannot read {path} as a table with one header line: {error}")

    # With partial, a bad row fails alone and the others go on.
    fits = sy.infer_many(((area, partial(incomes, edges, row)) for area, row in table.iterrows()), rng=0)

    summary = fits.summary().to_pandas().set_index("key")
    median, gini = (summary.loc[summary["quantity"] == name, ["mean", "lower", "upper"]] for name in ("median", "gini"))
    print(pd.concat({"median": median.round().astype(int), "gini": gini.round(3)}, axis=1).to_string(index_names=False))
    for area, error in fits.errors.items():
        print(f"{area!r} was not fitted: {error}")
    if len(fits.errors) == len(fits):
        sys.exit("no row could be fitted")

    ax = fits.plot("gini", sort=True)
    ax.set_title("Gini coefficients, with 95% intervals")
    ax.figure.savefig("income_bins.png")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("income_bins_synthetic.csv"))
