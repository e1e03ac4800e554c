"""The parts of the extension that need the Slicer application."""
