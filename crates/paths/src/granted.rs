//! Tells whether a file lies in a server's grants, where the server can see it and may have chosen what it says.

use std::path::{Path, PathBuf};

use super::tools::protected_code_around;

/// The real paths of one server's grants.
#[derive(Debug, Clone, Default)]
pub struct GrantedPaths(pub Vec<PathBuf>);

impl GrantedPaths {
    /// Whether a real path lies in a grant.
    pub fn contains(&self, real: &Path) -> bool {
        self.0.iter().any(|grant| real.starts_with(grant))
    }

    /// Whether the file that `path` leads to lies in a grant.
    pub fn contains_target_of(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|real| self.contains(&real))
    }

    /// Whether a grant is `folder` or lies below it.
    pub fn has_one_in(&self, folder: &Path) -> bool {
        self.0.iter().any(|grant| grant.starts_with(folder))
    }

    /// Whether a server could have changed the file at `path` without the user's consent, or where that path leads.
    ///
    /// A grant to read counts too, since it is most often of a project that another server may write.
    pub fn may_have_changed(&self, path: &Path) -> bool {
        let leads_through_grant = path.ancestors().any(|above| self.contains_target_of(above));
        let Some(place) = protected_code_around(path).filter(|_| leads_through_grant) else {
            return leads_through_grant;
        };
        // A protected place is open to a server that is granted it by name, and protects nothing that it links to.
        let place = place.canonicalize().unwrap_or(place);
        let is_unprotected =
            |real: PathBuf| self.contains(&real) && !real.starts_with(&place) && protected_code_around(&real).is_none();
        self.has_one_in(&place) || path.canonicalize().is_ok_and(is_unprotected)
    }
}
