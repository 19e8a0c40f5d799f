"""Parses the label of a bin: a pandas interval, or text such as "20-29" or "$200,000 or more"."""

import re
import unicodedata
from decimal import Decimal
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

from ..distributions.expressions import INF
from ..errors import ModelError
from .bin_columns import as_column, count_decimals

_MAX_LABEL_LENGTH = 200
_REPLACEMENTS = str.maketrans(
    {"≤": "<=", "≥": ">=", "&": " and "} | dict.fromkeys("‐‒–—−", "-") | dict.fromkeys("$€£¥₹")
)
_MULTIPLIERS = {None: 1, "k": 1000, "thousand": 1000, "million": 10**6, "billion": 10**9}

_BELOW = "(?:under|below|less than|fewer than|younger than|<)"
_ABOVE = "(?:over|above|more than|greater than|older than|>)"
_TO = r"(?:-|to|through|\.\.)"
_UNIT = r"(?!(?:to|or|and|but|under|over|less|more|plus|below|above|through)\b)(?:[^\W\d]|[%°])(?:[^\W\d]|/\w++)*+\.?"
_NUMBER = (
    r" ?(-?(?:[1-9]\d{0,2}(?:[, ]\d{3})+|\d+)(?:\.\d+)?|-?\.\d+)"
    rf"(?: ?(k|thousand|million|billion)\b)?(?: ?({_UNIT}))?(?: old)? ?"
)
# Each form, with # for a number; the bounds that it states; and whether it includes each, if it says so.
_FORMS = (
    ("#", "both", None, None),
    (f"#{_TO}#", "both", None, None),
    (f"#(?:{_TO}|but|and)? ?{_BELOW}#", "both", True, False),
    (f"{_ABOVE}#(?:{_TO}|up to) ?(?:<=)?#", "both", False, True),
    (f"{_BELOW}#", "upper", None, False),
    ("up to#", "upper", None, None),
    ("(?:at most|<=)#", "upper", None, True),
    ("#(?:or|and) (?:less|under|below|fewer|younger|lower)", "upper", None, True),
    (f"{_ABOVE}#", "lower", False, None),
    ("(?:at least|>=)#", "lower", True, None),
    (r"#(?:\+|plus|(?:or|and) (?:more|over|above|older|up|higher|greater))", "lower", True, None),
)


class BinLabel(NamedTuple):
    """`includes_lower` and `includes_upper` are None where the label does not say."""

    lower: float
    upper: float
    includes_lower: bool | None
    includes_upper: bool | None
    # The unit of the last digit shown.
    step: float
    # Whether it is in interval notation, which programs write, and may have rounded.
    is_generated: bool
    units: frozenset[str] = frozenset()


def parse_label(label: Any) -> BinLabel:
    """The interval that a label describes. A number stands for that single value."""
    if getattr(label, "closed", None) in ("left", "right", "both", "neither"):
        lower, upper = as_column([label.left, label.right], "edges").tolist()
        return _create_interval(lower, upper, label.closed in ("left", "both"), label.closed in ("right", "both"))
    if isinstance(label, str | Real) and len(str(label)) <= _MAX_LABEL_LENGTH:
        text = " ".join(unicodedata.normalize("NFKC", str(label)).translate(_REPLACEMENTS).lower().split())
        if match := re.fullmatch(r"([(\[]) ?([^,]+), ?([^,]+)([)\]])", text):
            number = r"[-+]?(?:inf|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) ?"
            if re.fullmatch(number, match[2]) and re.fullmatch(number, match[3]):
                return _create_interval(float(match[2]), float(match[3]), match[1] == "[", match[4] == "]")
        for form, *properties in _FORMS:
            if match := _compile_form(form).fullmatch(text):
                return _convert_match(label, match, *properties)
    raise ModelError(
        f"Binned: the label {label!r:.60} is not a pandas Interval or a range such as '20-29', 'Under $20,000' or "
        "'85 and over'; drop rows for totals and missing values, or use Binned(edges, counts)"
    )


@cache
def _compile_form(form: str) -> re.Pattern[str]:
    return re.compile(rf"(?:age[ds]? ?)?{form.replace('#', _NUMBER)}(?: ?({_UNIT}))?")


def _create_interval(lower: float, upper: float, includes_lower: bool, includes_upper: bool) -> BinLabel:
    step = 10.0 ** -max(count_decimals(lower), count_decimals(upper))
    return BinLabel(lower, upper, includes_lower, includes_upper, step, includes_lower != includes_upper)


def _convert_match(label: Any, match: re.Match[str], stated_bounds: Any, *inclusion: Any) -> BinLabel:
    *groups, trailing_unit = match.groups()
    texts, suffixes = groups[0::3], groups[1::3]
    if any(re.fullmatch(r"[1-9]\d{0,2}\.(?:000|999|001)", text) for text in texts):
        raise ModelError(
            f"Binned: in the label {label!r}, the period may be a decimal point or a thousands separator; "
            "remove the separator, or use Binned(edges, counts)"
        )
    numbers = [Decimal(re.sub("[, ]", "", text)) for text in texts]
    multipliers = [_MULTIPLIERS[suffix] for suffix in suffixes]
    if suffixes[0] is None and numbers[0] < numbers[-1]:
        multipliers[0] = multipliers[-1]  # "10-20k"
    pairs = list(zip(numbers, multipliers, strict=True))
    values = [float(number * multiplier) for number, multiplier in pairs]
    step = min(10.0 ** int(number.as_tuple().exponent) * multiplier for number, multiplier in pairs)
    units = frozenset(re.sub(r"(?<=\w\w)s$", "", unit.rstrip(".")) for unit in (*groups[2::3], trailing_unit) if unit)
    lower, upper = -INF if stated_bounds == "upper" else values[0], INF if stated_bounds == "lower" else values[-1]
    return BinLabel(lower, upper, inclusion[0], inclusion[1], step, False, units)
