//! The three notations that clients use.

use std::path::Path;

use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// With comments and trailing commas.
    Json,
    Toml,
    Yaml,
}

impl Format {
    pub fn of(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("toml") => Self::Toml,
            Some("yaml" | "yml") => Self::Yaml,
            _ => Self::Json,
        }
    }

    /// The error says what is wrong and where, and quotes no value, since these files hold secrets.
    pub fn parse(self, text: &str) -> Result<Value, String> {
        let text = text.trim_start_matches('\u{feff}');
        match self {
            _ if text.trim().is_empty() => Ok(Value::Null),
            Self::Json => {
                jsonc_parser::parse_to_serde_value(text, &Default::default()).map_err(|error| error.to_string())
            }
            Self::Toml => toml::from_str(text).map_err(|error| {
                let line = text[..error.span().unwrap_or_default().start].matches('\n').count() + 1;
                format!("{} on line {line}", error.message())
            }),
            Self::Yaml => serde_saphyr::from_str(text).map_err(|error| error.without_snippet().to_string()),
        }
    }
}
