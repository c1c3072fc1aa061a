"""Waiting for a condition. Deadlines only end a test that is stuck; none of them measures speed."""

import time
from collections.abc import Callable
from typing import TypeVar

DEADLINE_SECONDS = 120.0
POLL_SECONDS = 0.05

T = TypeVar("T")


def wait_until(what: str, probe: Callable[[], T | None], seconds: float = DEADLINE_SECONDS) -> T:
    """The first true value that `probe` gives. A refused, cut or silent connection counts as "not yet"."""
    deadline = time.monotonic() + seconds
    while True:
        last: object
        try:
            if found := probe():
                return found
            last = found
        except (ConnectionError, TimeoutError) as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {seconds:.0f} s for {what}; last saw {last!r}")
        time.sleep(POLL_SECONDS)


def wait_for_value(what: str, probe: Callable[[], object], wanted: object, seconds: float = DEADLINE_SECONDS) -> None:
    """Waits until `probe` gives `wanted`; a failure shows what it gave instead."""
    seen: list[object] = [None]

    def matches() -> bool:
        seen[0] = probe()
        return seen[0] == wanted

    try:
        wait_until(what, matches, seconds)
    except AssertionError as error:
        raise AssertionError(f"{error}\nwanted {wanted!r:.2000}\ngot    {seen[0]!r:.2000}") from None
