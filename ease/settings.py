"""Every setting of a model and of its training. The defaults are the `fast` recipe."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1)]
Size = Annotated[int, Meta(ge=1, le=4096)]
Depth = Annotated[int, Meta(ge=1, le=32)]
Limit = Annotated[int, Meta(ge=0)]  # 0 switches it off
Positive = Annotated[float, Meta(gt=0, le=1e9)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]
Share = Annotated[float, Meta(ge=0, le=1)]
Feature = Literal["colour", "position", "normal", "surface", "echo", "zoom"]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A group of settings."""


class Input(Section, frozen=True):
    voxel_size: Positive = 0.05  # metres
    features: Annotated[tuple[Feature, ...], Meta(min_length=1)] = ("colour", "surface")
    upright: bool = True  # whether Z is up; if not, each cloud is stood on its largest plane
    colour: bool = True  # false if training saw none, so that a cloud's own is ignored
    colour_mean: tuple[float, float, float] = (0.5, 0.5, 0.5)  # of colour / 255
    colour_deviation: tuple[Positive, Positive, Positive] = (0.25, 0.25, 0.25)
    voxel_value: Literal["mean", "first"] = "mean"  # of the points inside
    most_zoom: Annotated[float, Meta(ge=1, le=16)] = 1.0  # how far voxels grow for sparse clouds


class PostActivationUNet(Section, frozen=True, tag_field="kind", tag="post-activation"):
    """Res16UNet. Each stage is (width, blocks)."""

    stem_width: Size = 32
    stem_kernel: Literal[3, 5] = 3
    down: tuple[tuple[Size, Depth], ...] = ((48, 1), (64, 1), (96, 2), (128, 1))
    up: tuple[tuple[Size, Depth], ...] = ((96, 1), (64, 1), (48, 1), (32, 1))
    norm_momentum: Share = 0.1  # outside the blocks' main path

    def __post_init__(self) -> None:
        if not 2 <= len(self.down) == len(self.up) <= 6:
            raise ValueError("`down` and `up` need the same number of stages, from 2 to 6")


class PreActivationUNet(Section, frozen=True, tag_field="kind", tag="pre-activation"):
    """The U-Net of the ScanNet network."""

    widths: Annotated[tuple[Size, ...], Meta(min_length=3, max_length=7)] = (32, 64, 96, 128, 160)
    blocks: Depth = 2


class Transformer(Section, frozen=True, tag_field="kind"):
    width: Size = 128
    heads: Size = 4
    hidden: Size = 256  # of the feed-forward step
    layers: Depth = 2
    attention_threshold: Share = 0.1  # a query cannot see keys below this mask probability

    def __post_init__(self) -> None:
        if self.width % (2 * self.heads):
            raise ValueError("`width` must be a multiple of twice `heads`")


class SeededDecoder(Transformer, frozen=True, tag="seeded"):
    """Queries drawn from the scene, as many as its size calls for."""

    voxels_per_query: Count = 100  # counting those that seem to lie on objects
    keys_per_query: Limit = 0  # or for so many keys, if that gives more
    mask_width: Size = 32
    grouping: Amount = 0.2  # how readily voxels merge before masks are drawn; 0 keeps them apart


class SuperpointDecoder(Transformer, frozen=True, tag="superpoint"):
    """The ScanNet network's decoder."""

    queries: Size = 400
    bin_size: Positive = 0.1  # metres, of the relative position tables
    bins: Size = 48


class VoxelDecoder(Transformer, frozen=True, tag="voxel"):
    """The S3DIS and STPLS3D decoder. `layers` counts its rounds through the levels."""

    queries: Size = 100
    training_keys: tuple[Count, ...] = (200, 800, 3200, 12800)  # per level, coarsest first


class NetworkSettings(Section, frozen=True):
    backbone: PostActivationUNet | PreActivationUNet = PostActivationUNet()
    decoder: SeededDecoder | SuperpointDecoder | VoxelDecoder = SeededDecoder()
    # "sigmoid" is the paper's fusion; "released" is the authors' code, for their weights.
    # "linear" fuses as that code does, but each query gets the text of its own class.
    prior: Literal["off", "residual", "sigmoid", "linear", "released"] = "residual"
    edge_head: bool = True
    edge_width: Size = 32


class Loss(Section, frozen=True):
    matching: Literal["inside", "hungarian"] = "inside"
    classes: Amount = 0.5
    no_object: Amount = 0.5
    bce: Amount = 2.0
    dice: Amount = 1.0
    centre: Amount = 0.0
    quality: Amount = 2.0
    quality_above: float = -1.0  # only masks above this IoU teach the quality head
    prior: Amount = 0.2
    edge: Amount = 1.0
    edge_positive: Amount = 4.0
    semantic: Amount = 3.0
    vote: Amount = 3.0
    mask_samples: Limit = 4096  # voxels of a scene that the seeded decoder's masks are judged on
    unscored_is_background: bool = False
    sum_masks_over_scenes: bool = False


