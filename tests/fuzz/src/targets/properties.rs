//! A `.properties` file: its syntax, and its reading as a node's, a topic's and a client's settings.
//!
//! Properties survive being escaped and read again. A refusal names a line of the file, and a value
//! that a topic lists is accepted again. No host that a setting names is looked up, and no file that it names is read.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use skidway_config::{
    ClientSettings, LoadError, Loader, NodeSettings, Origin, Property, Setting, TopicSettings, parse_properties,
};
use tempfile::NamedTempFile;

use crate::{Target, Verdict};

pub const TARGET: Target = Target { name: "properties", check, seeds, max_input_bytes: 4096, max_held_bytes: 2 << 20 };

static DEFAULTS: LazyLock<NodeSettings> = LazyLock::new(NodeSettings::default);

fn check(input: &[u8]) -> Verdict {
    let lines = 1..=1 + input.iter().filter(|byte| b"\r\n".contains(byte)).count();
    let placed = |error: LoadError| {
        if let LoadError::Syntax { origin, .. } | LoadError::Setting { origin, .. } = &error
            && let Origin::File { line, .. } = origin
        {
            assert!(lines.contains(line), "{error}");
        }
        error.to_string()
    };
    if let Ok(properties) = parse_properties(input) {
        assert!(properties.iter().all(|property| lines.contains(&property.line)));
        let again = parse_properties(escaped(&properties).as_bytes()).expect("escaped properties are read");
        assert!(pairs(&again).eq(pairs(&properties)));
        properties.iter().for_each(check_for_topic);
    }

    let file = NamedTempFile::new().and_then(|file| std::fs::write(&file, input).map(|()| file)).unwrap();
    let client = ClientSettings::load(file.path()).map_err(placed);
    let mut loader = Loader::default();
    let node = loader.file(file.path()).and_then(|()| loader.finish()).map_err(placed);
    if let Ok(loaded) = &node {
        let settings = &loaded.settings;
        // A node that has loaded its settings takes these for granted.
        for listener in settings.client_listeners() {
            settings.listener_security(&listener.name).expect("a listener's security was checked");
        }
        settings.peer_security().and(settings.http_tls()).expect("the ports' security was checked");
        drop((settings.list(), settings.data_dir(), settings.peer_advertised(), settings.http_advertised_on(1)));
        TopicSettings::resolve(settings, &BTreeMap::new()).expect("the topic defaults were checked");
    }
    match client {
        Ok(client) if !client.bootstrap_servers.is_empty() => Ok(()),
        _ => node.map(drop),
    }
}

fn check_for_topic(Property { name, value, .. }: &Property) {
    static KNOWN: LazyLock<Vec<Setting>> = LazyLock::new(|| DEFAULTS.topic_defaults.list(&BTreeMap::new()));
    let known = KNOWN.iter().find(|setting| setting.name == name || setting.node_name == Some(name));
    let Some(&Setting { name, .. }) = known else { return };
    let listed = |value: &str| {
        let overrides = BTreeMap::from([(name.to_owned(), value.to_owned())]);
        let settings = TopicSettings::resolve(&DEFAULTS, &overrides).ok()?;
        settings.list(&overrides).into_iter().find(|setting| setting.name == name)?.value
    };
    if let Some(value) = listed(value) {
        assert_eq!(listed(&value), Some(value), "{name}");
    }
}

fn pairs(properties: &[Property]) -> impl Iterator<Item = (&str, &str)> {
    properties.iter().map(|property| (property.name.as_str(), property.value.as_str()))
}

fn escaped(properties: &[Property]) -> String {
    let unit = |unit| match char::from_u32(u32::from(unit)) {
        Some(plain) if plain.is_ascii_alphanumeric() => plain.to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    let text = |text: &str| text.encode_utf16().map(unit).collect::<String>();
    pairs(properties).map(|(name, value)| format!("{}={}\n", text(name), text(value))).collect()
}

const SECURED: &str = r#"listeners=A://:9092,B://[::1]:9094
advertised.listeners=A://localhost:9092,B://[::1]:9094
listener.security.protocol.map=A:SASL_SSL,B:SSL
ssl.keystore.type=PEM
ssl.keystore.location=node.pem
ssl.truststore.location=ca.pem
listener.name.b.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256
listener.name.a.plain.sasl.jaas.config=PlainLoginModule required \
  username="a" password='b\\'' user_a="b";
super.users=User:a;User:b
"#;
const CLIENT: &str = r#"bootstrap.servers=localhost:9092
security.protocol=sasl_ssl
ssl.enabled.protocols=TLSv1.3
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=ScramLoginModule required username="a" password="b";
"#;

fn seeds() -> Vec<Vec<u8>> {
    let without_comments = |file: &str| file.split_inclusive('\n').filter(|line| !line.starts_with('#')).collect();
    let mut seeds: Vec<String> = vec![
        without_comments(include_str!("../../../../config/single-node.properties")),
        without_comments(include_str!("../../../../config/cluster.properties")),
        "\u{feff}! note\r\n log.dirs : /d\\u00e9\\\r\n\t\\ud83d\\ude00\\t\rnum.partitions 3".into(),
        SECURED.into(),
        CLIENT.into(),
    ];
    seeds.extend(DEFAULTS.list().into_iter().filter_map(|it| Some(format!("{}={}\n", it.name, it.value?))));
    seeds.into_iter().map(String::into_bytes).collect()
}
