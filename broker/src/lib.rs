//! The Kafka-compatible, replicated broker.
