"""Synthetic bodies, lesions and PET/CT cohorts."""
