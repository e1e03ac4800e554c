"""Evaluation of models on held-out patients, in the tables of the three papers."""
