"""More furniture, from the COLLADA models of the AWS RoboMaker worlds for Gazebo."""

from functools import cache
from pathlib import Path

import collada
import numpy as np
from scipy.spatial.transform import Rotation

from ease.core.errors import EaseError
from ease.simulate.indoor.catalogue import Catalogue, FurnitureModel, load_catalogue, simplify

_GREY = 0.6  # their colours are in textures, and most models are repainted anyway

# Each model's kind, and the quarter turns to the left after which it faces +y.
_MODELS = {
    "AirconditionerB_01": ("large appliance", 0),
    "BalconyTable_01": ("table", 0),
    "Ball_01": ("large object", 0),
    "Bed_01": ("bed", 2),
    "ChairA_01": ("chair", 3),
    "ChairB_01": ("stool", 0),
    "ChairD_01": ("chair", 1),
    "CoffeeTable_01": ("table", 0),
    "FitnessEquipment_01": ("other", 0),
    "KitchenTable_01": ("table", 1),
    "NightStand_01": ("night stand", 2),
    "ReadingDesk_01": ("desk", 1),
    "Refrigerator_01": ("refrigerator", 2),
    "ShoeRack_01": ("other", 0),
    "SofaB_01": ("armchair", 1),
    "SofaC_01": ("sofa", 2),
    "TVCabinet_01": ("cabinet", 1),
    "Tableware_01": ("object", 0),
    "Trash_01": ("bin", 0),
    "Vase_01": ("object", 0),
    "Wardrobe_01": ("cabinet", 2),
}


def model_files(folder: Path) -> tuple[Path, ...]:
    """One file for each known model anywhere under `folder`. The worlds share some."""
    found = {_name(path): path for path in sorted(folder.absolute().rglob("aws_*_visual.DAE"))}
    if not (files := tuple(found[name] for name in _MODELS if name in found)):
        raise EaseError(f"{folder} holds no furniture of the AWS RoboMaker worlds.")
    return files


@cache
def catalogue_with(files: tuple[Path, ...]) -> Catalogue:
    """The usual catalogue, and these models."""
    catalogue = dict(load_catalogue())
    for path in files:
        kind, quarters = _MODELS[_name(path)]
        catalogue[kind] = [*catalogue.get(kind, ()), read_model(path, quarters)]
    return catalogue


def read_model(path: Path, quarters: int) -> FurnitureModel:
    try:
        file = collada.Collada(str(path))
        if file.scene is None:
            raise collada.DaeIncompleteError("no scene")
    except collada.DaeError as error:
        raise EaseError(f"{path} is not a whole COLLADA file; download it again.") from error
    shapes = [shape for each in file.scene.objects("geometry") for shape in each.primitives()]
    meshes = [shape.triangleset() if hasattr(shape, "triangleset") else shape for shape in shapes]
    corners = np.concatenate([mesh.vertex[mesh.vertex_index] for mesh in meshes])
    turn = Rotation.from_euler("z", 90 * quarters, degrees=True).as_matrix()
    corners = corners @ turn.T * (file.assetInfo.unitmeter or 1)
    corners -= corners.min((0, 1))
    corners = simplify(corners - corners.max((0, 1)) * (0.5, 0.5, 0))[0].astype(np.float32)
    return FurnitureModel(corners, np.full((len(corners), 3), _GREY, np.float32))


def _name(path: Path) -> str:
    return path.stem.removeprefix("aws_").removesuffix("_visual")
