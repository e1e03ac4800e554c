"""The networks of EviGround-CT. Module attribute names are the keys of stored weights."""
