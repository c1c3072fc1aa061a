//! The real world: threads, clocks and TCP.
//!
//! Network threads read requests and run Raft and heartbeats. I/O threads handle requests and write the replies, so
//! they alone wait for the page cache or `sendfile`. Every fsync runs on a third, elastic pool. A secured
//! listener's connections live wholly on the I/O threads, so that cryptography never delays a heartbeat.

mod budget;
mod clients;
mod frames;
mod login;
mod open_files;
mod peer_login;
mod peers;
mod seats;
mod send;
mod server;
mod socket;
mod threads;
mod tls;

pub use open_files::raise_open_file_limit;
pub use seats::{Seat, Seats};
pub use server::{Server, ServerOptions};
pub use tls::{Tls, is_refusal};
