"""The bundled anatomy model: organs, bones, and lobes that follow the fissures."""
