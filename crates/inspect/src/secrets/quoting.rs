//! How a value is escaped where it stands, so that it means the same after a move.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::bytes::{LONGEST_WORD, suffix_while};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const ENTITIES: [(&str, &str); 5] = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&apos;")];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quoting {
    None,
    /// Inside an address.
    Percent,
    /// Between double quotes, as in JSON, TOML, YAML and most programming languages.
    Backslashes,
    Xml,
}

impl Quoting {
    pub const ALL: [Self; 4] = [Self::None, Self::Percent, Self::Backslashes, Self::Xml];

    /// Guesses the quoting of a value that follows `before`.
    pub fn after(before: &str) -> Self {
        let line = suffix_while(before.as_bytes(), LONGEST_WORD, |byte| byte != b'\n');
        let word = suffix_while(line, LONGEST_WORD, |byte| byte.is_ascii_graphic() && !b"\"'<>;".contains(&byte));
        let quotes = (0..line.len()).filter(|&at| line[at] == b'"' && !line[..at].ends_with(b"\\")).count();
        let is_quoted = line.ends_with(b"\"") || quotes % 2 == 1;
        match line.trim_ascii_start() {
            _ if super::values::has(word, "://") => Self::Percent,
            [b'<', ..] if is_quoted || line.ends_with(b">") => Self::Xml,
            _ if is_quoted => Self::Backslashes,
            _ => Self::None,
        }
    }

    /// Returns `spelling`, which stood under this quoting, as it must be written under `other`.
    pub fn respell(self, spelling: &str, other: Self) -> String {
        if self == other { spelling.into() } else { other.encode(&self.decode(spelling)) }
    }

    pub fn encode(self, value: &str) -> String {
        match self {
            Self::None => value.into(),
            Self::Percent => utf8_percent_encode(value, RESERVED).to_string(),
            Self::Backslashes => {
                let quoted = toolweir_wire::quote(value);
                quoted[1..quoted.len() - 1].into()
            }
            Self::Xml => ENTITIES.iter().fold(value.into(), |text, (plain, entity)| text.replace(plain, entity)),
        }
    }

    /// Undoes the escapes. A spelling with a faulty escape is taken as it stands.
    pub fn decode(self, spelling: &str) -> String {
        let decoded = match self {
            Self::None => None,
            Self::Percent => percent_decode_str(spelling).decode_utf8().ok().map(String::from),
            Self::Backslashes => {
                let string = toolweir_wire::Doc::parse(format!("\"{spelling}\"")).ok();
                string.and_then(|string| string.root().as_str().map(String::from))
            }
            Self::Xml => {
                Some(ENTITIES.iter().rfold(spelling.to_owned(), |text, (plain, entity)| text.replace(entity, plain)))
            }
        };
        decoded.unwrap_or_else(|| spelling.into())
    }
}
