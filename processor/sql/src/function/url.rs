//! Functions of URLs. As in Java, a URL is only cut into its parts: nothing in it is decoded or normalised.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::Function;
use super::Parameter::Text;
use super::by_row::{Row, Written, put, put_some, text};
use super::spelling::trimmed;

/// What an HTML form escapes. It writes a space as `+`.
const FORM: &AsciiSet = &NON_ALPHANUMERIC.remove(b'*').remove(b'-').remove(b'.').remove(b'_').remove(b' ');

/// Those for which Java has a handler.
const PROTOCOLS: [&str; 6] = ["http", "https", "ftp", "file", "jar", "mailto"];

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("PARSE_URL", &[Text, Text, Text], |call| text(call, part)).requiring(2),
    Function::new("URL_ENCODE", &[Text], |call| {
        text(call, |row, out| put(out, &utf8_percent_encode(row.text(0), FORM).to_string().replace(' ', "+")))
    }),
    Function::new("URL_DECODE", &[Text], |call| text(call, decode)),
];

fn decode(row: Row, out: &mut String) -> Written {
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !row.text(0).split('%').skip(1).all(is_escape) {
        return Ok(None);
    }
    put(out, &percent_decode_str(&row.text(0).replace('+', " ")).decode_utf8_lossy())
}

fn part(row: Row, out: &mut String) -> Written {
    let Some(url) = Url::parse(row.text(0)) else { return Ok(None) };
    let part = match (row.text(1), row.arguments.len()) {
        ("QUERY", 3) => {
            let mut pairs = url.query.into_iter().flat_map(|query| query.split('&'));
            pairs.find_map(|pair| pair.strip_prefix(row.text(2))?.strip_prefix('='))
        }
        (_, 3) => None,
        ("PROTOCOL", _) => Some(url.protocol),
        ("AUTHORITY", _) => url.authority,
        ("USERINFO", _) => url.user,
        ("HOST", _) => Some(url.host),
        ("FILE", _) => Some(url.file),
        ("PATH", _) => Some(url.path),
        ("QUERY", _) => url.query,
        ("REF", _) => url.fragment,
        _ => None,
    };
    put_some(out, part)
}

struct Url<'a> {
    protocol: &'static str,
    authority: Option<&'a str>,
    user: Option<&'a str>,
    host: &'a str,
    /// The path with the query.
    file: &'a str,
    path: &'a str,
    query: Option<&'a str>,
    fragment: Option<&'a str>,
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let cut = |text: &'a str, at| text.split_once(at).map_or((text, None), |(before, after)| (before, Some(after)));
        let (protocol, rest) = trimmed(text).split_once(':')?;
        let protocol = PROTOCOLS.into_iter().find(|known| known.eq_ignore_ascii_case(protocol))?;
        let (rest, fragment) = cut(rest, '#');
        let (authority, file) = rest.strip_prefix("//").map_or((None, rest), |rest| {
            let (authority, file) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
            (Some(authority), file)
        });
        let (user, address) = match cut(authority.unwrap_or_default(), '@') {
            (user, Some(address)) => (Some(user), address),
            (address, None) => (None, address),
        };
        let host_length = if address.starts_with('[') { Some(address.find(']')? + 1) } else { address.find(':') };
        let (host, port) = address.split_at(host_length.unwrap_or(address.len()));
        let (path, query) = cut(file, '?');
        let has_valid_port = matches!(port, "" | ":") || port.strip_prefix(':')?.parse::<u32>().is_ok();
        has_valid_port.then_some(Self { protocol, authority, user, host, file, path, query, fragment })
    }
}
