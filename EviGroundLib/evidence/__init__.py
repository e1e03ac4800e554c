"""The plug-in interface: what a model that supplies evidence implements, and how it describes itself."""
