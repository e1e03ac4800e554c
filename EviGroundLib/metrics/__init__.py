"""Metrics of the agreement between predictions and references."""
