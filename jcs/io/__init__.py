"""Reading and writing images, cubes, measurements and models."""
