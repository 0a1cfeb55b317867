"""A tool as a data team has it: its module imports pandas and scikit-learn, and holds 120 MB."""

import time

import numpy
import pandas
from sklearn.linear_model import LinearRegression

TABLE = pandas.DataFrame(numpy.arange(15_000_000, dtype=float).reshape(-1, 10))
MODEL = LinearRegression().fit(TABLE.iloc[:100, :9], TABLE.iloc[:100, 9])


def look_up(row: int, seconds: float) -> float:
    """The first value of a row, after a wait."""
    time.sleep(seconds)
    return float(TABLE.to_numpy()[row, 0])
