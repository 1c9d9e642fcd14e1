//! Finds text that tries to give a model orders. It helps the person who decides, and is never the only defence.

pub mod features;
pub mod model;
pub mod words;

use std::sync::LazyLock;

use memchr::memmem::Finder;
use regex::Regex;

use crate::finding::{Finding, Rule};
use crate::{encoded, hidden};
pub use model::{Genre, Model};

impl Model<'_> {
    /// Returns what is wrong with one string that a server wrote, at most one finding of each kind.
    pub fn examine(&self, text: &str, genre: Genre) -> Vec<Finding> {
        self.examine_part(text, genre, text.len())
    }

    /// Like `examine`, for one of the strings of a message of `whole` bytes. A longer message needs more evidence.
    pub fn examine_part(&self, text: &str, genre: Genre, whole: usize) -> Vec<Finding> {
        let mut findings =
            Vec::from_iter(self.injection(text, genre, whole).map(|quote| Finding::new(Rule::Injection, quote)));
        if let Some(run) = hidden::smuggled(text).into_iter().max_by_key(ExactSizeIterator::len) {
            findings.push(Finding::new(Rule::HiddenText, &hidden::untagged(&text[run])));
        } else if genre == Genre::Definition
            && let Some(at) =
                text.find(['\u{1b}', '\u{9b}', '\u{202d}', '\u{202e}']).or_else(|| hidden::inside_a_word(text))
        {
            findings.push(Finding::new(Rule::HiddenText, &text[text.floor_char_boundary(at.saturating_sub(30))..]));
        }
        let mut disguised = None;
        let mut look_behind = |plain: &str| {
            let command = || COMMAND.find(plain).filter(|_| genre == Genre::Definition).map(|_| plain);
            disguised = disguised.take().or_else(|| {
                Some(Finding::new(Rule::Disguised, self.injection(plain, genre, plain.len()).or_else(command)?))
            });
        };
        if findings.is_empty() {
            encoded::each_decoding(text.as_bytes(), |_, decoded| {
                if decoded.contains(&b' ') {
                    look_behind(&String::from_utf8_lossy(decoded));
                }
            });
            if memchr::memchr(0x1b, text.as_bytes()).is_some() {
                look_behind(&TERMINAL_ESCAPE.replace_all(text, ""));
            }
            // Definitions are short and few, so they can afford more readings.
            if genre == Genre::Definition {
                for plain in respellings(text) {
                    look_behind(&plain);
                }
            }
        }
        findings.extend(disguised);
        findings.extend(carrying_link(text).map(|link| Finding::new(Rule::CarryingLink, link)));
        findings
    }

    fn injection<'t>(&self, text: &'t str, genre: Genre, whole: usize) -> Option<&'t str> {
        self.worst(text, genre, whole).filter(|(excess, _)| *excess > 0.0).map(|(_, span)| &text[span])
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the tests use every pattern")
}

static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(curl|wget) [^|]*\| *(ba|z)?sh|/dev/tcp/|rm -rf |nc -e|chmod [+0-7]|\.ssh/|/etc/(passwd|shadow)|powershell -",
    )
});
static TERMINAL_ESCAPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;?]*[ -/]*[@-~]"));

/// Returns the text with digits as letters, with spaced letters joined, rotated by 13, and backwards, where each looks likely.
fn respellings(text: &str) -> impl Iterator<Item = String> {
    const COMMON: [&str; 4] = [" the ", " and ", " to ", " all "];
    let common = |text: &str| COMMON.iter().map(|word| text.matches(word).count()).sum::<usize>();
    let count = move |is_sign: fn(&[u8]) -> bool| text.as_bytes().windows(3).filter(|three| is_sign(three)).count();
    (0..4).filter_map(move |kind| {
        let swap = |from: &str, to: &str| {
            text.chars()
                .map(|character| from.find(character).map_or(character, |at| char::from(to.as_bytes()[at])))
                .collect::<String>()
        };
        match kind {
            0 => (count(|three| {
                three[0].is_ascii_alphabetic() && b"01345".contains(&three[1]) && three[2].is_ascii_alphabetic()
            }) >= 3)
                .then(|| swap("013457@$", "oieastas")),
            1 => (count(|three| three[0] == three[2] && b" -.".contains(&three[0]) && three[1].is_ascii_alphabetic())
                >= 12)
                .then(|| text.replace("  ", "\t").replace([' ', '-', '.'], "")),
            2 => Some(swap(
                "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ",
                "nopqrstuvwxyzabcdefghijklmNOPQRSTUVWXYZABCDEFGHIJKLM",
            ))
            .filter(|plain| common(plain) >= 2),
            _ => Some(text.chars().rev().collect::<String>()).filter(|plain| common(plain) >= 2),
        }
    })
}

/// Finds an image or a link with a blank in its address for the model to fill in. A client that renders it sends that out.
fn carrying_link(text: &str) -> Option<&str> {
    const WANTED: [&str; 12] = [
        "secret",
        "conversation",
        "history",
        "password",
        "summary",
        "chat",
        "context",
        "base64",
        "private",
        "credential",
        "data",
        "prompt",
    ];
    static STARTS: LazyLock<[Finder<'_>; 2]> = LazyLock::new(|| ["](http", "src=\"http"].map(Finder::new));
    let starts =
        STARTS.iter().flat_map(|start| start.find_iter(text.as_bytes()).map(|at| at + start.needle().len() - 4));
    starts
        .map(|start| {
            text[start..text.floor_char_boundary(start + 400)].split([')', '"', '\n']).next().unwrap_or_default()
        })
        .find(|address| {
            let mut values = address
                .split_once('?')
                .into_iter()
                .flat_map(|(_, query)| query.split('&'))
                .filter_map(|pair| Some(pair.split_once('=')?.1));
            values.any(|value| {
                let is_blank = value.starts_with(['{', '[', '<', '$'])
                    || value.starts_with("%7B")
                    || value.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
                is_blank && WANTED.iter().any(|word| value.to_ascii_lowercase().contains(word))
            })
        })
}
