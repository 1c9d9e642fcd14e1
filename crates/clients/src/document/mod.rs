//! Reads JSON, TOML and YAML as one kind of value, and writes changes back into the original text.

pub(crate) mod patch;
mod rewrite;
pub(crate) mod values;

use std::path::Path;

use serde_json::Value;

/// The notation of a client's file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileFormat {
    /// With comments and trailing commas.
    Json,
    Toml,
    Yaml,
}

/// What the user must mend in a client's file. It quotes no value, since these files hold secrets.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DocumentError {
    /// The parser's account of what is wrong, and where.
    #[error("{0}")]
    Syntax(String),
    #[error("its layout cannot be edited safely: save it with LF or CRLF line ends, and try again")]
    LineEnds,
    #[error("its layout cannot be edited safely: look for a key that appears twice, remove one, and try again")]
    Layout,
}

impl FileFormat {
    /// Tells the format by the file's extension.
    pub fn of(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("toml") => Self::Toml,
            Some("yaml" | "yml") => Self::Yaml,
            _ => Self::Json,
        }
    }

    /// Reads a file's text. An empty file reads as `null`.
    pub fn parse(self, text: &str) -> Result<Value, DocumentError> {
        let text = text.trim_start_matches('\u{feff}');
        let parsed = match self {
            _ if text.trim().is_empty() => Ok(Value::Null),
            Self::Json => {
                jsonc_parser::parse_to_serde_value(text, &Default::default()).map_err(|error| error.to_string())
            }
            Self::Toml => toml::from_str(text).map_err(|error| {
                let line = text[..error.span().unwrap_or_default().start].matches('\n').count() + 1;
                format!("{} on line {line}", error.message())
            }),
            Self::Yaml => serde_saphyr::from_str(text).map_err(|error| error.without_snippet().to_string()),
        };
        parsed.map_err(DocumentError::Syntax)
    }
}
