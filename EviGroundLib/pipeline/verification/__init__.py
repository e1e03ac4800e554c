"""Verifies the claims of a report against the analysis of a scan."""
