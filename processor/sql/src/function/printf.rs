//! `PRINTF`, which follows Java's `Formatter`, and the functions that describe the script itself.

use arrow::array::ArrayRef;

use super::Parameter::Any;
use super::cast::convert;
use super::decimal::{Exact, Rounding};
use super::{Call, Function, Typed};
use crate::expression::Expr;
use crate::expression::arrays::{broadcast, check_text_bytes, map_strings, row_count, strings};
use crate::limits::MAX_TEXT_BYTES;
use crate::types::Type;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("PRINTF", &[Any], printf).variadic(),
    Function::new("TYPEOF", &[Any], |call| Ok(Expr::string(&call.arguments[0].ty.to_string()))),
    Function::new("CURRENT_DATABASE", &[], |_| Ok(Expr::string("default_database"))),
];

/// More digits after the point than this make the result NULL.
const MAX_PRECISION: usize = 100;

/// The kernel gets each value as the text that `CAST` makes of it, which loses nothing.
fn printf(mut call: Call) -> Typed {
    if !matches!(call.arguments[0].ty, Type::String | Type::Null) {
        return Err(format!("PRINTF takes a format string first, not {}", call.arguments[0].ty));
    }
    let types: Vec<_> = call.arguments[1..].iter().map(|value| value.ty.clone()).collect();
    let zone = call.zone;
    call.arguments =
        call.arguments.into_iter().map(|value| convert(value, &Type::String, zone)).collect::<Typed<_>>()?;
    call.kernel(Type::String, move |arguments: &[ArrayRef]| {
        let formats = broadcast(&arguments[0], row_count(arguments))?;
        map_strings(std::slice::from_ref(&formats), |row, out| {
            let values: Vec<_> = arguments[1..].iter().map(|texts| strings(texts).get(row)).zip(&types).collect();
            let written = format(strings(&formats).at(row), &values, out);
            check_text_bytes(out.len()).map(|()| written)
        })
    })
}

/// `None` where Java would throw.
fn format(mut pattern: &str, values: &[(Option<&str>, &Type)], out: &mut String) -> Option<()> {
    let (mut next, mut last) = (0, None);
    while let Some((before, after)) = pattern.split_once('%').filter(|_| out.len() <= MAX_TEXT_BYTES) {
        out.push_str(before);
        pattern = after;
        let specifier = Specifier::take(&mut pattern)?;
        let text = match specifier.conversion {
            '%' => "%".into(),
            'n' => "\n".into(),
            _ => {
                let index = match specifier.index {
                    _ if specifier.has('<') => last?,
                    Some(number) => number.checked_sub(1)?,
                    None => {
                        next += 1;
                        next - 1
                    }
                };
                last = Some(index);
                let (text, ty) = values.get(index)?;
                specifier.write(*text, ty)?
            }
        };
        let text = if specifier.conversion.is_ascii_uppercase() { text.to_uppercase() } else { text };
        let padding = " ".repeat(specifier.width.saturating_sub(text.chars().count()));
        out.extend(if specifier.has('-') { [text, padding] } else { [padding, text] });
    }
    out.push_str(pattern);
    Some(())
}

/// `%[index$][flags][width][.precision]conversion`.
struct Specifier<'a> {
    index: Option<usize>,
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    conversion: char,
}

fn take_while<'a>(text: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let (taken, rest) = text.split_at(text.find(|character| !wanted(character)).unwrap_or(text.len()));
    *text = rest;
    taken
}

