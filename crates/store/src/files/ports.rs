//! The ports on which Toolweir itself listens, so that no sandbox is let through to them.

use std::fs::File;
use std::path::Path;

use super::{create_private_folder, locks};
use crate::error::{AtPath, StoreError};

/// Marks a port as Toolweir's own until the file is dropped or the process ends.
pub fn claim_port(state: &Path, port: u16) -> Result<File, StoreError> {
    let folder = state.join("ports");
    create_private_folder(&folder)?;
    File::create(folder.join(port.to_string()))
        .and_then(|file| locks::lock_shared(&file).map(|()| file))
        .at_path("write in", &folder)
}

pub fn is_own_port(state: &Path, port: u16) -> bool {
    File::open(state.join("ports").join(port.to_string())).is_ok_and(|file| file.try_lock().is_err())
}
