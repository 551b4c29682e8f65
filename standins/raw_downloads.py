"""Small downloads in the benchmarks' raw layouts. A class always has the same shape and colour."""

import json
from typing import NamedTuple

import numpy as np
from plyfile import PlyData, PlyElement

SHAPES = {  # size in metres, colour
    "chair": ((0.3, 0.3, 0.5), (200, 40, 40)),
    "table": ((0.6, 0.4, 0.3), (40, 160, 60)),
    "cabinet": ((0.25, 0.5, 0.7), (50, 70, 210)),
    "building": ((12, 9, 7), (190, 80, 60)),
    "vehicle": ((4.5, 2, 1.5), (40, 60, 200)),
    "tree": ((4, 4, 9), (30, 140, 40)),
}
S3DIS_NAMES = {"cabinet": "bookcase"}
STPLS3D_IDS = {"ground": 0, "building": 1, "tree": 4, "vehicle": 5}
SCANNET_TABLE = [  # id, raw_category, nyu40id
    (1, "wall", 1),
    (2, "chair", 5),
    (3, "floor", 2),
    (4, "table", 7),
    (7, "cabinet", 3),
    (41, "ceiling", 22),
    (1163, "object", 40),
]


class RoomPart(NamedTuple):
    name: str
    colour: tuple
    patches: list  # grids of positions, [rows, columns, 3]

    @property
    def xyz(self):
        return np.concatenate([patch.reshape(-1, 3) for patch in self.patches])

    def rows(self):
        return np.column_stack([self.xyz, np.tile(self.colour, (len(self.xyz), 1))])


def patch(corner, along, across, step):
    u, v = (
        np.linspace(0, 1, max(2, round(np.linalg.norm(side) / step)))[:, None] * side
        for side in (along, across)
    )
    return corner + u[:, None] + v[None]


def box(name, corner, step):
    size, colour = SHAPES[name]
    x, y, z = np.diag(size)
    sides = [(z, x, y), (0, x, z), (y, z, x), (0, z, y), (x, y, z)]
    return RoomPart(name, colour, [patch(corner + at, u, v, step) for at, u, v in sides])


def layout(seed, ground, names, side, step):
    """A square of ground with a box standing in each quarter."""
    rng = np.random.default_rng(seed)
    x, y, _ = np.eye(3) * side
    parts = [RoomPart(ground, (150, 140, 120), [patch(np.zeros(3), x, y, step)])]
    quarters = [0 * x, x / 2, y / 2, (x + y) / 2]
    for name, quarter in zip(rng.permutation([*names, names[0]]), quarters, strict=True):
        slack = (side / 2 - np.array(SHAPES[name][0])) * [1, 1, 0]
        parts.append(
            box(str(name), quarter + slack * rng.uniform(0.2, 0.8, 3) + [0, 0, step], step)
        )
    return parts


def room(seed, step=0.04):
    """A floor, a wall, two chairs, a table and a cabinet: about 5,000 points."""
    wall = patch(np.array([0, -step, step]), np.array([0, 0, 0.8]), np.array([1.6, 0, 0]), step)
    parts = layout(seed, "floor", ["chair", "table", "cabinet"], 1.6, step)
    return [*parts, RoomPart("wall", (220, 220, 210), [wall])]


def write_s3dis(folder, areas=(1, 2, 3, 4, 5, 6), rooms=1, aligned=False):
    release = folder / ("Stanford3dDataset_v1.2" + "_Aligned_Version" * aligned)
    style = "%.3f %.3f %.3f %d %d %d" if aligned else "%.6f"
    for area in areas:
        for number in range(1, rooms + 1):
            path = release / f"Area_{area}" / f"office_{number}"
            (path / "Annotations").mkdir(parents=True)
            for index, part in enumerate(room(10 * area + number), 1):
                name = S3DIS_NAMES.get(part.name, part.name)
                np.savetxt(path / "Annotations" / f"{name}_{index}.txt", part.rows(), style)
            whole = b"".join(p.read_bytes() for p in sorted((path / "Annotations").iterdir()))
            (path / f"office_{number}.txt").write_bytes(whole)
        (path.parent / f"Area_{area}_alignmentAngle.txt").write_text("##\n##\noffice_1 0\n")
        (path.parent / ".DS_Store").write_bytes(b"\0")
    return release


def write_stpls3d(folder, scenes=(1, 2, 5, 26), blocks=1):
    """Each scene is a row of 50 m blocks of about 13,000 points."""
    release = folder / "Synthetic_v3_InstanceSegmentation"
    release.mkdir(parents=True)
    for scene in scenes:
        tables = []
        for block in range(blocks):
            for part in layout(
                10 * scene + block, "ground", ["vehicle", "building", "tree"], 50, 0.5
            ):
                rows = part.rows()
                rows[:, :3] += [50 * block - 250, -250, 10]
                labels = STPLS3D_IDS[part.name], -100 if part.name == "ground" else 7 * len(tables)
                tables.append(np.column_stack([rows, np.tile(labels, (len(rows), 1))]))
        columns = 6 if scene > 25 else 8
        style = ["%.3f"] * 3 + ["%d"] * (columns - 3)
        table = np.concatenate(tables)[:, :columns]
        np.savetxt(release / f"{scene}_points_GTv3.txt", table, style, delimiter=",")
    return release


def write_scannet(folder, scans=("scene0000_00", "scene0001_00", "scene0011_00", "scene0707_00")):
    """By default two training scans, one for validation and one test scan."""
    for scan in scans:
        space = int(scan[5:9])
        path = folder / ("scans_test" if space >= 707 else "scans") / scan
        path.mkdir(parents=True)
        parts = room(space)
        segments, groups = write_mesh(path / f"{scan}_vh_clean_2.ply", parts)
        if space < 707:
            (path / f"{scan}_vh_clean_2.0.010000.segs.json").write_text(
                json.dumps({"params": {"kThresh": "0.01"}, "sceneId": scan, "segIndices": segments})
            )
            (path / f"{scan}.aggregation.json").write_text(
                json.dumps({"sceneId": scan, "segGroups": groups})
            )
    rows = [("id", "raw_category", "nyu40id"), *SCANNET_TABLE]
    table = "".join("\t".join(map(str, row)) + "\n" for row in rows)
    (folder / "scannetv2-labels.combined.tsv").write_text(table)
    return folder


def write_mesh(path, parts):
    """Returns each vertex's segment, which is a piece of a flat patch, and each part's group."""
    faces, segments, groups = [], [], []
    for number, part in enumerate(parts):
        first = len(segments)
        for grid in part.patches:
            row, column = np.indices(grid.shape[:2])
            index = len(segments) + row * grid.shape[1] + column
            a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
            faces.append(np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3))
            segments += index[row // 8 * 8, column // 8 * 8].ravel().tolist()
        members = sorted(set(segments[first:]))
        groups.append({"id": number, "objectId": number, "segments": members, "label": part.name})
    rows = np.concatenate([part.rows() for part in parts])
    vertex = np.rec.fromarrays(
        [*rows.T, np.full(len(rows), 255)],
        [(axis, "f4") for axis in "xyz"] + [(c, "u1") for c in ("red", "green", "blue", "alpha")],
    )
    face = np.zeros(sum(map(len, faces)), [("vertex_indices", "i4", 3)])
    face["vertex_indices"] = np.concatenate(faces)
    PlyData([PlyElement.describe(vertex, "vertex"), PlyElement.describe(face, "face")]).write(path)
    return segments, groups
