"""Verifies the reports of a whole cohort, and ranks them."""
