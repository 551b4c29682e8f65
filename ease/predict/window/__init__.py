"""One window through the network, and its masks into objects."""
