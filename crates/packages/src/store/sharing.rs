//! Replaces a new folder's files by hard links to the same files elsewhere in the store.
//!
//! This comes after the last step that can write to the folder, and goes by contents alone. So no install script or
//! build ever holds a file that another server runs.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use toolweir_sandbox::program::digest_of_file;

use super::inventory::{self, ChangeStamp, FileRecord, Inventory};

/// Keeps `own` up to date. A file that cannot be linked, as on a file system without links, stays a copy.
pub fn share(folder: &Path, own: &mut Inventory) -> io::Result<()> {
    let mut unshared: HashMap<_, Vec<_>> = HashMap::new();
    for file in &mut own.0 {
        unshared.entry((file.digest, file.mode)).or_default().push(file);
    }
    let draft = folder.with_extension("link");
    let neighbours = fs::read_dir(folder.with_file_name(""))?.flatten().map(|entry| entry.path());
    for list in neighbours.filter(|path| path.extension().is_some_and(|ending| ending == inventory::ENDING)) {
        // While its turn is held, no script can be at work in that folder.
        let turn = File::open(list.with_extension("turn")).ok().filter(|turn| turn.try_lock_shared().is_ok());
        let other = list.with_extension("");
        for theirs in turn.as_ref().and_then(|_| Inventory::read(&other)).unwrap_or_default().0 {
            if let Some(copies) = unshared.get_mut(&(theirs.digest, theirs.mode)) {
                copies.retain_mut(|file| replace(folder, file, &other.join(&theirs.path), &draft).is_err());
            }
        }
    }
    for (first, copies) in unshared.values_mut().filter_map(|files| files.split_first_mut()) {
        for file in copies {
            let _ = replace(folder, file, &folder.join(&first.path), &draft);
        }
    }
    let _ = fs::remove_file(draft);
    Ok(())
}

/// Fails unless `source` is the same as `file` now, whatever its inventory says.
fn replace(folder: &Path, file: &mut FileRecord, source: &Path, draft: &Path) -> io::Result<()> {
    let _ = fs::remove_file(draft);
    fs::hard_link(source, draft)?;
    if fs::symlink_metadata(draft)?.mode() != file.mode || digest_of_file(draft)? != file.digest {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let path = folder.join(&file.path);
    fs::rename(draft, &path)?;
    file.stamp = ChangeStamp::of(&fs::symlink_metadata(path)?);
    Ok(())
}
