import numpy as np
import pytest

from ease.geometry.sorting import stable_order


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_the_order_is_numpys_whichever_bits_vary(seed, dtype):
    random, limits = np.random.default_rng(seed), np.iinfo(dtype)
    keys, masks = (random.integers(limits.min, limits.max, n, dtype) for n in (6000, 4))
    varying = np.bitwise_and.reduce(masks[: 1 + seed % 3]) & (limits.max if seed % 4 else -1)
    keys = keys & varying | masks[3] & ~varying
    assert np.array_equal(stable_order(keys), np.argsort(keys, kind="stable"))


@pytest.mark.parametrize("count", [0, 1, 5000])
def test_equal_keys_keep_their_order(count):
    assert np.array_equal(stable_order(np.full(count, 7)), np.arange(count))
