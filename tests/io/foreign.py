"""Writing the formats that ease only reads, with their own libraries."""

import numpy as np
import pye57
import pypcd4
import trimesh

E57_FIELDS = ("cartesianX", "cartesianY", "cartesianZ", "colorRed", "colorGreen", "colorBlue")


def write_e57(path, *scans):
    """Each scan is its columns, and the options that give its pose."""
    with pye57.E57(str(path), "w") as file:
        for columns, pose in scans:
            file.write_scan_raw(columns, **pose)


def save(path, xyz, rgb):
    """float32 positions and uint8 colours, in the format that the extension names."""
    table = np.column_stack([xyz, rgb]).astype(np.float64)
    match path.suffix:
        case ".e57":
            write_e57(path, (dict(zip(E57_FIELDS, [*table.T[:3], *rgb.T], strict=True)), {}))
        case ".pcd":
            packed = pypcd4.PointCloud.encode_rgb(rgb)
            pypcd4.PointCloud.from_xyzrgb_points(np.column_stack([xyz, packed])).save(path)
        case ".npy":
            np.save(path, table)
        case ".glb":
            trimesh.PointCloud(xyz, rgb).export(path)
        case ".obj":
            np.savetxt(path, table / [1, 1, 1, 255, 255, 255], "v" + " %.17g" * 6)
        case ".csv":
            np.savetxt(path, table, "%.17g", ",", header="X,Y,Z,R,G,B", comments="//")
        case ".pts":
            rows = np.insert(table, 3, 7, axis=1)
            np.savetxt(path, rows, "%.17g", header=str(len(rows)), comments="")
        case _:
            np.savetxt(path, table, "%.17g")
    return path
