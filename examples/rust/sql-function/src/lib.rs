//! Scalar functions for SQL, which `cards.sql` uses.

use skidway_sdk::Module;

/// Whether a card number passes Luhn's check. Spaces do not count.
fn is_card_number(number: String) -> bool {
    let digits: Option<Vec<_>> = number.chars().filter(|c| *c != ' ').rev().map(|c| c.to_digit(10)).collect();
    let weighed = |(place, digit): (usize, &u32)| if place % 2 == 0 { *digit } else { digit * 2 / 10 + digit * 2 % 10 };
    digits.is_some_and(|digits| digits.len() >= 12 && digits.iter().enumerate().map(weighed).sum::<u32>() % 10 == 0)
}

/// Hides all digits but the last few: four, if that is NULL.
fn mask(text: String, shown: Option<i32>) -> String {
    let mut hidden = text.chars().filter(char::is_ascii_digit).count() as i64 - i64::from(shown.unwrap_or(4));
    let hide = |c: char| {
        hidden -= i64::from(c.is_ascii_digit());
        if c.is_ascii_digit() && hidden >= 0 { '*' } else { c }
    };
    text.chars().map(hide).collect()
}

pub fn module() -> Module {
    Module::new().function("is_card_number", is_card_number).function("mask", mask)
}

skidway_sdk::export!(module);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_checked_and_masked() {
        assert!(is_card_number("4242 4242 4242 4242".into()) && !is_card_number("4242 4242 4242 4243".into()));
        assert_eq!(mask("4242 4242 42".into(), None), "**** **42 42");
    }
}
