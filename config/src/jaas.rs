//! The value of `sasl.jaas.config`: entries of `LoginModule required name="value" ...;`.
//!
//! No error quotes the text, since any part of it may be a password.

use std::collections::BTreeMap;

use crate::Secret;

const SHAPE: &str = "it must read like: org.apache.kafka.common.security.plain.PlainLoginModule required \
                     username=\"NAME\" password=\"PASSWORD\";";

/// A user's name and password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    pub user: String,
    pub password: Secret,
}

#[derive(Debug, Default)]
pub(crate) struct Jaas {
    /// The first `username` and `password`.
    pub own: Option<Account>,
    /// Whether those belong to a `ScramLoginModule`.
    pub own_is_scram: bool,
    /// Each `user_NAME`.
    pub users: BTreeMap<String, Secret>,
}

#[derive(PartialEq)]
enum Token {
    Text(String),
    Equals,
    End,
}

impl Jaas {
    pub(crate) fn parse(text: &Secret) -> Result<Self, String> {
        let tokens = tokens(text.expose())?;
        let Some((Token::End, tokens)) = tokens.split_last() else {
            return Err("it must end with a semicolon".to_owned());
        };
        let mut jaas = Self::default();
        tokens.split(|token| *token == Token::End).try_for_each(|entry| jaas.add(entry))?;
        Ok(jaas)
    }

    fn add(&mut self, entry: &[Token]) -> Result<(), String> {
        let [Token::Text(module), Token::Text(flag), options @ ..] = entry else { return Err(SHAPE.to_owned()) };
        if !["required", "requisite", "sufficient", "optional"].contains(&flag.to_ascii_lowercase().as_str()) {
            return Err(SHAPE.to_owned());
        }
        let is_scram = module.ends_with("ScramLoginModule");
        if !is_scram && !module.ends_with("PlainLoginModule") {
            return Err("only PlainLoginModule and ScramLoginModule are supported".to_owned());
        }
        let mut values = BTreeMap::new();
        for option in options.chunks(3) {
            let [Token::Text(name), Token::Equals, Token::Text(value)] = option else { return Err(SHAPE.to_owned()) };
            if value.starts_with("${") && value.ends_with('}') {
                return Err("config providers are not supported: give the value itself, or use a variable".to_owned());
            }
            if value.is_empty() && (name == "password" || name.starts_with("user")) {
                return Err("a user's name and password must not be empty".to_owned());
            }
            values.insert(name.as_str(), value);
        }
        match (values.get("username"), values.get("password")) {
            (Some(user), Some(password)) if self.own.is_none() => {
                self.own = Some(Account { user: (*user).clone(), password: Secret::new(*password) });
                self.own_is_scram = is_scram;
            }
            (Some(_), None) | (None, Some(_)) => return Err("username and password go together".to_owned()),
            _ => {}
        }
        let user = |(name, value): (&str, &String)| Some((name.strip_prefix("user_")?.to_owned(), Secret::new(value)));
        self.users.extend(values.into_iter().filter_map(user));
        Ok(())
    }
}

fn tokens(text: &str) -> Result<Vec<Token>, String> {
    let (mut tokens, mut chars) = (Vec::new(), text.chars().peekable());
    while let Some(first) = chars.next() {
        let mut word = String::new();
        match first {
            '=' => tokens.push(Token::Equals),
            ';' => tokens.push(Token::End),
            '"' | '\'' => loop {
                match chars.next().ok_or("a quotation mark is never closed")? {
                    '\\' => word.extend(chars.next()),
                    closing if closing == first => break tokens.push(Token::Text(word)),
                    other => word.push(other),
                }
            },
            blank if blank.is_whitespace() => {}
            _ => {
                word.push(first);
                word.extend(std::iter::from_fn(|| chars.next_if(|c| !c.is_whitespace() && !"=;\"'".contains(*c))));
                tokens.push(Token::Text(word));
            }
        }
    }
    Ok(tokens)
}
