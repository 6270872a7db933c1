"""From a scene to a measurement and back: files, tiles, devices and the choice of model."""
