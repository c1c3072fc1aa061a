//! How settings secure each port.

use skidway_config::{ClientAuth, Flag, Loader, Pem};

use crate::load;

const TLS: &str = "ssl.keystore.location=node.pem\nssl.truststore.location=ca.pem\n";

#[test]
fn a_listeners_own_settings_win_over_the_nodes() {
    let file = format!(
        "{TLS}listeners=OUT://a:1,SSL://a:2\nlistener.security.protocol.map=OUT:SASL_SSL\nssl.client.auth=required\n\
         listener.name.out.ssl.keystore.key=KEY\nlistener.name.out.sasl.enabled.mechanisms=plain\n\
         sasl.jaas.config=PlainLoginModule required user_general=x;\n\
         listener.name.out.plain.sasl.jaas.config=PlainLoginModule required user_a-b.c = \"p\\\\\"; =\" user_d='e';\n\
         listener.name.typo.ssl.client.auth=required"
    );
    let loaded = load(file, &[]).unwrap();
    assert_eq!(loaded.warnings, ["passed over settings for no listener here: listener.name.typo.ssl.client.auth"]);
    let [out, ssl] = ["OUT", "SSL"].map(|name| loaded.settings.listener_security(name).unwrap());
    let (sasl, tls) = (out.sasl.unwrap(), out.tls.unwrap());
    let users: Vec<_> = sasl.users.iter().map(|(user, password)| (user.as_str(), password.expose())).collect();
    assert_eq!((users, sasl.mechanisms), (vec![("a-b.c", "p\"; ="), ("d", "e")], vec!["PLAIN".to_owned()]));
    assert_eq!((Pem::names(&tls.settings.identity).as_str(), tls.client_auth), ("ssl.keystore.key", ClientAuth::None));
    assert!(ssl.authenticates() && Pem::names(&ssl.tls.unwrap().settings.identity) == "node.pem");
    assert_eq!(loaded.settings.http_tls().unwrap().unwrap().settings, tls.settings);
}

#[test]
fn a_variable_overrides_a_listeners_setting() {
    let variables = [
        ("SKIDWAY_LISTENERS", "SASL_PLAINTEXT://a:1"),
        (
            "SKIDWAY_LISTENER_NAME_SASL_PLAINTEXT_SCRAM_SHA_256_SASL_JAAS_CONFIG",
            "ScramLoginModule required username=admin password=word;",
        ),
    ];
    let mut loader = Loader::default();
    loader.variables(variables.map(|(name, value)| (name.to_owned(), value.to_owned()))).unwrap();
    let sasl = loader.finish().unwrap().settings.listener_security("SASL_PLAINTEXT").unwrap().sasl.unwrap();
    assert_eq!(sasl.first_scram_user.unwrap().user, "admin");
}

#[test]
fn what_cannot_be_secured_is_refused_without_showing_a_secret() {
    let cases = [
        ("sasl.jaas.config=PlainLoginModule required user_a=\"s3cret\"", "end with a semicolon"),
        ("sasl.jaas.config=PlainLoginModule user_a=\"s3cret\";", "it must read like"),
        ("sasl.jaas.config=PlainLoginModule required user_a=\"\";", "must not be empty"),
        ("sasl.jaas.config=s3cret required;", "only PlainLoginModule and ScramLoginModule"),
        ("sasl.jaas.config=PlainLoginModule required user_a=\"${file:/s3cret:a}\";", "config providers"),
        ("ssl.keystore.key=-----BEGIN PRIVATE KEY-----\ns3cret", "end the line above with a backslash"),
        ("sasl.enabled.mechanisms=GSSAPI,PLAIN", "and no other"),
        ("ssl.keystore.type=JKS", "only PEM"),
        ("ssl.enabled.protocols=TLSv1.1", "TLSv1.2 or TLSv1.3"),
        ("listener.name.sasl_ssl.ssl.client.auth=yes", "none, requested, required"),
        ("listener.name.sasl_ssl.ssl.client.auth=required\nssl.truststore.location=", "needs authorities"),
        ("peer.listen=a:2\nlistener.security.protocol.map=CONTROLLER:SASL_SSL", "username and password"),
        ("principal.builder.class=com.example.Builder", "Java classes cannot run here"),
    ];
    for (lines, cause) in cases {
        let message = load(format!("{TLS}listeners=SASL_SSL://a:1\n{lines}"), &[]).unwrap_err();
        assert!(message.contains(cause) && !message.contains("s3cret"), "{message}");
    }
    let settings = load("sasl.jaas.config=s3cret\nlistener.name.a.ssl.keystore.key=s3cret", &[]).unwrap().settings;
    assert!(!format!("{settings:?} {:?}", settings.list()).contains("s3cret"));
}

#[test]
fn each_open_port_beyond_loopback_gets_a_warning() {
    let exposed = |file: &str, peers: &str| -> Vec<String> {
        let warnings = load(format!("{TLS}{file}"), &[(Flag::PeerListen, peers)]).unwrap().settings.exposures();
        warnings.iter().map(|warning| warning.split(" on ").next().unwrap().to_owned()).collect()
    };
    assert_eq!(exposed("", "[::1]:2"), [""; 0]);
    assert_eq!(exposed("listeners=SSL://:1", "0.0.0.0:2"), ["the listener SSL", "the peer port", "the HTTP API"]);
    let secured = "listeners=SSL://:1\nssl.client.auth=required\nlistener.security.protocol.map=CONTROLLER:SSL";
    assert_eq!(exposed(secured, "0.0.0.0:2"), [""; 0]);
}
