"""The records that every other package shares. They use only the standard library."""
