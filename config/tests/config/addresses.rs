//! Where a node listens and what it advertises.

use skidway_config::{Address, Flag};

use crate::load;

/// The first client listener's bind and advertised address, the peer port's, and the HTTP API's.
fn addresses(file: &str, flags: &[(Flag, &str)]) -> String {
    let settings = load(file, flags).unwrap().settings;
    let client = settings.client_listeners().remove(0);
    let all = [
        Some(client.bind),
        Some(client.advertised),
        settings.peer_bind(),
        settings.peer_advertised(),
        Some(settings.http_bind()),
    ];
    all.map(|address| address.map_or("-".to_owned(), |address| address.to_string())).join(" ")
}

#[test]
fn defaults_follow_the_contract() {
    assert_eq!(addresses("", &[]), "127.0.0.1:9092 127.0.0.1:9092 - - 127.0.0.1:9080");
    assert_eq!(addresses("", &[(Flag::Listen, "[::1]:1")]), "[::1]:1 [::1]:1 - - [::1]:9080");
    assert_eq!(addresses("", &[(Flag::Listen, "box:0")]), "box:0 box:0 - - box:0");
}

#[test]
fn the_peer_port_comes_from_the_flag_the_controller_listener_or_the_voters() {
    let voters = "controller.quorum.voters=1@a:7,2@b:7\n";
    assert_eq!(addresses(voters, &[(Flag::Listen, ":1")]), "0.0.0.0:1 a:1 a:7 a:7 0.0.0.0:9080");
    let listeners = format!("{voters}listeners=CONTROLLER://:8,PLAINTEXT://c:9");
    assert_eq!(addresses(&listeners, &[(Flag::Listen, "d:1")]), "d:1 d:1 0.0.0.0:8 a:7 d:9080");
    assert_eq!(addresses(&listeners, &[(Flag::NodeId, "4"), (Flag::PeerListen, "e:2")]), "c:9 c:9 e:2 e:2 c:9080");
}

#[test]
fn each_listener_has_its_own_advertised_address() {
    let file = "listeners=in://0.0.0.0:0,OUT://:2\nadvertised.listeners=IN://a:0,OUT://b:443\n\
                listener.security.protocol.map=IN:PLAINTEXT,OUT:PLAINTEXT";
    let settings = load(file, &[]).unwrap().settings;
    let advertised: Vec<_> = settings.client_listeners().iter().map(|listener| listener.advertised_on(5)).collect();
    assert_eq!(advertised, [Address::new("a", 5), Address::new("b", 443)]);
    assert_eq!(settings.http_advertised_on(6), Address::new("a", 6));
    assert!(
        !load("listeners=PLAINTEXT://0.0.0.0:1", &[]).unwrap().settings.client_listeners()[0].advertised.is_wildcard()
    );
}

#[test]
fn addresses_that_cannot_work_are_refused() {
    let cases = [
        ("listeners=localhost:9092", "is not NAME://HOST:PORT"),
        ("listeners=PLAINTEXT://::1:9092", "goes in brackets"),
        ("listeners=PLAINTEXT://a:99999", "from 0 to 65535"),
        ("listeners=PLAINTEXT://a:1,PLAINTEXT://a:2", "appears twice"),
        ("listeners=CONTROLLER://a:1", "a listener for clients"),
        ("listeners=PLAINTEXT://a:9080", "cannot share the address a:9080"),
        ("advertised.listeners=OTHER://a:1", "not among the listeners"),
        ("advertised.listeners=PLAINTEXT://0.0.0.0:1", "cannot connect"),
        ("controller.quorum.voters=a:1", "is not ID@HOST:PORT"),
        ("controller.quorum.voters=1@a:1,1@b:1", "node 1 appears twice"),
        ("controller.quorum.voters=1@a:1,2@a:1", "two voters"),
        ("controller.quorum.voters=2@a:1", "node 1 is not a voter"),
    ];
    for (file, cause) in cases {
        let message = load(file, &[]).unwrap_err();
        assert!(message.starts_with("FILE, line 1: ") && message.contains(cause), "{message}");
    }
}
