"""The actions of the viewer, one controller for each concern. No controller imports Qt."""
