"""A table of records that another tool has made or changed, on its way into a dataset."""

import warnings

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ._native import Error

REQUIRED = {
    "task": pa.string(),
    "machine": pa.string(),
    "compiler": pa.string(),
    "codegen": pa.uint32(),
    "origin": pa.string(),
    "variant": pa.string(),
    "steps": pa.string(),
    "timings_ns": pa.list_(pa.int64()),
}
OPTIONAL = {
    "seconds": pa.float64(),
    "reference_ns": pa.int64(),
    "versus_default": pa.float64(),
    "versus_best": pa.float64(),
    "uncertainty": pa.float32(),
    "measured_at": pa.int64(),
    "failure": pa.string(),
    "failure_detail": pa.string(),
}


def _typed(records: pa.Table, name: str, kind: pa.DataType) -> pa.ChunkedArray:
    if name not in records.column_names:
        if name in REQUIRED:
            raise Error(f"bad records: there is no column {name!r}")
        return pa.nulls(records.num_rows, kind)
    try:
        return pc.cast(records[name], kind)
    except pa.ArrowException as error:
        raise Error(f"bad records: column {name!r} is not {kind}: {error}") from error


def as_parquet(records: object) -> bytes:
    """The records under the columns and types of the records table. Other columns are left out."""
    table = pa.table(records)
    if "timings_ns" not in table.column_names and "seconds" in table.column_names:
        seconds = _typed(table, "seconds", pa.float64()).to_pylist()
        if not all(time is None or 0 < time < 1e9 for time in seconds):
            raise Error("bad records: `seconds` must be a positive time, or null beside a `failure`")
        timings = [[] if time is None else [round(time * 1e9)] for time in seconds]
        if "versus_default" in table.column_names:
            warnings.warn("labels follow `versus_default`; leave it out for `seconds` to count", stacklevel=3)
        table = table.append_column("timings_ns", pa.array(timings, REQUIRED["timings_ns"]))
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({name: _typed(table, name, kind) for name, kind in (REQUIRED | OPTIONAL).items()}), sink)
    return bytes(sink.getvalue().to_pybytes())
