"""Progress reports: a bar, a user's callback, or nothing."""

import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any

# With `progress=None`, a bar appears only after this delay.
_DISPLAY_DELAY_SECONDS = 2.0


@cache
def _make_bar_class() -> Any:
    """tqdm without its monitor thread, which would outlive the bar."""
    from tqdm import tqdm

    return type("Bar", (tqdm,), {"monitor_interval": 0})


class Progress:
    """A context manager. Calling it reports how many of `total` units are done."""

    def __init__(
        self, setting: bool | Callable[[int, int], object] | None, total: int, unit: str = "pair"
    ) -> None:
        self._setting, self._total, self._unit = setting, total, unit
        self._start = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Progress:
        if self._setting is True:
            self(0)
        return self

    def __call__(self, done: int) -> None:
        if callable(self._setting):
            self._setting(done, self._total)
        elif self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif self._setting or (self._setting is None and self._should_display(done)):
            # With `miniters=1` a bar keeps up without tqdm's monitor when the work slows down.
            self._bar = _make_bar_class()(
                total=self._total, initial=done, unit=self._unit, smoothing=0.05, miniters=1
            )

    def make_offset_callback(self, offset: int) -> Callable[[int, int], None]:
        """A `progress` option for a subtask that starts after `offset` units."""
        return lambda done, _: self(offset + done)

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            self(self._total)
        if self._bar is not None:
            self._bar.close()

    def _should_display(self, done: int) -> bool:
        elapsed = time.monotonic() - self._start
        if done == self._total or self._total == 1 or elapsed < _DISPLAY_DELAY_SECONDS:
            return False
        return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
