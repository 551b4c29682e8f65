import numpy as np


def red_blue_and_painted(picture):
    """Masks of the pixels that are red, blue, and anything but grey."""
    hue, saturation, _ = np.moveaxis(np.asarray(picture.convert("RGB").convert("HSV")), 2, 0)
    painted = saturation > 90
    return painted & (hue > 240), painted & (hue > 140) & (hue < 175), painted
