"""The models of Debian's sweethome3d-furniture, sorted into kinds, simplified and cached."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from zipfile import ZipFile

import numpy as np
from platformdirs import user_cache_path
from safetensors.numpy import load_file, save

from ease.core.errors import EaseError
from ease.core.files import write_bytes

FURNITURE_FOLDER = Path("/usr/share/sweethome3d/furniture")
CACHE_VERSION = 3
LARGEST_MODEL_BYTES = 3_000_000
FINEST_CELL, CELLS_ALONG_A_MODEL = 0.02, 60  # of the grid that simplifies a model
SKIPPED_CATEGORIES = {"Exterior", "Vehicles", "Staircases", "Doors and windows"}

# The first pattern that matches the whole of a model's name decides its kind.
KINDS = {
    "": r".*(plug|switch|socket|rug|carpet|mat|tatami|curtain|blind|railing|fence|living room"
    r"|light|lamppost|chimney|door|stall|container|upper.*|sink.*|vanity|shelves|bookcase"
    r"|.*high chair|ryokan chair|ceiling.*|pendant.*|chandelier.*|street.*|frame.*|mezzanine.*"
    r"|.*basin|small lavatory|dressing table|opened.*|bidet|technical table"
    r"|(lying down|holding|sitting) .*|wall flat tv|white board|wall lamp.*"
    r"|cooktop|induction.*|hood)",
    "person": r"(fe)?male|boy|girl",
    "plant": r".*plant|plant box|yucca|spathiphyllum|orchids|tulips|white lily|cactus|flowers"
    r"|bonsai tree|ficus|bamboo|christmas tree",
    "lamp": r".*lamp|japanese lantern",
    "screen": r"tv|tv 16:9|screen|apple i(mac|book).*|laptop",
    "bag": r"backpack|handbag|suitcase|briefcase",
    "box": r"(.*cardboard )?box|crate|gift",
    "appliance": r"microwave|coffee (maker|machine|brewer)|toaster|.*oven|.*printer.*|.*stove"
    r"|.*(washing|dryer) machine|cooker|water cooler|blender|mixer|deep fryer|.*water heater"
    r"|boiler|chest freezer",
    "other": r".*(ottoman|puff|bench|piano|pool table|football table|tennis table|table tennis"
    r"|ladder|workbench|crib|baby bed|changing table|trunck|clothes horse)",
    "bin": r"dustbin|.*trash can|recycling bin",
    "radiator": r".*radiator",
    "armchair": r".*armchair",
    "chair": r".*chair( with cushion)?|class seat",
    "stool": r".*stool",
    "sofa": r".*(sofa|couch)( \d seats| bz)?",
    "bed": r".*bed|futon",
    "cabinet": r".*cabinet|cupboard|wardrobe|chest|.*locker|tv stand",
    "night stand": r"bedside table",
    "desk": r"(wooden )?desk( table)?",
    "table": r"(.* )?table( with.*| on.*)?",
    "refrigerator": r".*fridge|refrigerator",
    "toilet": r"toilets unit",
    "bathtub": r"bath|.* bath|.*bathtub",
    "object": r".*",
}
# Metres. A model of these kinds that is any larger stands on the floor, as a "large" one.
LARGEST_ON_A_TABLE = {"object": 0.55, "box": 0.7, "appliance": 0.7, "plant": 0.8, "lamp": 0.9}


@dataclass(frozen=True)
class FurnitureModel:
    """Triangles in metres, centred over the origin, standing on z = 0 and facing +y."""

    corners: np.ndarray  # float32 [triangles, 3, 3]
    colours: np.ndarray  # float32 [triangles, 3], 0 to 1


Catalogue = dict[str, list[FurnitureModel]]


@cache
def load_catalogue(folder: Path = FURNITURE_FOLDER) -> Catalogue:
    """The models by kind. The first call on a machine converts them, which takes a while."""
    libraries = sorted(folder.glob("*.sh3f"))
    if not libraries:
        raise EaseError(
            f"No furniture models in {folder}; run `sudo apt install sweethome3d-furniture`."
        )
    size = sum(library.stat().st_size for library in libraries)
    path = user_cache_path("ease") / f"furniture-v{CACHE_VERSION}-{size}.safetensors"
    if not path.exists():
        write_bytes(path, save(dict(pair for each in libraries for pair in _convert(each))))
    catalogue = defaultdict(list)
    for key, rows in sorted(load_file(path).items()):
        corners, colours = np.split(rows, [3], axis=1)
        catalogue[key.partition("/")[0]].append(FurnitureModel(corners, colours.squeeze(1)))
    return dict(catalogue)


def _convert(library: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield "kind/library/number" and, per triangle, its three corners and its colour."""
    with ZipFile(library) as archive:
        listing = archive.read("PluginFurnitureCatalog.properties").decode("latin-1")
        entries: dict[str, dict[str, str]] = defaultdict(dict)
        for field, number, value in re.findall(r"^(\w+)#(\d+)=(.*)", listing, re.MULTILINE):
            entries[number][field] = value.strip()
        for number, entry in entries.items():
            name, member = entry["name"].lower(), entry["model"].lstrip("/")
            kind = next(kind for kind, pattern in KINDS.items() if re.fullmatch(pattern, name))
            size = np.array([float(entry[side]) for side in ("width", "depth", "height")]) / 100
            if not kind or entry["category"] in SKIPPED_CATEGORIES or size.max() < 0.15:
                continue
            if archive.getinfo(member).file_size > LARGEST_MODEL_BYTES:
                continue
            if size.max() > LARGEST_ON_A_TABLE.get(kind, np.inf):
                kind = f"large {kind}"
            corners, colours = _read_model(archive, PurePosixPath(member))
            rotation = np.array(entry.get("modelRotation", "1 0 0 0 1 0 0 0 1").split(), float)
            corners = (corners @ rotation.reshape(3, 3).T)[..., [0, 2, 1]] * (-1, 1, 1)
            corners -= corners.min((0, 1))
            corners = (corners / corners.max((0, 1)) - (0.5, 0.5, 0)) * size
            corners, kept = simplify(corners)
            if len(kept):
                rows = np.concatenate([corners, colours[kept, None]], axis=1, dtype=np.float32)
                yield f"{kind}/{library.stem}/{number}", np.ascontiguousarray(rows)


