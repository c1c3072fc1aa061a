//! An HTTP agent with the same TLS as the connections to brokers. ureq's own cannot take a rustls configuration.

use std::io::{self, Read, Write};
use std::sync::Arc;

use anyhow::Result;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use skidway_protocol::security::tls::server_name;
use ureq::Agent;
use ureq::config::Config;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, TcpConnector, Transport, TransportAdapter,
};

/// It serves only `https` addresses.
pub fn agent(config: Config, tls: Arc<ClientConfig>) -> Agent {
    Agent::with_parts(config, TcpConnector::default().chain(Wrapper(tls)), DefaultResolver::default())
}

#[derive(Debug)]
struct Wrapper(Arc<ClientConfig>);

impl<In: Transport> Connector<In> for Wrapper {
    type Out = Wrapped;

    fn connect(&self, details: &ConnectionDetails, tcp: Option<In>) -> Result<Option<Wrapped>, ureq::Error> {
        let (Some(tcp), Some(host)) = (tcp, details.uri.host()) else { return Ok(None) };
        let connection = ClientConnection::new(self.0.clone(), server_name(&format!("{host}:"))?);
        let socket = TransportAdapter::new(Box::new(tcp) as Box<dyn Transport>, details.current_time.clone());
        let mut stream = StreamOwned::new(connection.map_err(io::Error::other)?, socket);
        stream.sock.set_timeout(details.timeout);
        stream.conn.complete_io(&mut stream.sock)?;
        let buffers = LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Some(Wrapped { stream, buffers }))
    }
}

struct Wrapped {
    stream: StreamOwned<ClientConnection, TransportAdapter>,
    buffers: LazyBuffers,
}

impl std::fmt::Debug for Wrapped {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("TLS")
    }
}

impl Transport for Wrapped {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        self.stream.write_all(&self.buffers.output()[..amount])?;
        Ok(self.stream.flush()?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        let count = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(count);
        Ok(count > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}
