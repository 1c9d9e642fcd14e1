//! The ways in which a call can expose a secret.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolweir_wire::Digest;

use super::withheld::{EditObstacle, SearchGap, WithheldSecret};

/// Something that a call would do to one secret, and that the user must agree to.
pub struct Risk {
    pub secret: Arc<WithheldSecret>,
    pub harm: Harm,
}

/// The gravest comes first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    /// The secret goes to the called server, and into this file if the call names one.
    GoesTo(Option<PathBuf>),
    /// Git would have it in the next commit.
    Staged,
    /// It stays in its file, but is cut or ends up in a line that the file does not have.
    ChangesLine,
    /// Its file would no longer show that it is a secret.
    LosesMark,
    /// Nobody knows what an edit of its file would do.
    Untried(EditObstacle),
}

/// Files that a call would change, move or stage, and that could not be searched for secrets.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Unsearched {
    pub path: PathBuf,
    pub gap: SearchGap,
}

impl Risk {
    pub fn to_each(secrets: impl IntoIterator<Item = Arc<WithheldSecret>>, harm: Harm) -> impl Iterator<Item = Self> {
        secrets.into_iter().map(move |secret| Self { secret, harm: harm.clone() })
    }

    /// Identifies what would happen to which secret, for binding a yes to that.
    pub fn digest(&self) -> Digest {
        let (harm, to) = match &self.harm {
            Harm::GoesTo(file) => ("goes to", file.as_deref()),
            Harm::Staged => ("staged", None),
            Harm::ChangesLine => ("changes line", None),
            Harm::LosesMark => ("loses mark", None),
            Harm::Untried(_) => ("untried", None),
        };
        let WithheldSecret { label, server, file, .. } = &*self.secret;
        let [from, to] = [file.as_deref(), to].map(|file| file.unwrap_or(Path::new("")).as_os_str().as_encoded_bytes());
        Digest::of(&[harm.as_bytes(), label.as_bytes(), server.as_bytes(), from, to])
    }
}

impl Unsearched {
    pub fn digest(&self) -> Digest {
        Digest::of(&[b"unsearched", self.path.as_os_str().as_encoded_bytes()])
    }
}
