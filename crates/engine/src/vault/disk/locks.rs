//! Makes the edits of one file take turns, in all gateways of this user.
//!
//! An edit is tried on its file before it is sent. That proves nothing if another call changes the file in between.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use toolweir_store::create_private_folder;
use toolweir_wire::Digest;

const POLL: Duration = Duration::from_millis(5);

/// The turn to edit some files. It ends when this is dropped, or its process ends.
pub struct EditLock {
    pub number: u8,
    _file: File,
}

impl EditLock {
    /// A server that hangs, or a gateway that is suspended, must not hold up other edits for longer.
    pub const LONGEST_WAIT: Duration = Duration::from_secs(3);

    /// Says which lock covers `file`. Files share a few locks, so that those never need cleaning up.
    pub fn number_of(file: &Path) -> u8 {
        let real = file.canonicalize().unwrap_or_else(|_| file.into());
        Digest::of(&[real.as_os_str().as_encoded_bytes()]).0[0]
    }

    /// Blocks until it has the lock. Returns `None` if that has not happened by the `deadline`.
    pub fn wait_for(state: &Path, number: u8, deadline: Instant) -> Option<Self> {
        let path = state.join("edit-locks").join(number.to_string());
        let create = || {
            create_private_folder(path.parent()?).ok()?;
            File::create(&path).ok()
        };
        let file = File::options().write(true).open(&path).ok().or_else(create)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Some(Self { number, _file: file }),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => std::thread::sleep(POLL),
                Err(_) => return None,
            }
        }
    }
}