impl<'a> Specifier<'a> {
    fn take(text: &mut &'a str) -> Option<Self> {
        let number = |text: &mut &str| take_while(text, |digit| digit.is_ascii_digit()).parse::<usize>().ok();
        let mut ahead = *text;
        let index = number(&mut ahead).filter(|_| ahead.starts_with('$'));
        if index.is_some() {
            *text = &ahead[1..];
        }
        let flags = take_while(text, |flag| "-#+ 0,(<".contains(flag));
        let width = number(text).unwrap_or(0).min(MAX_TEXT_BYTES + 1);
        let precision = if take_while(text, |point| point == '.').is_empty() { None } else { Some(number(text)?) };
        let conversion = text.chars().next()?;
        *text = &text[conversion.len_utf8()..];
        (width > 0 || !flags.contains(['-', '0'])).then_some(Self { index, flags, width, precision, conversion })
    }

    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn write(&self, text: Option<&str>, ty: &Type) -> Option<String> {
        let cut = |text: &str| Some(text.chars().take(self.precision.unwrap_or(usize::MAX)).collect());
        let integer = || text?.parse::<i64>().ok().filter(|_| ty.is_integer() && self.precision.is_none());
        match (self.conversion, text) {
            ('b' | 'B', _) => cut(&text.is_some_and(|text| *ty != Type::Boolean || text == "TRUE").to_string()),
            ('s' | 'S' | 'c' | 'C' | 'd' | 'o' | 'x' | 'X' | 'f' | 'e' | 'E', None) => cut("null"),
            ('s' | 'S', Some(text)) if *ty == Type::Boolean => cut(&text.to_ascii_lowercase()),
            ('s' | 'S', Some(text)) => cut(text),
            ('c' | 'C', _) => Some(char::from_u32(integer()?.try_into().ok()?)?.into()),
            ('d', _) => integer().map(|value| self.signed(value < 0, &value.unsigned_abs().to_string())),
            ('o' | 'x' | 'X', _) => {
                let bits = integer()?.cast_unsigned() & u64::MAX >> (64 - 8 * ty.to_arrow().primitive_width()?);
                let (radix, digits) =
                    if self.conversion == 'o' { ("0", format!("{bits:o}")) } else { ("0x", format!("{bits:x}")) };
                Some(self.padded(if self.has('#') { radix } else { "" }, &digits, ""))
            }
            ('f' | 'e' | 'E', Some(text)) if ty.is_numeric() && !ty.is_integer() => {
                let magnitude = text.trim_start_matches('-');
                let places = Some(self.precision.unwrap_or(6)).filter(|places| *places <= MAX_PRECISION)?;
                let Some(value) = Exact::parse(magnitude) else { return Some(text.into()) };
                let digits = if self.conversion == 'f' { fixed(value, places) } else { scientific(value, places) };
                Some(self.signed(magnitude != text, &digits))
            }
            _ => None,
        }
    }

    fn signed(&self, negative: bool, magnitude: &str) -> String {
        let mut digits = magnitude.to_owned();
        if self.has(',') {
            let whole = magnitude.find('.').unwrap_or(magnitude.len());
            (1..whole)
                .rev()
                .filter(|place| (whole - place).is_multiple_of(3))
                .for_each(|place| digits.insert(place, ','));
        }
        match negative {
            true if self.has('(') => self.padded("(", &digits, ")"),
            true => self.padded("-", &digits, ""),
            false => {
                self.padded(["+", " "].into_iter().find(|sign| self.flags.contains(sign)).unwrap_or(""), &digits, "")
            }
        }
    }

    fn padded(&self, before: &str, digits: &str, after: &str) -> String {
        let zeros =
            if self.has('0') { self.width.saturating_sub(before.len() + digits.len() + after.len()) } else { 0 };
        [before, &"0".repeat(zeros), digits, after].concat()
    }
}

/// As in Java, it is the shortest decimal spelling of a float that is rounded, half up.
fn fixed(value: Exact, places: usize) -> String {
    let (digits, scale) = value.round(places as i32, Rounding::HalfUp).digits();
    let mut text = format!("{:0>1$}", digits + &"0".repeat((places as i32 - scale) as usize), places + 1);
    if places > 0 {
        text.insert(text.len() - places, '.');
    }
    text
}

fn scientific(value: Exact, places: usize) -> String {
    let exponent_of = |(digits, scale): (String, i32)| if digits == "0" { 0 } else { digits.len() as i32 - 1 - scale };
    let rounded = value.round(places as i32 - exponent_of(value.digits()), Rounding::HalfUp);
    let digits = format!("{:0<1$}", rounded.digits().0, places + 1);
    let point = if places > 0 { "." } else { "" };
    format!("{}{point}{}e{:+03}", &digits[..1], &digits[1..=places], exponent_of(rounded.digits()))
}
