//! Gives a strong hash to each package for which its registry has only SHA-1, as for many old ones.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::Value;
use sha2::{Digest as _, Sha512};

use super::{QUIETLY, read_archive};
use crate::error::PackageError;
use crate::installer::{Installer, StepAccess};

/// `packages` are those of a lockfile.
pub async fn strengthen(installer: &Installer<'_>, packages: &mut Value) -> Result<(), PackageError> {
    let mut weak = Vec::new();
    for (key, entry) in packages.as_object_mut().into_iter().flatten() {
        let Some(hashes) = entry["integrity"].as_str().filter(|_| entry.get("resolved").is_none()) else { continue };
        if let Some(strong) = hashes.split_whitespace().find(|hash| hash.starts_with("sha512-")) {
            entry["integrity"] = strong.into();
        } else {
            let name = entry["name"].as_str().or(key.rsplit("node_modules/").next()).unwrap_or_default();
            weak.push((format!("{name}@{}", entry["version"].as_str().unwrap_or_default()), entry));
        }
    }
    if weak.is_empty() {
        return Ok(());
    }
    // npm checks each download against the registry's hash, and saves it unchanged.
    let specs = weak.iter().map(|(spec, _)| spec.as_str());
    let args: Vec<_> = ["pack", "--quiet"].into_iter().chain(QUIETLY).chain(["--"]).chain(specs).collect();
    installer.run("npm", &args, StepAccess::Registry).await?;
    for (spec, entry) in weak {
        let file = spec.trim_start_matches('@').replace(['/', '@'], "-") + ".tgz";
        let hash = BASE64_STANDARD.encode(Sha512::digest(read_archive(&installer.folder.join(file))?));
        entry["integrity"] = format!("sha512-{hash}").into();
    }
    Ok(())
}
