//! Cost models, their scores, and bundles.
