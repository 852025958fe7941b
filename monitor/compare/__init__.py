"""The comparison of two sets of images: whether they differ, and in what."""
