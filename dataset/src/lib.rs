//! Measured records in Parquet.
