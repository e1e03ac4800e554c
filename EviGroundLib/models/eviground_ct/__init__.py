"""EviGround-CT (Li, Ni and Li, arXiv:2610.33038): a report generator, a sentence verifier, and their baselines."""
