"""Training of the anatomy networks. Samples are generated on the training device."""
