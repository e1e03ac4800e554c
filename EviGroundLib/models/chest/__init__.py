"""The bundled lesion detectors."""
