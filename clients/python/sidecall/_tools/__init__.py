"""Describing tools and running one call of them. The host and the worker both use it."""
