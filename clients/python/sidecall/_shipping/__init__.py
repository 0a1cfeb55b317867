"""Carrying tools from the host to a worker, so that they behave there as they do in the host.

`packing` is the host's side, and `unpacking` the worker's. Importable code is pickled by name, so
`snapshot` and `restoring` also carry the values that the host has changed in its own modules.
"""
