"""Progress bars that suit a terminal and a log file alike."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def bar(description: str, iterable: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """Returns a tqdm bar. In a log, where every redraw stays, it is redrawn twice a minute."""
    interval = 0.5 if sys.stderr.isatty() else 30
    return tqdm(iterable, description, mininterval=interval, maxinterval=2 * interval, **options)
