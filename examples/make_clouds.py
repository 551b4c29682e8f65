"""Simulate room.ply and tile.laz again, from seeds that no model was trained on.

Usage: python examples/make_clouds.py FOLDER
"""

import sys
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
from pyproj import CRS

from ease.io import write_cloud
from ease.simulate import aerial, indoor

ROOM_SEED, TILE_SEED = 999_999_004, 999_999_024

folder = Path(sys.argv[1])
# Generated furniture only, so that the file carries no one else's models.
write_cloud(folder / "room.ply", indoor.simulate(ROOM_SEED, catalogue={}).cloud)

on_map = np.array([500_000.0, 5_200_000.0, 400.0])
write_cloud(folder / "tile.laz", replace(aerial.simulate(TILE_SEED).cloud, origin=on_map))
tile = laspy.read(folder / "tile.laz")
tile.change_scaling(scales=[0.001] * 3)
tile.header.add_crs(CRS.from_epsg(32632))
tile.write(folder / "tile.laz")
