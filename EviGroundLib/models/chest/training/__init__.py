"""Training data, synthetic lesions and trainers of the chest networks."""
