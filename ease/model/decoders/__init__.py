"""The three mask decoders and their helpers."""
