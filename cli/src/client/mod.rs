//! A cluster as commands see it: connections to its brokers, and retries while leaders and coordinators move.
//!
//! `call*` methods make one attempt. Wrap them, with the check of their error codes, in [`Client::retry`].

mod access;
mod configs;
mod offsets;
mod refusal;
mod topology;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::net::{IpAddr, ToSocketAddrs, UdpSocket};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use kafka_protocol::protocol::Request;
use skidway_config::Address;
use skidway_protocol::client::{ClientError, Connection};
use skidway_protocol::messages::{FindCoordinatorRequest, SaslHandshakeRequest, TopicName};
use skidway_protocol::{ErrorCode, StrBytes, discovery};

pub use access::Access;
pub use configs::{Change, ConfigEntry, Resource};
pub use offsets::{EARLIEST, LATEST};
pub use refusal::{Refusal, check, check_with, code_of, sole};
pub use topology::{Partition, Topic};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a broker is given to carry out one request, and then how much longer its answer may take.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_GRACE: Duration = Duration::from_secs(3);
const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);
/// How long to wait for something that a command can do without.
const BRIEF: Duration = Duration::from_secs(5);
/// How long a person at a terminal is left waiting before being told why.
const SILENCE: Duration = Duration::from_secs(3);

pub fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub fn topic_name(name: &str) -> TopicName {
    TopicName(text(name))
}

/// The discriminant is FindCoordinator's key type.
#[derive(Clone, Copy)]
pub enum Coordinator {
    Group = 0,
    Transaction = 1,
}

pub struct Client {
    /// Addresses for requests that any broker can answer. The one that answered last comes first.
    seeds: Vec<Address>,
    pub access: Access,
    timeout: Duration,
    connections: BTreeMap<Address, Connection>,
    /// The live brokers and the topics, as of the last Metadata response. A retry forgets both.
    brokers: BTreeMap<i32, Address>,
    topics: BTreeMap<String, Topic>,
}

impl Client {
    pub fn connect(bootstrap: &[Address], access: Access, timeout: Duration) -> Result<Self> {
        let (connections, brokers, topics) = Default::default();
        let mut client = Self { seeds: bootstrap.to_vec(), access, timeout, connections, brokers, topics };
        client.any_address().map_err(|error| {
            let advice = match error.downcast_ref() {
                Some(ClientError::Tls(_) | ClientError::Login(_)) => "Check the --command-config file.",
                Some(ClientError::WantsTls) => "Give --command-config a file with security.protocol=SSL or SASL_SSL.",
                Some(ClientError::Closed) if client.access.security.tls.is_some() => "Does the listener use TLS?",
                _ => "Is a node running? -b HOST:PORT names another.",
            };
            anyhow!("{error:#}\n{advice}")
        })?;
        if client.access.security.sasl.is_none() {
            client.check_needs_no_login()?;
        }
        Ok(client)
    }

    /// A SASL listener answers ApiVersions, and then hangs up on anything but a login, which retries would hide.
    fn check_needs_no_login(&mut self) -> Result<()> {
        let address = self.any_address()?;
        let probe = SaslHandshakeRequest::default().with_mechanism(text("PLAIN"));
        let asks = [0, ErrorCode::UnsupportedSaslMechanism.code()];
        match self.exchange(&address, &probe, 1) {
            Ok(offer) if asks.contains(&offer.error_code) => Err(anyhow!(
                "the broker at {address} needs a SASL login with {}\nGive --command-config a file with \
                 security.protocol, sasl.mechanism and sasl.jaas.config.",
                crate::output::printable(&crate::output::commas(&offer.mechanisms))
            )),
            _ => Ok(()),
        }
    }

    /// The HTTP API of a broker that answers, and whether it uses TLS.
    pub fn http_address(&mut self) -> Result<(Address, bool)> {
        let address = self.any_address()?;
        let versions = self.connection(&address)?.api_versions();
        let (http, is_https) =
            (discovery::http_address(versions).and_then(|http| http.parse().ok()), discovery::uses_https(versions));
        let http =
            http.with_context(|| format!("the broker at {address} has no HTTP API, so it is not a Skidway node"))?;
        // Another machine's loopback is not ours, where some other cluster's node could be listening.
        let is_elsewhere = is_loopback(&http) && !is_this_machine(&address);
        Ok((if is_elsewhere { Address::new(address.host, http.port) } else { http }, is_https))
    }

    /// The value for a request's own `timeout_ms` field.
    pub fn request_timeout_ms(&self) -> i32 {
        self.timeout.clamp(Duration::from_secs(1), REQUEST_TIMEOUT).as_millis() as i32
    }

