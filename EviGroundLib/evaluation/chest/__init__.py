"""Evaluation of report generators and sentence grounders in the tables of EviGround-CT."""
