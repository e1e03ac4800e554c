"""Training of the locator and the captioner."""
