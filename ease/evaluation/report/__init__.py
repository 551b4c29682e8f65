"""One page that shows where a model succeeds and fails on a dataset."""
