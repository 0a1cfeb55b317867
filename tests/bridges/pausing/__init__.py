"""Runs that pause, to be compared with the same runs approved at once."""
