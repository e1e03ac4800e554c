"""Network layers and inference code that several models share."""
