"""Rewrite the shipped vectors after a class list changes: python -m ease.text.ship"""

from ease.datasets.benchmarks.catalogue import BENCHMARKS
from ease.simulate import aerial, indoor
from ease.text import clip
from ease.text.vectors import NO_INSTANCE, PAPER_ENCODER, SHIPPED, write_vectors


def texts_to_ship() -> list[str]:
    names = {NO_INSTANCE, "object", *indoor.CLASSES, *aerial.CLASSES}
    return sorted(names.union(*(each.info.classes for each in BENCHMARKS.values())))


if __name__ == "__main__":
    texts = texts_to_ship()
    vectors = clip.encode(texts, PAPER_ENCODER)
    write_vectors(SHIPPED, dict(zip(texts, vectors, strict=True)), PAPER_ENCODER)