class Edges(Section, frozen=True):
    """A point is an edge if more than `tau` of its `k` nearest neighbours differ from it."""

    k: Annotated[int, Meta(ge=1, le=1000)] = 20
    tau: Annotated[int, Meta(ge=0)] = 5

    def __post_init__(self) -> None:
        if self.tau >= self.k:
            raise ValueError("`tau` must be below `k`")


class Augment(Section, frozen=True):
    crop_side: Amount = 0.0  # metres
    max_points: Count = 1_000_000  # per scene
    max_voxels: Limit = 20_000  # per scene
    crop_to: Share = 0.4  # the smallest share of a scene that a random crop keeps
    finest_spacing: Amount = 0.5  # in voxels: denser scans are thinned, or no voxel is an edge
    paste: Limit = 8  # the most instances taken from other scenes
    thin_to: Share = 0.5  # the smallest share of points kept
    sparse_chance: Share = 0.0  # of keeping only a few percent, as an old survey would
    distortion: Amount = 0.0  # deviation of each entry of the linear map
    scale: Annotated[float, Meta(ge=0, lt=1)] = 0.2
    stretch: Annotated[float, Meta(ge=0, lt=1)] = 0.1  # of each axis on its own
    tilt: Amount = 2.0  # degrees
    elastic: tuple[tuple[Positive, Amount], ...] = ((30.0, 8.0),)  # spacing, magnitude; in voxels
    elastic_chance: Share = 0.5
    elastic_moves_points: bool = True  # otherwise only their voxels change
    jitter: Amount = 0.1  # the largest deviation of point noise, in voxels
    drift: Amount = 0.0  # the largest slip, in voxels, of a patch that was registered badly
    brightness: Amount = 0.15
    contrast: Amount = 0.3
    colour_shift: Amount = 0.05  # per channel, as a share of the range
    colour_drop: Share = 0.2
    echo_drop: Share = 0.25


class Training(Section, frozen=True):
    steps: Count = 4000
    epochs: Limit = 0  # replaces `steps`
    crops_per_scene: Count = 1  # in an epoch
    batch: Count = 2  # scenes per process and pass
    accumulate: Count = 1  # passes per step
    max_voxels: Limit = 0  # in a pass; a larger batch goes through in parts
    with_val: bool = False  # also train on the validation scenes, for a test server
    wait_minutes: Positive = 10.0  # for another process, before it is taken for dead
    optimiser: Literal["adamw", "muon"] = "muon"  # muon leaves vectors and heads to AdamW
    learning_rate: Positive = 3e-3
    weight_decay: Amount = 0.05
    clip: Amount = 10.0  # the largest gradient norm; 0 for no limit
    schedule: Literal["trapezoid", "polynomial", "one-cycle"] = "trapezoid"
    fixed_norms_from: Share = 1.0  # of the run: batch norms then use their stored statistics
    validations: Limit = 5  # spread evenly, the last at the end
    mixed_precision: bool = True  # bfloat16, where the hardware has it
    seed: Limit = 0


class Inference(Section, frozen=True):
    top: Count = 100  # instances kept by the paper's networks
    split_distance: Amount = 0.0  # metres: mask parts further apart become separate instances
    min_points: Limit = 0
    duplicate_overlap: Share = 0.4  # the seeded decoder merges masks that overlap more
    join_below: Share = 0.05  # and joins pieces of a class whose border is a fainter edge than this
    class_from_voxels: Share = 0.3  # their share in an object's class; its queries have the rest
    min_score: Share = 0.2  # of an object written by `predict`
    min_voxels: Limit = 8
    tile_voxels: Annotated[int, Meta(ge=1000)] = 100_000
    views: Depth = 1  # turned and mirrored copies of a small cloud, which vote
    colourless_views: bool = False  # up to half of them ignore colour, since it can mislead
    view_voxels: Count = 150_000  # over all views; a larger cloud gets fewer
    storey_height: Amount = 0.0  # metres: floors at least this far apart are segmented apart
    mixed_precision: bool = False  # bfloat16, where the hardware has it


class Settings(Section, frozen=True):
    input: Input = Input()
    network: NetworkSettings = NetworkSettings()
    loss: Loss = Loss()
    augment: Augment = Augment()
    train: Training = Training()
    inference: Inference = Inference()
    edges: Edges | None = None  # until a run settles it, each dataset's own

    def __post_init__(self) -> None:
        seeded = isinstance(self.network.decoder, SeededDecoder)
        if self.loss.matching == "inside" and not seeded:
            raise ValueError("`loss.matching` can be `inside` only with the seeded decoder")
