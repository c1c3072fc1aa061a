"""Sends the same seeded requests to Apache Kafka and to Skidway, and compares the answers. See docs/testing.md."""
