"""Carrying tools from the host to a worker, so that they behave there as they did at home.

`packing` is the host's side, and `unpacking` the worker's. Importable code goes by name, so
`snapshot` and `restoring` also carry the values that the host has changed in its own modules.
"""
