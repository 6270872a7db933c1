"""A stand-in for every instrument that measures images, on which one network learns to serve them all."""
