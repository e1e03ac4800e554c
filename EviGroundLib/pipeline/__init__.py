"""The steps from a request to a study: analysis by the models, then verification without them."""
