"""The networks of the two stages. Module attribute names are the keys of stored weights."""
