"""The analysis of a PET, and its report."""