def _read_model(archive: ZipFile, member: PurePosixPath) -> tuple[np.ndarray, np.ndarray]:
    """An OBJ model's triangles, each with its material's mean colour."""
    import trimesh

    files = {
        PurePosixPath(name).name: archive.read(name)
        for name in archive.namelist()
        if PurePosixPath(name).parent == member.parent
    }
    scene = trimesh.load_scene(io.BytesIO(files[member.name]), "obj", resolver=files, process=False)
    corners, colours = [], []
    for mesh in scene.geometry.values():
        if not isinstance(mesh, trimesh.Trimesh):
            continue
        material = getattr(mesh.visual, "material", None)
        colour = getattr(material, "diffuse", (180, 180, 180))[:3]
        if (image := getattr(material, "image", None)) is not None and image.width > 2:
            colour = image.convert("RGB").resize((1, 1)).getpixel((0, 0))
        corners.append(np.asarray(mesh.vertices)[np.asarray(mesh.faces)])
        colours.append(np.tile(np.divide(colour, 255), (len(mesh.faces), 1)))
    return np.concatenate(corners), np.concatenate(colours)


def simplify(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge the vertices in each cell. Returns the triangles left and their old row numbers."""
    points = corners.reshape(-1, 3)
    cell = max(FINEST_CELL, np.ptp(points, axis=0).max() / CELLS_ALONG_A_MODEL)
    # One number for each cell, with 20 bits for an axis.
    keys = np.floor((points - points.min(0)) / cell).astype(np.int64) @ (1, 1 << 20, 1 << 40)
    _, cluster, counts = np.unique(keys, return_inverse=True, return_counts=True)
    centres = np.stack([np.bincount(cluster, axis) / counts for axis in points.T], axis=1)
    faces = np.sort(cluster.reshape(-1, 3), axis=1)
    kept = np.flatnonzero((np.diff(faces, axis=1) > 0).all(1))
    kept = kept[np.unique(faces[kept], axis=0, return_index=True)[1]]
    return centres[faces[kept]], kept
