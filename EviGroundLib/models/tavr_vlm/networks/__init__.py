"""The networks of TAVR-VLM. Module attribute names are the keys of stored weights."""
