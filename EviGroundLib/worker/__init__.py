"""The process in which the models run, and its client."""
