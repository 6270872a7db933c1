"""A single-pixel camera, whose Hadamard or cosine patterns cover the whole image."""
