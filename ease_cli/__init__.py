"""The `ease` command: each module parses options, calls the library once and renders."""
