"""Training of the EviGround-CT networks."""
