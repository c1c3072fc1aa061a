"""Skidway and Apache Kafka measured in one run, with the same client and input. `scripts/bench` runs it."""
