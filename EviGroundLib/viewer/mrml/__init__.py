"""The display of a study in an MRML scene, in the Slicer application or on the slicer-core wheel."""
