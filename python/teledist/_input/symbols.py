"""Symbolic series: read as codes, then given a channel per symbol, so that none lies between two
others."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from .._utils.validation import check_memory
from .arrays import check_unmixed
from .collection import Collection
from .containers import get_first_element, is_arrow, is_categorical, is_missing, list_elements
from .recording import ReadOptions, Recording

MAX_SYMBOLS = 1000
# A sequence of at least this length is refused if over this share of its tokens are distinct.
_MIN_CHECKED_LENGTH, _MAX_DISTINCT_SHARE = 20, 0.9
_SEPARATORS = re.compile(r"[;,|\s]+")


def is_symbolic(data: Any) -> bool:
    """Whether `data` is one series of symbols: text, or a sequence of strings or categories."""
    if isinstance(data, (str, bytes)):
        return True
    if getattr(getattr(data, "dtype", None), "kind", "O") in "biufc":
        return False
    if isinstance(data, (list, tuple)) or is_arrow(data) or len(getattr(data, "shape", ())) == 1:
        return is_categorical(data) or isinstance(get_first_element(data), (str, bytes))
    return False


def read_symbols(data: Any, name: str, options: ReadOptions) -> Recording:
    """A symbolic series as one channel of positions in its alphabet, with NaN at its gaps."""
    if len(data) == 0:
        raise ValueError(f"{name} is empty")
    if isinstance(data, (str, bytes)):
        text = data.decode("latin-1") if isinstance(data, bytes) else data
        points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
        present = np.bincount(points) > 0
        alphabet = tuple(chr(point) for point in np.flatnonzero(present))
        return Recording((present.cumsum() - 1.0)[None, points], alphabet=alphabet)
    positions: dict[object, int] = {}
    codes = np.array(
        [positions.setdefault(x, len(positions)) for x in list_elements(data)], np.intp
    )
    present = np.array([not is_missing(token) for token in positions])
    symbols = [
        x.decode("latin-1") if isinstance(x, bytes) else x for x in positions if not is_missing(x)
    ]
    if not is_categorical(data):
        check_unmixed(symbols, name)
        _check_not_numbers(symbols, name)
    token_count = int(present[codes].sum())
    is_settled = options.schema is not None and options.schema.alphabet is not None
    is_long = token_count >= _MIN_CHECKED_LENGTH
    if is_long and len(symbols) > _MAX_DISTINCT_SHARE * token_count and not is_settled:
        example = next((x for x in symbols if not _reads_as_number(str(x))), symbols[0])
        raise ValueError(
            f"{name} has {len(symbols):,} distinct symbols in {token_count:,} steps, such as "
            f"{example!r}, so it is no series of symbols. Parse it if it holds times or numbers, "
            "or drop it. If it is from a CSV file, check the separator and the header row"
        )
    values = np.where(present, present.cumsum() - 1, np.nan)[None, codes]
    return Recording(values, alphabet=tuple(symbols))


def _check_not_numbers(symbols: list[Any], name: str) -> None:
    """Refuse text that is mostly numbers: a column that a reader could not convert."""
    is_number = [not isinstance(x, str) or _reads_as_number(x) for x in symbols]
    if 2 * sum(is_number) > len(symbols):
        other = "" if all(is_number) else f", beside {symbols[is_number.index(False)]!r}"
        raise TypeError(
            f"{name} holds numbers as text, such as {symbols[is_number.index(True)]!r}{other}. "
            "Convert it to float, or to a categorical if they are labels without an order. If it "
            "is from a CSV file, check the separator, the header row and the format of numbers"
        )


def _reads_as_number(token: str) -> bool:
    """Whether `token` is a number, or several with separators or a decimal comma between them."""
    try:
        return len([float(part) for part in _SEPARATORS.split(token) if part]) > 0
    except ValueError:
        return False


def encode_one_hot(collections: list[Collection], schema: Collection | None) -> list[Collection]:
    """Code symbolic collections over one alphabet: their union, or that of `schema`.

    A symbol that `schema` lacks becomes a step of zeros: another vertex of the simplex.
    """
    first = collections[0] if schema is None else schema
    for part in collections:
        if (part.alphabet is None) != (first.alphabet is None):
            symbolic, other = (part, first) if part.alphabet else (first, part)
            raise TypeError(
                f"{symbolic.get_label(0)} holds symbols, but {other.get_label(0)} holds numbers"
            )
    if first.alphabet is None:
        return collections
    union = {symbol for part in collections for symbol in part.alphabet or ()}
    alphabet = tuple(sorted(union, key=str)) if schema is None else first.alphabet
    if len(alphabet) > MAX_SYMBOLS:
        names = " and ".join(part.name for part in collections)
        raise ValueError(
            f"there are {len(alphabet):,} distinct symbols in {names}; the limit is {MAX_SYMBOLS:,}"
        )
    return [_expand_codes(part, alphabet) for part in collections]


def _expand_codes(coded: Collection, alphabet: tuple[object, ...]) -> Collection:
    size = len(coded.values) * len(alphabet)
    check_memory(f"{coded.name} with a channel per symbol", 8 * size)
    known = {symbol: code for code, symbol in enumerate(coded.alphabet or ())}
    codes = np.array([[known.get(symbol, -1)] for symbol in alphabet])
    expanded = replace(coded, values=np.empty(size), channels=len(alphabet), alphabet=alphabet)
    for index in range(len(coded)):
        np.equal(coded[index], codes, out=expanded[index])
        if coded.gaps:
            expanded[index][:, np.isnan(coded[index][0])] = np.nan
    return expanded
