"""Training of TAVR-VLM and its baselines."""
