//! Finds stretches of base64, hex, percent-encoding and `\u` escapes that decode to text.

use std::ops::Range;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use toolweir_wire::block::Block;

/// Calls `found` with each encoded stretch and what it decodes to. Its time is linear in `text`.
pub fn each_decoding(text: &[u8], mut found: impl FnMut(Range<usize>, &[u8])) {
    let mut from = 0;
    while let Some(run) = next_long_run(text, from) {
        decode_run(&text[run.clone()], |decoded| found(run.clone(), decoded));
        from = run.end;
    }
    let mut from = 0;
    for at in memchr::memchr2_iter(b'%', b'\\', text) {
        if at >= from && escape(&text[at..]).is_some() {
            let word = word_around(text, at, from);
            from = word.end;
            found(word.clone(), &unescaped(&text[word]));
        }
    }
}

const SAMPLE: usize = 16;
const SHORTEST_RUN: usize = 16;

/// A bit for each character of either base64 alphabet, at the start of `text`.
#[inline]
fn base64_in(text: &[u8]) -> u64 {
    let block = Block::of(text);
    block.ascii_letters() | block.within(b'/'..=b'9') | block.any_of(*b"+-_")
}

fn base64_length(text: &[u8]) -> usize {
    let mut length = 0;
    loop {
        let more = base64_in(&text[length..]).trailing_ones() as usize;
        length += more;
        if more < Block::BYTES {
            return length;
        }
    }
}

fn next_long_run(text: &[u8], from: usize) -> Option<Range<usize>> {
    // The blocks overlap, so that the first characters of each run lie within one.
    let mut starts = (from..=text.len().checked_sub(SHORTEST_RUN)?).step_by(Block::BYTES - SHORTEST_RUN);
    let start = starts.find_map(|at| {
        let long = [1, 2, 4, 8].into_iter().fold(base64_in(&text[at..]), |run, shift| run & run >> shift);
        (long != 0).then(|| at + long.trailing_zeros() as usize)
    })?;
    let mut end = start;
    loop {
        let line = base64_length(&text[end..]);
        end += line;
        // Encoders wrap their output at 60, 64 or 76 columns.
        let wrap = [&b"\n"[..], b"\r\n"].into_iter().find(|wrap| text[end..].starts_with(wrap));
        match wrap.filter(|wrap| {
            matches!(line, 60 | 64 | 76) && base64_length(&text[end + wrap.len()..text.len().min(end + 3)]) > 0
        }) {
            Some(wrap) => end += wrap.len(),
            None => return Some(start..end + text[end..].iter().take(2).take_while(|&&byte| byte == b'=').count()),
        }
    }
}

fn decode_run(run: &[u8], mut found: impl FnMut(&[u8])) {
    const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent);
    const BASE64: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::STANDARD, LENIENT);
    // Encoded text has digits or capitals throughout; most long runs are names and paths, which have few.
    if run.iter().take(256).filter(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase()).count() < 6 {
        return;
    }
    let standard = |&byte: &u8| match byte {
        b'-' => Some(b'+'),
        b'_' => Some(b'/'),
        b'\r' | b'\n' | b'=' => None,
        _ => Some(byte),
    };
    let run: Vec<u8> = run.iter().filter_map(standard).collect();
    // A label or a path may come first, so the encoding can start at any offset.
    for aligned in (0..4).map(|offset| &run[offset..]) {
        let reads_as_text = |sample: &[u8]| {
            let mut decoded = [0; 15];
            BASE64.decode_slice(sample, &mut decoded).is_ok_and(|length| is_text(&decoded[..length]))
        };
        let stride = if aligned.len() > 256 { 4 } else { 1 };
        if aligned.chunks_exact(SAMPLE).step_by(stride).any(reads_as_text) {
            let whole = &aligned[..aligned.len() - usize::from(aligned.len() % 4 == 1)];
            BASE64.decode(whole).iter().for_each(|decoded| found(decoded));
        }
    }
    for digits in run.split(|byte| !byte.is_ascii_hexdigit()).filter(|digits| digits.len() >= 24) {
        for aligned in [digits, &digits[1..]] {
            let decoded = hex::decode(&aligned[..aligned.len() & !1]).unwrap_or_default();
            if decoded.chunks_exact(10).any(is_text) {
                found(&decoded);
            }
        }
    }
}

fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
}

/// The ASCII character that a leading `%41`, `\u0041` or `\/` stands for, and the length of the escape.
fn escape(text: &[u8]) -> Option<(u8, usize)> {
    let (digits, length) = match text {
        [b'%', high, low, ..] => ([*high, *low], 3),
        [b'\\', b'u', b'0', b'0', high, low, ..] => ([*high, *low], 6),
        [b'\\', b'/', ..] => return Some((b'/', 2)),
        _ => return None,
    };
    let mut byte = [0];
    hex::decode_to_slice(digits, &mut byte).ok()?;
    Some((byte[0], length))
}

fn word_around(text: &[u8], at: usize, floor: usize) -> Range<usize> {
    let is_word = |byte: &&u8| byte.is_ascii_graphic() && !b"\"'<>&?".contains(byte);
    at - text[floor..at].iter().rev().take_while(is_word).count()..at + text[at..].iter().take_while(is_word).count()
}

fn unescaped(word: &[u8]) -> Vec<u8> {
    characters(word).map(|(_, byte)| byte).collect()
}

/// Where in `word` each byte of `decoded` starts, and where the last ends, if `word` is `decoded` with escapes.
pub fn starts(word: &[u8], decoded: &[u8]) -> Option<Vec<usize>> {
    let is_same = characters(word).map(|(_, byte)| byte).eq(decoded.iter().copied());
    is_same.then(|| characters(word).map(|(start, _)| start).chain([word.len()]).collect())
}

fn characters(word: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (start, (byte, length)) = (next, escape(&word[next..]).or(word.get(next).map(|&byte| (byte, 1)))?);
        next += length;
        Some((start, byte))
    })
}
