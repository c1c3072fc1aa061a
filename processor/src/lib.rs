//! The dataflow runtime.
