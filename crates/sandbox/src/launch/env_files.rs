//! Gives a server the variables in the files that its launcher's `--env-file` names.

use std::collections::BTreeMap;

use toolweir_paths::{absolute, expand};
use toolweir_policy::config::credentials;
use toolweir_policy::config::package::env_file::{self, EnvFileError};

use super::grants::GrantHistory;
use crate::backend::Backend;
use crate::error::LaunchError;
use crate::program::invocation::Invocation;
use crate::read_untrusted;
use crate::spec::{FileAccess, PathGrant};

const LONGEST_FILE: u64 = 256 << 10;

/// A later file outranks an earlier one. Returns the secrets among the values.
pub fn load(
    files: &[String],
    invocation: &mut Invocation,
    history: &GrantHistory,
    backend: Option<Backend>,
) -> Result<Vec<String>, LaunchError> {
    let mut added = BTreeMap::new();
    for file in files {
        let file = absolute(&expand(file)?, &invocation.cwd);
        let refused = |problem| LaunchError::EnvFile { file: file.clone(), problem };
        let grant = [PathGrant::new(file.clone(), FileAccess::Read).ok_or_else(|| refused(EnvFileError::Unreadable))?];
        // A server could put a link to another project's secrets in its place.
        if let Some(backend) = backend {
            history.check(&grant, backend.guarantees())?;
            history.record(&grant)?;
        }
        let text = read_untrusted(&grant[0].real, LONGEST_FILE).and_then(|bytes| String::from_utf8(bytes).ok());
        let text = text.ok_or_else(|| refused(EnvFileError::Unreadable))?;
        added.extend(env_file::read(&text, &invocation.env).map_err(refused)?);
    }
    let secrets = added
        .iter()
        .flat_map(|(name, value)| credentials::in_value(name, value).into_iter().map(|span| value[span].to_owned()));
    let secrets = secrets.filter(|secret| credentials::is_distinctive(secret)).collect();
    invocation.env.extend(added);
    Ok(secrets)
}
