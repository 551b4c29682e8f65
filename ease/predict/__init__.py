"""Running a model on clouds and files of any size."""
