//! Where a node listens, what it advertises and where it keeps its data, with every default applied.
//!
//! No address returned here has an empty host, so each can be printed and bound as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::NodeSettings;
use crate::{Address, Listener, SettingError};

const HTTP_PORT: u16 = 9080;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientListener {
    pub name: String,
    pub bind: Address,
    /// Its port is 0 if it is to follow a port that the system picks. See [`Self::advertised_on`].
    pub advertised: Address,
}

impl ClientListener {
    /// The address to tell clients, once the listener is bound to `bound_port`.
    pub fn advertised_on(&self, bound_port: u16) -> Address {
        let Address { host, port } = &self.advertised;
        Address::new(host, if *port == 0 { bound_port } else { *port })
    }
}

impl NodeSettings {
    pub fn data_dir(&self) -> PathBuf {
        self.log_dirs.split(',').map(str::trim).find(|dir| !dir.is_empty()).unwrap_or_default().into()
    }

    /// At least one, once [`Self::check`] has passed.
    pub fn client_listeners(&self) -> Vec<ClientListener> {
        let for_clients = self.listeners.iter().filter(|listener| !self.is_controller_listener(&listener.name));
        let resolve = |Listener { name, address }: &Listener| ClientListener {
            name: name.clone(),
            bind: bindable(address),
            advertised: self.reachable(find(&self.advertised_listeners, name).unwrap_or(address)),
        };
        for_clients.map(resolve).collect()
    }

    /// Each voter's peer address. Empty for a quorum of one that was given none.
    pub fn voters(&self) -> BTreeMap<i32, Address> {
        self.controller_quorum_voters.iter().map(|voter| (voter.id, voter.address.clone())).collect()
    }

    /// Where to listen for other nodes. `None` for a node that stands alone.
    pub fn peer_bind(&self) -> Option<Address> {
        let address = self.peer_listen.as_ref().or_else(|| self.controller_address(&self.listeners));
        address.or_else(|| self.voter_address()).map(bindable)
    }

    /// Where other nodes reach this one. Its port is 0 if it is to follow a port that the system picks.
    pub fn peer_advertised(&self) -> Option<Address> {
        let stated = self.voter_address().or_else(|| self.controller_address(&self.advertised_listeners));
        stated.cloned().or_else(|| self.peer_bind()).map(|address| self.reachable(&address))
    }

    /// Where the HTTP API listens. Beside a client listener on port 0, the default is port 0 too.
    pub fn http_bind(&self) -> Address {
        self.http_listen.as_ref().map(bindable).unwrap_or_else(|| match self.client_listeners().first() {
            Some(ClientListener { bind, .. }) => Address::new(&bind.host, if bind.port == 0 { 0 } else { HTTP_PORT }),
            None => Address::new("127.0.0.1", HTTP_PORT),
        })
    }

    /// Where commands reach the HTTP API, once it is bound to `bound_port`.
    pub fn http_advertised_on(&self, bound_port: u16) -> Address {
        let bind = self.http_bind();
        let listener = self.client_listeners().into_iter().next().filter(|_| bind.is_wildcard());
        Address::new(listener.map_or(bind.host, |listener| listener.advertised.host), bound_port)
    }

    /// What `--listen` does: moves the first client listener, and leaves any others alone.
    pub fn listen_on(&mut self, address: Address) {
        match self.listeners.iter().position(|listener| !self.is_controller_listener(&listener.name)) {
            Some(first) => self.listeners[first].address = address,
            None => self.listeners.push(Listener { name: "PLAINTEXT".to_owned(), address }),
        }
        self.given.insert("listeners", crate::value::Value::text(&self.listeners).unwrap_or_default());
    }

    pub(super) fn is_controller_listener(&self, name: &str) -> bool {
        self.controller_listener_names.iter().any(|controller| controller.eq_ignore_ascii_case(name))
    }

    fn controller_address<'a>(&self, listeners: &'a [Listener]) -> Option<&'a Address> {
        self.controller_listener_names.iter().find_map(|name| find(listeners, name))
    }

    fn voter_address(&self) -> Option<&Address> {
        self.controller_quorum_voters.iter().find(|voter| voter.id == self.node_id).map(|voter| &voter.address)
    }

    /// Replaces a wildcard with the host that the other voters know this node by, or else with the machine's name.
    fn reachable(&self, address: &Address) -> Address {
        if !address.is_wildcard() {
            return address.clone();
        }
        let host = self.voter_address().map_or_else(machine_name, |voter| voter.host.clone());
        Address::new(host, address.port)
    }

    pub(super) fn check_addresses(&self) -> Result<(), SettingError> {
        let conflict = |name, cause| Err(SettingError::Conflict { name, cause });
        for (setting, listeners) in
            [("listeners", &self.listeners), ("advertised.listeners", &self.advertised_listeners)]
        {
            if let Some(name) = repeated(listeners.iter().map(|listener| &listener.name)) {
                return conflict(setting, format!("the name {name} appears twice"));
            }
        }
        let clients = self.client_listeners();
        if clients.is_empty() {
            return conflict("listeners", "every node is a broker, so it needs a listener for clients".to_owned());
        }
        for Listener { name, address } in &self.advertised_listeners {
            if find(&self.listeners, name).is_none() && !self.is_controller_listener(name) {
                return conflict("advertised.listeners", format!("{name} is not among the listeners"));
            }
            if address.is_wildcard() && !address.host.is_empty() {
                return conflict("advertised.listeners", format!("clients cannot connect to {address}"));
            }
        }
        let binds = clients.into_iter().map(|listener| listener.bind).chain(self.peer_bind()).chain([self.http_bind()]);
        if let Some(address) = repeated(binds.filter(|address| address.port != 0)) {
            return conflict("listeners", format!("clients, peers and HTTP cannot share the address {address}"));
        }
        self.check_voters().or_else(|cause| conflict("controller.quorum.voters", cause))
    }

    fn check_voters(&self) -> Result<(), String> {
        let voters = &self.controller_quorum_voters;
        if let Some(id) = repeated(voters.iter().map(|voter| voter.id)) {
            return Err(format!("node {id} appears twice"));
        }
        if let Some(address) = repeated(voters.iter().map(|voter| &voter.address)) {
            return Err(format!("two voters have the address {address}"));
        }
        let unreachable = |address: &Address| address.is_wildcard() || (address.port == 0 && voters.len() > 1);
        if let Some(voter) = voters.iter().find(|voter| unreachable(&voter.address)) {
            return Err(format!("other nodes cannot connect to voter {} at {}", voter.id, voter.address));
        }
        if !voters.is_empty() && self.peer_bind().is_none() {
            let id = self.node_id;
            return Err(format!("node {id} is not a voter: give its --node-id, or --peer-listen to join as a broker"));
        }
        Ok(())
    }
}

fn find<'a>(listeners: &'a [Listener], name: &str) -> Option<&'a Address> {
    listeners.iter().find(|listener| listener.name.eq_ignore_ascii_case(name)).map(|listener| &listener.address)
}

fn bindable(address: &Address) -> Address {
    if address.host.is_empty() { Address::new("0.0.0.0", address.port) } else { address.clone() }
}

fn repeated<T: Ord>(items: impl Iterator<Item = T>) -> Option<T> {
    let mut seen = BTreeSet::new();
    items.filter_map(|item| seen.replace(item)).next()
}

fn machine_name() -> String {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").ok().or_else(|| std::env::var("HOSTNAME").ok());
    name.as_deref().map(str::trim).filter(|name| !name.is_empty()).unwrap_or("localhost").to_owned()
}
