"""The panel and the MRML scene that the Slicer module and `eviground view` share.

`state` holds the data, `controllers` change it, `mrml` displays it in the slice views, and `widgets` display it in
the panel. `session` connects them, and `standalone` is the host for `eviground view`.
"""
