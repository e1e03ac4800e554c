"""The tests that run inside the 3D Slicer application."""
