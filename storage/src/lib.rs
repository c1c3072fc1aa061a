//! Partition logs in Kafka's file formats.
