"""The networks and the parts they share."""
