"""SSM-Net, and the networks that grew from it."""
