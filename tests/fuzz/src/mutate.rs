//! Edits that know what lengths, numbers and words look like.

use std::ops::Range;

use fastrand::Rng;

/// Extremes as fixed-width integers and as varints.
const INTEGERS: [&[u8]; 8] = [
    b"\x7f\xff\xff\xff",
    b"\xff\xff\xff\xff",
    b"\x80\0\0\0",
    b"\x7f\xff\xff\xff\xff\xff\xff\xff",
    b"\x80\0\0\0\0\0\0\0",
    b"\xff\xff\xff\xff\x07",
    b"\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
];
const WORDS: [&str; 16] = [
    "",
    "0",
    "-1",
    "39",
    "256",
    "65536",
    "2147483647",
    "-2147483648",
    "4294967296",
    "9223372036854775807",
    "-9223372036854775808",
    "99999999999999999999999999999999999999999",
    "1e-2147483648",
    "1e400",
    "null",
    "İß\u{10ffff}",
];

/// Makes one edit, which may borrow from one of `seeds`.
pub fn mutate(random: &mut Rng, input: &mut Vec<u8>, seeds: &[Vec<u8>]) {
    let donor = &seeds[random.usize(..seeds.len())];
    let (few, word) = (stretch(random, input, 4), words(random, input, 1));
    let count = random.usize(1..8);
    let (place, new) = match random.u8(..12) {
        0 => (few.start..input.len(), Vec::new()),
        1 => (few, Vec::new()),
        2 => (few.start..few.start, vec![random.u8(..)]),
        3 => (few.start..few.start, input[stretch(random, input, 64)].to_vec()),
        4 => {
            let integer = INTEGERS[random.usize(..INTEGERS.len())];
            let replaced = if random.bool() { integer.len() } else { 1 };
            (few.start..input.len().min(few.start + replaced), integer.to_vec())
        }
        5 => (word, WORDS[random.usize(..WORDS.len())].into()),
        6 => (word, donor[words(random, donor, 1)].to_vec()),
        7 => (word.clone(), input[words(random, input, 1)].to_vec()),
        8 => (words(random, input, count), donor[words(random, donor, count)].to_vec()),
        9 => (few.start..input.len().min(few.start + 1), vec![random.u8(..4)]),
        _ => {
            (few.start..input.len().min(few.start + 1), vec![input.get(few.start).unwrap_or(&0) ^ 1 << random.u8(..8)])
        }
    };
    input.splice(place, new);
}

fn stretch(random: &mut Rng, bytes: &[u8], longest: usize) -> Range<usize> {
    let start = random.usize(..=bytes.len());
    start..bytes.len().min(start + random.usize(1..=longest))
}

/// `count` neighbouring words and what lies between them.
fn words(random: &mut Rng, bytes: &[u8], count: usize) -> Range<usize> {
    let is_word = |at: usize| bytes.get(at).is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    let starts: Vec<_> = (0..bytes.len()).filter(|&at| is_word(at) && !is_word(at.wrapping_sub(1))).collect();
    let Some(start) = random.choice(starts) else { return 0..0 };
    start..(start + 1..bytes.len()).filter(|&at| is_word(at - 1) && !is_word(at)).nth(count - 1).unwrap_or(bytes.len())
}
