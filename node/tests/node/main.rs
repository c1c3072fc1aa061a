//! Embedded nodes on loopback, driven over HTTP and Kafka's protocol.

mod api;
mod embedded;
mod jobs;
