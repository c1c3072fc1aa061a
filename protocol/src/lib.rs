//! Kafka's wire format: framing, record batches, codecs and a thin client.
