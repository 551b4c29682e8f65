"""The formats that we read but never write: E57, PCD, text, NPY, OBJ and GLB."""
