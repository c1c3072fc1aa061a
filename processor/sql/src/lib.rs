//! Flink SQL to a job graph.
