//! Java's `.properties` syntax, as `java.util.Properties::load` reads it.
//!
//! Two things are kinder than Java: a byte-order mark is skipped, and a file that is valid UTF-8 is read as UTF-8.
//! Any other file is Latin-1.

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

#[derive(Debug, PartialEq, Eq)]
pub struct Property {
    /// Where the property begins, from 1.
    pub line: usize,
    pub name: String,
    pub value: String,
}

/// The error is a line and a cause.
pub fn parse(bytes: &[u8]) -> Result<Vec<Property>, (usize, String)> {
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        return Err((1, "the file is UTF-16; save it as UTF-8".to_owned()));
    }
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let text = str::from_utf8(bytes).map_or_else(|_| bytes.iter().copied().map(char::from).collect(), str::to_owned);
    let text = text.replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches(BLANKS)).zip(1..);
    let mut properties = Vec::new();
    while let Some((mut part, line)) = lines.next() {
        if part.starts_with(['#', '!']) {
            continue;
        }
        let mut joined = String::new();
        while (part.len() - part.trim_end_matches('\\').len()) % 2 == 1 {
            joined.push_str(&part[..part.len() - 1]);
            part = lines.next().map_or("", |(next, _)| next);
        }
        joined.push_str(part);
        if !joined.is_empty() {
            let (name, value) = split(&joined);
            let unescaped = |text| unescape(text).map_err(|cause| (line, cause));
            properties.push(Property { line, name: unescaped(name)?, value: unescaped(value)? });
        }
    }
    Ok(properties)
}

/// The name ends at the first `=`, `:` or blank that is not escaped.
fn split(line: &str) -> (&str, &str) {
    let mut escaped = false;
    let end = line.find(|c| {
        let ends = !escaped && (c == '=' || c == ':' || BLANKS.contains(&c));
        escaped = !escaped && c == '\\';
        ends
    });
    let (name, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (name, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS))
}

/// Works in UTF-16, because `\u` escapes spell characters beyond U+FFFF as two halves.
fn unescape(text: &str) -> Result<String, String> {
    let mut units = Vec::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let c = match (c == '\\').then(|| chars.next()).flatten() {
            None => c,
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('f') => '\x0c',
            Some('u') => {
                let digits: String = chars.by_ref().take(4).collect();
                let well_formed = digits.len() == 4 && digits.chars().all(|digit| digit.is_ascii_hexdigit());
                let unit = u16::from_str_radix(&digits, 16).ok().filter(|_| well_formed);
                units.push(unit.ok_or_else(|| format!("\\u must be followed by four hex digits, not {digits:?}"))?);
                continue;
            }
            Some(other) => other,
        };
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).map_err(|_| "a \\u escape is half of a surrogate pair".to_owned())
}
