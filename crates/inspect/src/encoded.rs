//! Finds stretches of base64, hex, percent-encoding and `\u` escapes that decode to text.

use std::ops::Range;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use toolweir_wire::block::Block;

/// Calls `found` with each encoded stretch and what it decodes to. Its time is linear in `text`.
pub fn each_decoding(text: &[u8], found: impl FnMut(Range<usize>, &[u8])) {
    each_decoding_in(text, long_runs(text), found);
}

/// Returns the unbroken runs that could be base64, hex or a token, in order.
pub fn long_runs(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let runs = std::iter::successors(next_long_run(text, 0), |run| next_long_run(text, run.end));
    // Encoded text has digits or capitals throughout; most long runs are names and paths, which have few.
    runs.filter(|run| digits_and_capitals(&text[run.clone()]) >= 4)
}

/// Like `each_decoding`, for a caller that has the `long_runs` already.
pub fn each_decoding_in(
    text: &[u8],
    runs: impl IntoIterator<Item = Range<usize>>,
    mut found: impl FnMut(Range<usize>, &[u8]),
) {
    for run in runs {
        decode_run(&text[run.clone()], |decoded| found(run.clone(), decoded));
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
pub const SHORTEST_RUN: usize = 16;
const SHORTEST_HEX: usize = 24;

/// The six bits that each character of either base64 alphabet stands for.
const SEXTETS: [u8; 256] = {
    let (mut sextets, mut position) = ([0; 256], 0);
    while position < 64 {
        sextets[b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"[position] as usize] =
            position as u8;
        position += 1;
    }
    (sextets[b'-' as usize], sextets[b'_' as usize]) = (62, 63);
    sextets
};

/// Returns a bit for each character of either base64 alphabet.
#[inline]
fn base64_in(block: Block) -> u64 {
    block.ascii_letters() | block.within(b'/'..=b'9') | block.any_of(*b"+-_")
}

fn base64_length(text: &[u8]) -> usize {
    let mut length = 0;
    loop {
        let more = base64_in(Block::of(&text[length..])).trailing_ones() as usize;
        length += more;
        if more < Block::BYTES {
            return length;
        }
    }
}

/// Returns a bit for each place from which a run of the least length lies within the block.
#[inline]
pub fn run_starts(block: Block) -> u64 {
    [1, 2, 4, 8].into_iter().fold(base64_in(block), |run, shift| run & run >> shift)
}

fn next_long_run(text: &[u8], from: usize) -> Option<Range<usize>> {
    // The blocks overlap, so that the first characters of each run lie within one.
    let mut starts = (from..=text.len().checked_sub(SHORTEST_RUN)?).step_by(Block::BYTES - SHORTEST_RUN);
    let start = starts.find_map(|at| {
        let long = run_starts(Block::of(&text[at..]));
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

/// Counts the digits and capitals among the first 255 bytes.
fn digits_and_capitals(run: &[u8]) -> u8 {
    run[..run.len().min(255)].iter().map(|byte| u8::from(byte.is_ascii_digit() | byte.is_ascii_uppercase())).sum()
}

fn decode_run(run: &[u8], mut found: impl FnMut(&[u8])) {
    const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent);
    const BASE64: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::STANDARD, LENIENT);
    if digits_and_capitals(run) < 6 {
        return;
    }
    let unpadded = &run[..run.len() - run.iter().rev().take_while(|&&byte| byte == b'=').count()];
    let unwrapped: Vec<u8>;
    let run = if unpadded.len() > 60 && memchr::memchr(b'\n', unpadded).is_some() {
        unwrapped = unpadded.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
        &unwrapped
    } else {
        unpadded
    };
    // A label or a path may come first, so the encoding can start at any offset.
    for aligned in (0..4).map(|offset| &run[offset..]) {
        let stride = if aligned.len() > 256 { 4 } else { 1 };
        let last = aligned[..aligned.len() & !3].last_chunk();
        if aligned.as_chunks::<SAMPLE>().0.iter().step_by(stride).chain(last).any(reads_as_text) {
            let whole = &aligned[..aligned.len() - usize::from(aligned.len() % 4 == 1)];
            let standard = whole.iter().map(|&byte| match byte {
                b'-' => b'+',
                b'_' => b'/',
                _ => byte,
            });
            if let Ok(decoded) = BASE64.decode(standard.collect::<Vec<_>>()) {
                found(&decoded);
            }
        }
    }
    if run.len() < SHORTEST_HEX {
        return;
    }
    for digits in run.split(|byte| !byte.is_ascii_hexdigit()).filter(|digits| digits.len() >= SHORTEST_HEX) {
        for aligned in [digits, &digits[1..]] {
            let decoded = hex::decode(&aligned[..aligned.len() & !1]).unwrap_or_default();
            if decoded.chunks_exact(10).any(is_text) {
                found(&decoded);
            }
        }
    }
}

/// Whether a sample of base64 decodes to text. Every long name in a program gets here, so unlike a library's decoder
/// this stops at the first four characters that do not.
fn reads_as_text(sample: &[u8; SAMPLE]) -> bool {
    sample.as_chunks::<4>().0.iter().all(|four| {
        let bits = four.iter().fold(0, |bits, &byte| bits << 6 | u32::from(SEXTETS[usize::from(byte)]));
        bits & 0x80_8080 == 0 && is_text(&bits.to_be_bytes()[1..])
    })
}

fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
}

/// Returns the ASCII character that a leading `%41`, `\u0041` or `\/` stands for, and the length of the escape.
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

/// Returns where in `word` each byte of `decoded` starts, and where the last ends, if `word` is `decoded` with escapes.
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
