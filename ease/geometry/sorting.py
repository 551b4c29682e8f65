"""A radix sort of integers, several times faster than NumPy's own sort of wide ones."""

import re

import numpy as np

_DIGIT_BITS = 16  # NumPy's stable sort is a radix sort up to this width
_FEW_KEYS = 4000


def stable_order(keys: np.ndarray) -> np.ndarray:
    """As `np.argsort(keys, kind="stable")`. Bits in which no keys differ cost nothing."""
    varying = int(np.bitwise_or.reduce(keys) ^ np.bitwise_and.reduce(keys))
    if len(keys) <= _FEW_KEYS or varying <= 0:  # all are equal, or their signs differ
        return np.argsort(keys, kind="stable")
    packed, bits = np.zeros(len(keys), np.int64), 0
    for stretch in re.finditer("1(0{0,3}1)*", f"{varying:b}"[::-1]):
        field = np.right_shift(keys, stretch.start() - bits, dtype=np.int64)
        field &= (1 << len(stretch[0])) - 1 << bits
        packed |= field
        bits += len(stretch[0])
    order = np.argsort(packed.astype(np.uint16), kind="stable")
    for shift in range(_DIGIT_BITS, bits, _DIGIT_BITS):
        digits = (packed >> shift).astype(np.uint8 if bits - shift <= 8 else np.uint16)
        order = order.take(np.argsort(digits.take(order), kind="stable"))
    return order