    /// Repeats `attempt` while it fails in a way that may pass, until the timeout.
    pub fn retry<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let (start, mut backoff, mut has_spoken) = (Instant::now(), FIRST_BACKOFF, false);
        loop {
            match attempt(self) {
                Err(error) if refusal::is_retriable(&error) => {
                    self.brokers.clear();
                    self.topics.clear();
                    if start.elapsed() >= self.timeout {
                        return Err(error.context(format!("gave up after {:?}", self.timeout)));
                    }
                    if start.elapsed() >= SILENCE && !has_spoken && self.timeout > BRIEF && io::stderr().is_terminal() {
                        crate::output::note(format_args!("Still trying, for up to {:?}: {error:#}", self.timeout));
                        has_spoken = true;
                    }
                    thread::sleep(backoff);
                    backoff = LONGEST_BACKOFF.min(backoff * 2);
                }
                outcome => return outcome,
            }
        }
    }

    /// Runs `work` with a short timeout, for results that are only nice to have.
    pub fn briefly<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let timeout = self.timeout;
        self.timeout = timeout.min(BRIEF);
        let outcome = work(self);
        self.timeout = timeout;
        outcome
    }

    /// Waits briefly until every broker that answers has seen a change, so that the next command sees it too,
    /// whichever broker it asks. The change is already committed, so a broker that lags is no failure.
    pub fn settle(&mut self, mut has_seen: impl FnMut(&mut Self, i32) -> Result<bool>) {
        let start = Instant::now();
        for broker in self.broker_ids().unwrap_or_default() {
            while start.elapsed() < BRIEF && matches!(has_seen(self, broker), Ok(false)) {
                thread::sleep(FIRST_BACKOFF);
            }
        }
    }

    /// Asks any broker.
    pub fn call<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        self.call_at_most(request, i16::MAX)
    }

    /// Asks any broker, with a request whose shape changes after `max_version`.
    pub fn call_at_most<R: Request>(&mut self, request: &R, max_version: i16) -> Result<R::Response> {
        let address = self.any_address()?;
        self.exchange(&address, request, max_version)
    }

    pub fn call_broker<R: Request>(&mut self, broker: i32, request: &R) -> Result<R::Response> {
        self.call_broker_at_most(broker, request, i16::MAX)
    }

    pub fn call_broker_at_most<R: Request>(
        &mut self,
        broker: i32,
        request: &R,
        max_version: i16,
    ) -> Result<R::Response> {
        let address = self.broker_address(broker)?;
        self.connection(&address).with_context(|| {
            format!(
                "cannot reach broker {broker} at {address}, the address it advertises; if the broker is running, set \
                 its advertised.listeners to an address that works from here"
            )
        })?;
        self.exchange(&address, request, max_version)
    }

    /// Whether the cluster speaks `R` at `version` or later.
    pub fn supports<R: Request>(&mut self, version: i16) -> Result<bool> {
        let address = self.any_address()?;
        Ok(self.connection(&address)?.version::<R>(i16::MAX).is_ok_and(|newest| newest >= version))
    }

    /// Sends requests that any broker can answer to this one, for as long as it answers.
    pub fn prefer(&mut self, broker: i32) -> Result<()> {
        let address = self.broker_address(broker)?;
        self.seeds.retain(|seed| *seed != address);
        self.seeds.insert(0, address);
        Ok(())
    }

    pub fn coordinator(&mut self, kind: Coordinator, key: &str) -> Result<i32> {
        let request = FindCoordinatorRequest::default().with_key(text(key)).with_key_type(kind as i8);
        let response = self.call_at_most(&request, 3)?;
        check_with(response.error_code, &response.error_message)?;
        Ok(response.node_id.0)
    }

    fn any_address(&mut self) -> Result<Address> {
        let mut failure = None;
        for _ in 0..self.seeds.len() {
            let address = self.seeds[0].clone();
            match self.connection(&address) {
                Ok(_) => return Ok(address),
                Err(error) => failure = Some(error),
            }
            self.seeds.rotate_left(1);
        }
        let seeds = crate::output::commas(&self.seeds);
        Err(failure
            .map_or_else(|| anyhow!("none was given"), Into::into)
            .context(format!("cannot reach a broker at {seeds}")))
    }

    fn connection(&mut self, address: &Address) -> Result<&mut Connection, ClientError> {
        if !self.connections.contains_key(address) {
            let timeout = self.timeout.clamp(Duration::from_secs(1), CONNECT_TIMEOUT);
            let host = Address::new(if address.host.is_empty() { "0.0.0.0" } else { &address.host }, address.port);
            let connection = Connection::connect_securely(&host.to_string(), timeout, &self.access.security)?;
            self.connections.insert(address.clone(), connection);
        }
        Ok(self.connections.get_mut(address).expect("it was just inserted"))
    }

    fn exchange<R: Request>(&mut self, address: &Address, request: &R, max_version: i16) -> Result<R::Response> {
        let timeout = Duration::from_millis(self.request_timeout_ms() as u64) + ANSWER_GRACE;
        let outcome = self.connection(address).and_then(|connection| {
            connection.set_timeout(timeout)?;
            connection.call_at(request, connection.version::<R>(max_version)?)
        });
        if outcome.is_err() {
            self.connections.remove(address);
            if self.seeds[0] == *address {
                self.seeds.rotate_left(1);
            }
        }
        outcome.with_context(|| format!("the broker at {address}"))
    }
}

pub fn is_loopback(address: &Address) -> bool {
    address.host.eq_ignore_ascii_case("localhost") || address.host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// Only a machine's own addresses can be bound.
fn is_this_machine(address: &Address) -> bool {
    (address.host.as_str(), 0).to_socket_addrs().is_ok_and(|mut found| found.any(|ip| UdpSocket::bind(ip).is_ok()))
}
