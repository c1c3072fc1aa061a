//! `skidway user`: SCRAM users. A password is salted here, and never sent.

mod password;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde_json::json;
use skidway_protocol::ErrorCode;
use skidway_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use skidway_protocol::messages::{AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest};
use skidway_protocol::security::Mechanism;
use skidway_protocol::security::scram::{self, Hash, ITERATIONS};

use crate::caution::Caution;
use crate::client::{Client, check_with, sole, text};
use crate::options::ClientOptions;
use crate::output::{self, commas};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    options: ClientOptions,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Create a user. The password is asked for, or read from standard input
    #[command(after_help = "Examples:\n  skidway user create alice\n  skidway user create billing < password.txt")]
    Create(Credentials),
    /// Change a user's password. Connections that are open stay open
    #[command(after_help = "Example:\n  skidway user update alice")]
    Update(Credentials),
    /// List users and their mechanisms
    #[command(after_help = "Example:\n  skidway user list")]
    List,
    /// Delete a user. Connections that are open stay open
    #[command(after_help = "Example:\n  skidway user delete alice")]
    Delete {
        /// The user
        name: String,
        #[command(flatten)]
        caution: Caution,
    },
}

#[derive(clap::Args)]
struct Credentials {
    /// The user
    name: String,
    /// SCRAM-SHA-256 or SCRAM-SHA-512: the only one to log in with [default: both, or those that the user has]
    #[arg(long, value_name = "NAME", value_parser = hash)]
    mechanism: Option<Hash>,
    /// How often the password is hashed
    #[arg(long, value_name = "N", default_value_t = *ITERATIONS.start())]
    #[arg(value_parser = clap::value_parser!(u32).range(i64::from(*ITERATIONS.start())..=i64::from(*ITERATIONS.end())))]
    iterations: u32,
}

fn hash(name: &str) -> Result<Hash, &'static str> {
    match Mechanism::named(&name.to_ascii_uppercase()) {
        Some(Mechanism::Scram(hash)) => Ok(hash),
        _ => Err("it must be SCRAM-SHA-256 or SCRAM-SHA-512"),
    }
}

#[derive(Serialize)]
struct User {
    name: String,
    credentials: Vec<Credential>,
}

#[derive(Serialize)]
struct Credential {
    #[serde(skip)]
    hash: Hash,
    mechanism: &'static str,
    iterations: i32,
}

pub fn run(Args { verb, options }: Args) -> Result<()> {
    let client = &mut options.connect()?;
    let users = client.retry(|client| read_users(client, None))?;
    let hashes_of = |name: &str| -> Result<Vec<Hash>> {
        let missing = || output::missing("user", name, users.iter().map(|user| &user.name), "skidway user list");
        let user = users.iter().find(|user| user.name == name).with_context(missing)?;
        Ok(user.credentials.iter().map(|credential| credential.hash).collect())
    };
    let (name, done) = match verb {
        Verb::List => {
            let shown = |one: &Credential| format!("{} ({} iterations)", one.mechanism, one.iterations);
            let row = |user: &User| [user.name.clone(), commas(user.credentials.iter().map(shown))];
            return options.format.print(&users, |users| output::table(["NAME", "MECHANISMS"], users.iter().map(row)));
        }
        Verb::Create(new) if hashes_of(&new.name).is_ok() => {
            bail!("there already is a user {:?}; `skidway user update` changes the password", new.name)
        }
        Verb::Create(new) => (set_password(client, new, &[])?, "Created"),
        Verb::Update(new) => {
            let old = hashes_of(&new.name)?;
            (set_password(client, new, &old)?, "Updated")
        }
        Verb::Delete { name, caution } => {
            let hashes = hashes_of(&name)?;
            if !caution.proceed(&options, format!("delete user {name}, who can then log in no more"))? {
                return options.format.print(&json!({"would_delete": name}), |_| String::new());
            }
            hashes.into_iter().try_for_each(|hash| remove(client, &name, hash))?;
            settle(client, &name);
            (name, "Deleted")
        }
    };
    options.format.print(&json!({"name": name}), |_| output::printable(&format!("{done} user {name}.")))
}

/// Replaces all of the `old` credentials, so that the old password opens nothing. Kafka takes one in each request.
fn set_password(client: &mut Client, new: Credentials, old: &[Hash]) -> Result<String> {
    let password = password::read(&output::printable(&new.name))?;
    let hashes =
        new.mechanism.map_or_else(|| if old.is_empty() { &Hash::ALL } else { old }.to_vec(), |hash| vec![hash]);
    let upsertion = |&hash: &Hash| {
        let salt = scram::random_bytes();
        ScramCredentialUpsertion::default()
            .with_name(text(&new.name))
            .with_mechanism(hash as i8)
            .with_iterations(new.iterations as i32)
            .with_salted_password(hash.salt_password(&password, &salt, new.iterations).into())
            .with_salt(salt.to_vec().into())
    };
    for upsertion in hashes.iter().map(upsertion) {
        alter(client, &AlterUserScramCredentialsRequest::default().with_upsertions(vec![upsertion]))?;
    }
    old.iter().filter(|hash| !hashes.contains(hash)).try_for_each(|hash| remove(client, &new.name, *hash))?;
    settle(client, &new.name);
    Ok(new.name)
}

fn remove(client: &mut Client, name: &str, hash: Hash) -> Result<()> {
    let deletion = ScramCredentialDeletion::default().with_name(text(name)).with_mechanism(hash as i8);
    alter(client, &AlterUserScramCredentialsRequest::default().with_deletions(vec![deletion]))
}

fn alter(client: &mut Client, request: &AlterUserScramCredentialsRequest) -> Result<()> {
    client.retry(|client| match sole(client.call(request)?.results)? {
        // It existed a moment ago, so an attempt whose answer was lost has deleted it.
        result if result.error_code == ErrorCode::ResourceNotFound.code() => Ok(()),
        result => check_with(result.error_code, &result.error_message),
    })
}

/// Waits until the other brokers list the same mechanisms for the user as the one that made the change.
fn settle(client: &mut Client, name: &str) {
    let mechanisms = |client: &mut Client, broker| -> Result<Vec<Hash>> {
        let user = read_users(client, broker)?.into_iter().filter(|user| user.name == name);
        Ok(user.flat_map(|user| user.credentials).map(|credential| credential.hash).collect())
    };
    if let Ok(wanted) = mechanisms(client, None) {
        client.settle(|client, broker| Ok(mechanisms(client, Some(broker))? == wanted));
    }
}

fn read_users(client: &mut Client, broker: Option<i32>) -> Result<Vec<User>> {
    let request = DescribeUserScramCredentialsRequest::default().with_users(None);
    let response = match broker {
        Some(broker) => client.call_broker(broker, &request)?,
        None => client.call(&request)?,
    };
    check_with(response.error_code, &response.error_message)?;
    let users = response.results.into_iter().map(|user| {
        let credentials = user.credential_infos.iter().filter_map(|info| {
            let hash = Hash::numbered(info.mechanism)?;
            Some(Credential { hash, mechanism: Mechanism::Scram(hash).name(), iterations: info.iterations })
        });
        User { name: user.user.to_string(), credentials: credentials.collect() }
    });
    Ok(users.collect())
}
