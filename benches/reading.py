"""The time to read a frame of a million rows, beside its conversion to an array."""

import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import teledist as td

ROW_COUNT = 1_000_000


def measure_milliseconds(function: Callable[[], object]) -> float:
    return 1e3 * min(timeit.repeat(function, number=1, repeat=5))


def main() -> None:
    values = np.random.default_rng(0).normal(size=(ROW_COUNT, 4))
    plain = pd.DataFrame(values, columns=list("abcd"))
    dates = pd.date_range("2025", periods=ROW_COUNT, freq="s", tz="UTC")
    frames = {
        "floats": plain,
        "floats and integers": plain.assign(d=(100 * plain.d).astype(int)),
        "date index": plain.set_index(dates),
        "date column": plain.assign(when=dates.tz_localize(None)),
        "numeric time column": plain.assign(time=np.arange(ROW_COUNT) / 100),
        "ISO text": plain.assign(when=dates.tz_localize(None).astype(str)),
        "ISO text with offsets": plain.assign(when=dates.astype(str)),
    }
    print(f"{'frame':32}{'read':>8}{'to_numpy':>10}  (ms; pandas with copy=True)")
    for label, frame in frames.items():
        polars_frame = pl.from_pandas(frame, include_index=label == "date index")
        for library, x, convert in [
            ("pandas", frame, partial(frame.to_numpy, copy=True)),
            ("polars", polars_frame, polars_frame.to_numpy),
        ]:
            reading = measure_milliseconds(partial(td.Options().series, x=x))
            print(f"{library} {label:25}{reading:8.1f}{measure_milliseconds(convert):10.1f}")


if __name__ == "__main__":
    main()
