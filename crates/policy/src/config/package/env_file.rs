//! The variables in a file that `--env-file` names.

use std::collections::BTreeMap;

use crate::config::variables;

/// These choose which code a runtime loads. Such a file is not pinned, and a server may be able to write it.
const LOADS_CODE: [&str; 18] = [
    "PYTHONPATH",
    "PYTHONHOME",
    "PYTHONPLATLIBDIR",
    "PYTHONSTARTUP",
    "PYTHONUSERBASE",
    "PYTHONPYCACHEPREFIX",
    "PYTHONWARNINGS",
    "PYTHONBREAKPOINT",
    "PYTHONINSPECT",
    "NODE_OPTIONS",
    "NODE_PATH",
    "BUN_OPTIONS",
    "BASH_ENV",
    "OPENSSL_CONF",
    "GCONV_PATH",
    "LD_PRELOAD",
    "LD_AUDIT",
    "LD_LIBRARY_PATH",
];

/// References can double a value with each line.
const LONGEST_VALUE: usize = 64 << 10;

/// No text quotes the file, which holds secrets.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum EnvFileError {
    #[error("is missing, or is no text file. Create it, or correct `--env-file`")]
    Unreadable,
    #[error("has a line that is not `NAME=value`, or a quote that is not closed. Correct line {0}")]
    BadLine(usize),
    #[error(
        "sets {0}, which chooses the code that runs and so must be reviewed. Set that variable in the server's `env`"
    )]
    LoadsCode(String),
}

/// What `text` adds to the variables that are `set`, which stay as they are.
///
/// `$NAME` stands for one of those or for an earlier line's, and never for one of the gateway's.
pub fn read(text: &str, set: &BTreeMap<String, String>) -> Result<BTreeMap<String, String>, EnvFileError> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let (mut rest, mut added) = (text.trim_start(), BTreeMap::new());
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        let bad_line = || EnvFileError::BadLine(text[..start].matches('\n').count() + 1);
        if !rest.starts_with('#') {
            let (name, value) = rest.trim_start_matches("export ").split_once('=').ok_or_else(bad_line)?;
            let name = name.trim_matches([' ', '\t']);
            let is_name = !name.is_empty() && name.chars().all(|letter| is_in_name(letter) || letter == '.');
            let lookup = |name: &str| set.get(name).or(added.get(name)).cloned();
            let (value, after) = value_at(value, lookup).filter(|_| is_name).ok_or_else(bad_line)?;
            rest = after;
            if !set.contains_key(name) {
                added.entry(name.to_owned()).or_insert(value);
            }
        }
        rest = rest.split_once('\n').map_or("", |(_, next)| next.trim_start());
    }
    let loads_code = |name: &&String| LOADS_CODE.contains(&name.as_str()) || name.starts_with("DYLD_");
    match added.keys().find(loads_code) {
        Some(name) => Err(EnvFileError::LoadsCode(name.clone())),
        None => Ok(added),
    }
}

/// The value that `text` starts with, and what follows it: a comment, the line's end or nothing.
fn value_at(text: &str, lookup: impl Fn(&str) -> Option<String>) -> Option<(String, &str)> {
    let (mut value, mut quote, mut rest) = (String::new(), None, text);
    loop {
        let unspaced = rest.trim_start_matches([' ', '\t']);
        let is_comment = unspaced.starts_with('#') && unspaced.len() < rest.len();
        if quote.is_none() && (unspaced.is_empty() || unspaced.starts_with('\n') || is_comment) {
            return (value.len() <= LONGEST_VALUE && !value.contains('\0')).then_some((value, unspaced));
        }
        let mut letters = if rest.len() == text.len() { unspaced } else { rest }.chars();
        match (quote, letters.next().filter(|_| value.len() <= LONGEST_VALUE)?) {
            (Some(open), letter) if letter == open => quote = None,
            (Some('\''), letter) => value.push(letter),
            (None, letter @ ('\'' | '"')) => quote = Some(letter),
            (_, '\\') => value.push(letters.next().map(|letter| if letter == 'n' { '\n' } else { letter })?),
            (_, '$') => {
                let after = letters.as_str();
                let braced = after.starts_with('{').then(|| after.find('}').map(|end| end + 1));
                let end = braced.unwrap_or(after.find(|letter| !is_in_name(letter)).or(Some(after.len())))?;
                let reference = format!("${{{}}}", after[..end].trim_matches(['{', '}']));
                value +=
                    &if end == 0 { "$".into() } else { variables::expand(&reference, &lookup).unwrap_or_default() };
                letters = after[end..].chars();
            }
            (_, letter) => value.push(letter),
        }
        rest = letters.as_str();
    }
}

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}
