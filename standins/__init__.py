"""Made-up benchmark downloads and checkpoints, for the tests and the timings."""
