//! A certificate's subject as Java prints it (RFC 2253), and Kafka's `ssl.principal.mapping.rules` over that.

use regex::Regex;

use super::Principal;

const VERSION_TAG: u8 = 0xa0;
/// The attributes that have a keyword, by the bytes of their object identifier.
const KEYWORDS: &[(&[u8], &str)] = &[
    (&[0x55, 4, 3], "CN"),
    (&[0x55, 4, 6], "C"),
    (&[0x55, 4, 7], "L"),
    (&[0x55, 4, 8], "ST"),
    (&[0x55, 4, 9], "STREET"),
    (&[0x55, 4, 10], "O"),
    (&[0x55, 4, 11], "OU"),
    (&[9, 0x92, 0x26, 0x89, 0x93, 0xf2, 0x2c, 0x64, 1, 1], "UID"),
    (&[9, 0x92, 0x26, 0x89, 0x93, 0xf2, 0x2c, 0x64, 1, 25], "DC"),
];

pub(crate) struct MappingRules(Vec<Rule>);

enum Rule {
    Default,
    Replace { pattern: Regex, replacement: String, case: String },
}

impl MappingRules {
    /// Reads a list of `DEFAULT` and `RULE:pattern/replacement/`, the latter with an optional `L` or `U`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let syntax = Regex::new(r"^(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,\s*|$)");
        let (syntax, group) = (syntax.expect("it is valid"), Regex::new(r"\$(\d+)|\\(.)").expect("it is valid"));
        let (mut rules, mut rest) =
            (Vec::new(), Some(text.trim()).filter(|text| !text.is_empty()).unwrap_or("DEFAULT"));
        while !rest.is_empty() {
            let rule =
                syntax.captures(rest).ok_or(format!("{rest:?} is neither DEFAULT nor RULE:pattern/replacement/"))?;
            rest = &rest[rule[0].len()..];
            let Some(pattern) = rule.get(1) else {
                rules.push(Rule::Default);
                continue;
            };
            let pattern = Regex::new(&format!("^(?:{})$", pattern.as_str())).map_err(|error| error.to_string())?;
            let respell = |found: &regex::Captures| match found.get(1) {
                Some(number) => format!("${{{}}}", number.as_str()),
                None => found[2].replace('$', "$$"),
            };
            let replacement = group.replace_all(&rule[2], respell).into_owned();
            rules.push(Rule::Replace { pattern, replacement, case: rule[3].to_owned() });
        }
        Ok(Self(rules))
    }

    /// The error says why this certificate names nobody.
    pub fn principal(&self, certificate: &[u8]) -> Result<Principal, String> {
        let subject = subject(certificate).ok_or("the certificate's subject cannot be read")?;
        match self.apply(&subject) {
            Some(name) if !name.is_empty() => Ok(Principal::User(name.into())),
            _ => Err(format!("ssl.principal.mapping.rules gives no name for the subject {subject:?}")),
        }
    }

    fn apply(&self, subject: &str) -> Option<String> {
        self.0.iter().find_map(|rule| {
            let Rule::Replace { pattern, replacement, case } = rule else { return Some(subject.to_owned()) };
            let mut name = String::new();
            pattern.captures(subject)?.expand(replacement, &mut name);
            Some(match case.as_str() {
                "L" => name.to_lowercase(),
                "U" => name.to_uppercase(),
                _ => name,
            })
        })
    }
}

/// One DER value.
struct Element<'a> {
    tag: u8,
    contents: &'a [u8],
    whole: &'a [u8],
}

/// The values that `bytes` is a series of.
fn elements(mut bytes: &[u8]) -> Option<Vec<Element<'_>>> {
    let mut found = Vec::new();
    while let [tag, first, rest @ ..] = bytes {
        let (length, rest) = match *first {
            short @ 0..=0x7f => (usize::from(short), rest),
            long @ 0x81..=0x83 => {
                let (digits, rest) = rest.split_at_checked(usize::from(long & 0x7f))?;
                (digits.iter().fold(0, |length, digit| length << 8 | usize::from(*digit)), rest)
            }
            _ => return None,
        };
        let (contents, rest) = rest.split_at_checked(length)?;
        found.push(Element { tag: *tag, contents, whole: &bytes[..bytes.len() - rest.len()] });
        bytes = rest;
    }
    bytes.is_empty().then_some(found)
}

fn subject(certificate: &[u8]) -> Option<String> {
    let signed = elements(elements(certificate)?.first()?.contents)?;
    let fields = elements(signed.first()?.contents)?;
    // Before it come the serial number, the algorithm, the issuer and the validity.
    let subject = fields.iter().skip_while(|field| field.tag == VERSION_TAG).nth(4)?;
    let part =
        |set: &Element| Some(elements(set.contents)?.iter().map(attribute).collect::<Option<Vec<_>>>()?.join("+"));
    Some(elements(subject.contents)?.iter().rev().map(part).collect::<Option<Vec<_>>>()?.join(","))
}

