//! Loop nests as C, and networks as C libraries.
