"""Making an iterator's next item while its last one is being used."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def one_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """The same items, none of which is None, made in another thread."""
    remaining = iter(items)
    with ThreadPoolExecutor(1, "ahead") as thread:
        coming = thread.submit(next, remaining, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, remaining, None)
            yield item
