//! Files, variables and flags.

use skidway_config::{Address, Flag, Loader};

use crate::load;

#[test]
fn properties_read_as_in_java() {
    let cases: [(&[u8], &str); 12] = [
        (b"broker.rack=a", "a"),
        (b"  broker.rack  :  a b  \n", "a b"),
        (b"broker.rack\ta", "a"),
        (b"\xef\xbb\xbfbroker.rack=a\r\n# c\r\n! c\r\n", "a"),
        (b"# c\rbroker.rack=a\rnode.id=1", "a"),
        (b"# a comment does not continue \\\nbroker.rack=a", "a"),
        (b"broker.\\\n  rack=a,\\\r\n   #b,\\\n\nnode.id=1", "a,#b,"),
        (b"broker.rack=C:\\\\a\\\\\nnode.id=1", "C:\\a\\"),
        (b"broker.rack==a=b #c\\", "=a=b #c"),
        (b"broker\\.rack=\\u00e9\\t\\q\\ud83d\\ude00", "\u{e9}\tq\u{1f600}"),
        (b"broker.rack=z\xfcrich", "z\u{fc}rich"),
        (b"broker.rack=first\nbroker.rack=z\xc3\xbcrich", "z\u{fc}rich"),
    ];
    for (file, rack) in cases {
        assert_eq!(load(file, &[]).unwrap().settings.broker_rack.as_deref(), Some(rack), "{}", file.escape_ascii());
    }
}

#[test]
fn a_bad_setting_is_refused_with_its_line_and_cause() {
    let cases = [
        ("\n# c\nnum.partitons=3", r#"FILE, line 3: unknown setting "num.partitons"; did you mean num.partitions?"#),
        ("retention.ms=1", r#"FILE, line 1: unknown setting "retention.ms"; did you mean log.retention.ms?"#),
        ("xyzzy", r#"FILE, line 1: unknown setting "xyzzy""#),
        (
            "broker.rack=a\\\r\nb\r\nnode.id=x",
            r#"FILE, line 3: invalid value "x" for node.id: it must be a whole number"#,
        ),
        ("num.partitions=0", r#"FILE, line 1: invalid value "0" for num.partitions: it must be at least 1"#),
        (
            "log.segment.bytes=4294967296",
            r#"FILE, line 1: invalid value "4294967296" for log.segment.bytes: it must be at most 2147483647"#,
        ),
        (
            "log.cleaner.min.cleanable.ratio=NaN",
            r#"FILE, line 1: invalid value "NaN" for log.cleaner.min.cleanable.ratio: it must be a number"#,
        ),
        (r"log.dirs=C:\users", r#"FILE, line 1: \u must be followed by four hex digits, not "sers""#),
        (
            "\nbroker.session.timeout.ms=100",
            "FILE, line 2: broker.session.timeout.ms: 100 is below broker.heartbeat.interval.ms, which is 150",
        ),
    ];
    for (file, message) in cases {
        assert_eq!(load(file, &[]).unwrap_err(), message);
    }
    assert_eq!(load(b"\xff\xfen\0", &[]).unwrap_err(), "FILE, line 1: the file is UTF-16; save it as UTF-8");
}

#[test]
fn kafkas_own_file_starts_a_node_with_one_warning() {
    let loaded = load(include_bytes!("fixtures/kafka-server.properties"), &[]).unwrap();
    let [warning] = &loaded.warnings[..] else { panic!("{:?}", loaded.warnings) };
    assert!(warning.contains("process.roles, share.coordinator") && !warning.contains("num.partitions"), "{warning}");
    let [listener] = &loaded.settings.client_listeners()[..] else {
        panic!("the controller listener is not for clients")
    };
    assert_eq!(
        (&listener.bind, &listener.advertised),
        (&Address::new("0.0.0.0", 9092), &Address::new("localhost", 9092))
    );
    assert_eq!(loaded.settings.peer_advertised(), Some(Address::new("localhost", 9093)));
}

#[test]
fn what_would_drop_a_protection_or_split_a_cluster_is_never_passed_over() {
    let cases = [
        ("listeners=SASL_SSL://:9092", "needs a certificate and key"),
        ("listeners=INNER://:9092\nlistener.security.protocol.map=inner:ssl", "needs a certificate and key"),
        ("listeners=SECURE://:9092", "add SECURE:PLAINTEXT"),
        ("authorizer.class.name=com.example.Authorizer", "metadata.authorizer.StandardAuthorizer"),
        ("super.users=User:ann;bob", "\"bob\" has no type"),
        ("create.topic.policy.class.name=Policy", "without this protection"),
        ("controller.quorum.bootstrap.servers=a:9093,b:9093", "controller.quorum.voters"),
    ];
    for (file, cause) in cases {
        let message = load(file, &[]).unwrap_err();
        assert!(message.starts_with("FILE, line 1: ") && message.contains(cause), "{message}");
    }
    let warnings = load("create.topic.policy.class.name=\nssl.key.password=secret", &[]).unwrap().warnings;
    assert!(warnings[0].ends_with("create.topic.policy.class.name, ssl.key.password"), "{warnings:?}");
}

#[test]
fn flags_win_over_variables_and_variables_over_the_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "broker.id=1\nnum.partitions=1\nlog.dirs=file\nlog.dir=weaker").unwrap();
    let variables =
        [("SKIDWAY_NODE_ID", "2"), ("SKIDWAY_NUM_PARTITIONS", "2"), ("SKIDWAY_SERVICE_HOST", "x"), ("HOME", "/")];
    let mut loader = Loader::default();
    loader.file(file.path()).unwrap();
    loader.variables(variables.map(|(name, value)| (name.to_owned(), value.to_owned()))).unwrap();
    loader.assignment("broker.rack=a=b").unwrap();
    loader.flag(Flag::NodeId, "3").unwrap();
    let loaded = loader.finish().unwrap();
    let settings = loaded.settings;
    assert_eq!((settings.node_id, settings.num_partitions, settings.data_dir()), (3, 2, "file".into()));
    assert_eq!(settings.broker_rack.as_deref(), Some("a=b"));
    assert_eq!(loaded.warnings, ["passed over variables that name no setting: SKIDWAY_SERVICE_HOST"]);

    let misspelt = Loader::default().variables([("SKIDWAY_NUM_PARTITION".to_owned(), "2".to_owned())]).unwrap_err();
    assert!(misspelt.to_string().starts_with("variable SKIDWAY_NUM_PARTITION: unknown"), "{misspelt}");
}

#[test]
fn the_sample_files_load_without_a_warning() {
    let single = load(include_bytes!("../../single-node.properties"), &[]).unwrap();
    let second = load(include_bytes!("../../cluster.properties"), &[(Flag::NodeId, "2")]).unwrap();
    assert!(single.warnings.is_empty() && second.warnings.is_empty());
    assert_eq!(second.settings.client_listeners()[0].advertised, Address::new("node2.example.com", 9092));
}
