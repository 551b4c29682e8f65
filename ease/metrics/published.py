"""The figures that EASE's authors report, in percent. They have not been reproduced here."""

# By dataset and fold. The keys are those of `Precision` and `Coverage`.
PUBLISHED: dict[tuple[str, int | str | None], dict[str, float]] = {
    ("scannet", None): {"ap": 60.2, "ap50": 77.2},
    ("scannet200", None): {"ap": 29.9, "ap50": 38.8, "ap25": 44.7},
    ("s3dis", 5): {"ap": 59.0, "ap50": 71.6, "precision": 69.4, "recall": 68.7},
    ("s3dis", "all"): {"ap": 65.3, "ap50": 76.4, "precision": 73.6, "recall": 74.6},
    ("stpls3d", None): {"ap": 64.5, "ap50": 80.8, "ap25": 86.9},
}

CAVEATS = {"stpls3d": "The paper does not make clear whether this is the val or the test split."}
