"""Sparse convolution: the voxel pyramid, the layers and their backends."""
