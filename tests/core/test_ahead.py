import threading

import pytest

from ease.core.ahead import one_ahead


def test_items_and_then_the_error_come_in_order():
    def failing():
        yield from range(3)
        raise KeyError

    seen = []
    with pytest.raises(KeyError):
        for item in one_ahead(failing()):
            seen.append(item)
    assert seen == [0, 1, 2]


def test_stopping_early_leaves_no_thread_and_makes_one_more_item():
    made, threads = [], threading.active_count()
    items = one_ahead(made.append(item) or item for item in range(100))
    assert next(items) == 0
    items.close()
    assert (made, threading.active_count()) == ([0, 1], threads)
