"""Tables, columns and database rows in a result, as lists and dictionaries."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from sidecall._tools.libraries import has_own_text, is_instance
from sidecall._wire import codec

#: In these units numpy's `tolist` gives a bare count, as Python's own times are not so fine.
_FINER_THAN_MICROSECONDS = ("ns", "ps", "fs", "as")


def convert(value: Any) -> Any:
    """The data of a table library's object, or `value` itself if it is no such object."""
    if is_instance(value, "numpy", "ndarray", "generic"):
        return _numpy(value)
    if is_instance(value, "sqlite3", "Row"):
        return _record(value.keys(), value)
    for library in (_pandas, _sqlalchemy, _polars, _arrow):
        if (converted := library(value)) is not value:
            return converted
    return value


def is_missing(value: Any) -> bool:
    """Whether it is pandas' `NA` or `NaT`."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def _table(columns: Sequence[Any], rows: Iterable[Any]) -> dict[str, Any]:
    """Unlike a list of records, this form holds repeated names, and columns with no rows."""
    return {"columns": columns, "rows": list(rows)}


def _record(names: Iterable[str], values: Iterable[Any]) -> dict[str, Any]:
    """A join can repeat a column's name. The repeats become `id_2`, `id_3` and so on."""
    record: dict[str, Any] = {}
    for name, value in zip(names, values, strict=True):
        key, count = name, 1
        while key in record:
            count += 1
            key = f"{name}_{count}"
        record[key] = value
    return record


def _numpy(array: Any) -> Any:
    dtype = array.dtype
    if dtype.kind in "mM":
        unit = sys.modules["numpy"].datetime_data(dtype)[0]
        if unit in _FINER_THAN_MICROSECONDS:
            array = array.astype(f"{dtype.kind}8[us]")
        elif dtype.kind == "m" and unit in ("Y", "M"):  # no fixed number of days
            array = array.astype(str)
    elif dtype.char == "g":  # a long double, which `tolist` leaves as it is
        array = array.astype(float)
    return array.tolist()


def _pandas(value: Any) -> Any:
    if is_missing(value):
        return None
    if is_instance(value, "pandas", "DataFrame"):
        return _data_frame(value)
    if is_instance(value, "pandas", "Series"):
        return _series(value)
    if is_instance(value, "pandas", "Index"):
        return _cells(value)
    if is_instance(value, "pandas.api.extensions", "ExtensionArray"):
        return _cells(value)
    return value


def _data_frame(frame: Any) -> dict[str, Any]:
    names = _cells(frame.columns)
    columns = [_cells(column) for _, column in frame.items()]
    index = frame.index
    if _has_labels(index):
        names[:0] = ["index" if name is None else name for name in index.names]
        columns[:0] = [_cells(index.get_level_values(level)) for level in range(index.nlevels)]
    return _table(names, zip(*columns, strict=True))


def _series(series: Any) -> Any:
    if not _has_labels(series.index):
        return _cells(series)
    if series.index.nlevels == 1:
        # Labels are compared as JSON keys, where 1 and "1" are the same. A list cannot be one.
        with contextlib.suppress(TypeError, codec.NotJsonError):
            keys = codec.decode(codec.encode(dict.fromkeys(_cells(series.index)), _label))
            if len(keys) == len(series):
                return dict(zip(keys, _cells(series), strict=True))
    return _data_frame(series.to_frame("value" if series.name is None else series.name))


def _label(value: Any) -> Any:
    converted = convert(value)
    return str(value) if converted is value else converted


def _has_labels(index: Any) -> bool:
    """False for an index with no name that only counts the rows from 0."""
    if any(name is not None for name in index.names):
        return True
    if len(index) == 0:
        return False
    return index.dtype.kind not in "iu" or index.tolist() != list(range(len(index)))


def _cells(column: Any) -> list[Any]:
    """A pandas column's values, with None for each kind of missing one."""
    if is_instance(column, "pandas", "MultiIndex"):
        levels = (_cells(column.get_level_values(level)) for level in range(column.nlevels))
        return list(zip(*levels, strict=True))
    cells: list[Any] = column.tolist()
    for position in sys.modules["numpy"].flatnonzero(column.isna()).tolist():
        cells[position] = None
    return cells


def _polars(value: Any) -> Any:
    if is_instance(value, "polars", "LazyFrame"):
        value = value.collect()
    if is_instance(value, "polars", "DataFrame"):
        return _table(value.columns, value.rows())
    return value.to_list() if is_instance(value, "polars", "Series") else value


def _arrow(value: Any) -> Any:
    if is_instance(value, "pyarrow", "Table", "RecordBatch"):
        columns = [column.to_pylist() for column in value.columns]
        return _table(value.schema.names, zip(*columns, strict=True))
    if is_instance(value, "pyarrow", "Array", "ChunkedArray"):
        return value.to_pylist()
    return value.as_py() if is_instance(value, "pyarrow", "Scalar") else value


def _sqlalchemy(value: Any) -> Any:
    if is_instance(value, "sqlalchemy.engine", "Row"):
        return _record(value._fields, value)
    if is_instance(value, "sqlalchemy.engine", "RowMapping"):
        return _record(value.keys(), value.values())
    if is_instance(value, "sqlalchemy.orm", "Query"):
        return value.all()
    # A class's own text may leave out a column on purpose, such as a password's hash.
    if hasattr(type(value), "_sa_class_manager") and not has_own_text(value):
        return _mapped_columns(value)
    return value


def _mapped_columns(instance: Any) -> dict[str, Any]:
    """An ORM object's columns, without its relationships, which could load the whole database."""
    sqlalchemy = sys.modules["sqlalchemy"]
    state = sqlalchemy.inspect(instance)
    mapper = state.mapper
    if state.expired_attributes:  # as a commit leaves them
        # With its session closed, the object still knows its primary key.
        with contextlib.suppress(sqlalchemy.exc.SQLAlchemyError):
            for name in state.expired_attributes & set(mapper.column_attrs.keys()):
                if not mapper.column_attrs[name].deferred:
                    getattr(instance, name)
    key_names = [mapper.get_property_by_column(column).key for column in mapper.primary_key]
    known = dict(zip(key_names, state.identity or (), strict=False)) | state.dict
    return {each.key: known[each.key] for each in mapper.column_attrs if each.key in known}
