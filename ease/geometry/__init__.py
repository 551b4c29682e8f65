"""Geometry on bare arrays: voxels, normals, superpoints, edges and frames."""
