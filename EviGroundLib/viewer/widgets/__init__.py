"""The Qt widgets of the panel, written in the subset of Qt that both hosts share."""
