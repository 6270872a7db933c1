"""MiJUN, and the network that grew from it."""
