//! Loop nests as named feature vectors.
