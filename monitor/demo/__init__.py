"""A drift on drawn scenes, through the real pipeline."""
