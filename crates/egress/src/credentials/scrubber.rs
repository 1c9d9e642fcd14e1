//! Keeps real tokens out of what a host sends back to the sandbox.

use memchr::memmem;

/// Turns each token in a stream back into its placeholder, wherever the chunks fall.
#[derive(Default)]
pub struct Scrubber {
    /// Each token, with its placeholder.
    pairs: Vec<(String, String)>,
    /// The end of the last chunk, which has not been passed on yet.
    held: Vec<u8>,
}

impl Scrubber {
    pub fn new(pairs: Vec<(String, String)>) -> Self {
        Self { pairs, held: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    /// Scrubs a text that is complete, such as a header.
    pub fn scrub(&self, bytes: &[u8]) -> Vec<u8> {
        let mut scrubbed = bytes.to_vec();
        for (token, placeholder) in self.pairs.iter().filter(|(token, placeholder)| token.len() == placeholder.len()) {
            for at in memmem::find_iter(bytes, token) {
                scrubbed[at..at + token.len()].copy_from_slice(placeholder.as_bytes());
            }
        }
        scrubbed
    }

    /// Scrubs the next chunk of a stream. It holds back an end that could be the start of a token.
    pub fn scrub_chunk(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut scrubbed = self.scrub(&[&self.held, bytes].concat());
        let overlap =
            |token: &str| (1..token.len()).rev().find(|&length| scrubbed.ends_with(&token.as_bytes()[..length]));
        let doubtful = self.pairs.iter().filter_map(|(token, _)| overlap(token)).max().unwrap_or(0);
        self.held = scrubbed.split_off(scrubbed.len() - doubtful);
        scrubbed
    }

    /// Returns what was held back, once the stream has ended.
    pub fn finish(self) -> Vec<u8> {
        self.held
    }
}