fn attribute(pair: &Element) -> Option<String> {
    let [identifier, value] = &elements(pair.contents)?[..] else { return None };
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == identifier.contents).map(|(_, keyword)| *keyword);
    // UTF8String, PrintableString, T61String and IA5String.
    let text = str::from_utf8(value.contents).ok().filter(|_| [0x0c, 0x13, 0x14, 0x16].contains(&value.tag));
    let hex = || value.whole.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    Some(match (keyword, text) {
        (Some(keyword), Some(text)) => format!("{keyword}={}", escape(text)),
        (Some(keyword), None) => format!("{keyword}=#{}", hex()),
        (None, _) => format!("{}=#{}", dotted(identifier.contents)?, hex()),
    })
}

fn escape(text: &str) -> String {
    let inner = text.len() - text.trim_start_matches(' ').len()..text.trim_end_matches(' ').len();
    let one = |(position, character): (usize, char)| match character {
        _ if character.is_ascii_control() => format!("\\{:02x}", character as u8),
        _ if ",=+<>#;\"\\".contains(character) || !inner.contains(&position) => format!("\\{character}"),
        _ => character.to_string(),
    };
    text.char_indices().map(one).collect()
}

fn dotted(identifier: &[u8]) -> Option<String> {
    let arc = |digits: &[u8]| {
        digits.iter().try_fold(0u128, |arc, digit| Some(arc.checked_mul(128)? | u128::from(digit & 0x7f)))
    };
    let arcs = identifier.split_inclusive(|digit| digit & 0x80 == 0).map(arc).collect::<Option<Vec<_>>>()?;
    let (both, rest) = arcs.split_first()?;
    let first = (both / 40).min(2);
    Some([first, both - 40 * first].iter().chain(rest).map(u128::to_string).collect::<Vec<_>>().join("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
        let contents = parts.concat();
        [&[tag, 0x82][..], &(contents.len() as u16).to_be_bytes(), &contents].concat()
    }

    fn certificate(attributes: &[(&[u8], &str)]) -> Vec<u8> {
        let part = |(identifier, text): &(&[u8], &str)| {
            let value = [&[0x0c, text.len() as u8], text.as_bytes()].concat();
            der(0x31, &[&der(0x30, &[&der(6, &[identifier]), &value])])
        };
        let (empty, name) = (der(0x30, &[]), der(0x30, &[&attributes.iter().flat_map(part).collect::<Vec<_>>()]));
        der(0x30, &[&der(0x30, &[&der(VERSION_TAG, &[]), &empty, &empty, &empty, &empty, &name])])
    }

    #[test]
    fn a_subject_reads_as_java_prints_it() {
        let email: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 9, 1];
        let certificate = certificate(&[(&[0x55, 4, 10], " Acme, Inc."), (email, "a"), (&[0x55, 4, 3], "zoë\n")]);
        assert_eq!(subject(&certificate).unwrap(), r"CN=zoë\0a,1.2.840.113549.1.9.1=#0c0161,O=\ Acme\, Inc.");
    }

    #[test]
    fn a_damaged_or_nameless_certificate_gives_no_principal() {
        let (rules, whole) = (MappingRules::parse("").unwrap(), certificate(&[(&[0x55, 4, 3], "alice")]));
        assert_eq!(rules.principal(&whole), Ok(Principal::User("CN=alice".into())));
        assert!(rules.principal(&certificate(&[])).is_err());
        for position in 0..whole.len() {
            assert!(rules.principal(&whole[..position]).is_err());
            for byte in [0, 0x7f, 0x83, 0xff] {
                let mut changed = whole.clone();
                changed[position] = byte;
                drop(rules.principal(&changed));
            }
        }
    }

    #[test]
    fn the_first_rule_that_matches_the_whole_subject_applies() {
        let rules = r"RULE:^CN=(.*?),OU=Services.*$/$1/, RULE:CN=(.*?),OU=(.*?)/$1_at\/$2/L,RULE:CN=x/y/U";
        let rules = MappingRules::parse(rules).unwrap();
        assert_eq!(rules.apply("CN=Billing,OU=Services,O=Acme").unwrap(), "Billing");
        assert_eq!(rules.apply("CN=Ann,OU=Staff").unwrap(), "ann_at/staff");
        assert_eq!(rules.apply("CN=x").unwrap(), "Y");
        assert_eq!(rules.apply("CN=xx"), None);
        assert!(MappingRules::parse("RULE:a/b").is_err() && MappingRules::parse("RULE:(/b/").is_err());
    }
}
