"""Compares a scan with a prior study of the same patient."""
