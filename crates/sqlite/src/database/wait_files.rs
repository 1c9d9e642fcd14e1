//! Tells whether a call still waits on a question.
//!
//! A process whose calls wait on a question holds a lock on a file of its own, `waiting/QUESTION.RANDOM`. The lock goes
//! however those calls end, also if the process is killed. So an unlocked file means that they were abandoned, and the
//! question is withdrawn with any yes that it has. A call that ends in order removes the file, and its question stays.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use toolweir_store::queue::{WaitClaim, Waiter};
use toolweir_store::{AtPath, StoreError, create_private_folder, locks, random_hex};

pub struct WaitFiles {
    folder: PathBuf,
    /// By the id of each question that this connection's calls wait on.
    held: RefCell<HashMap<String, Weak<LockedFile>>>,
}

/// What the files of all processes say.
#[derive(Default)]
pub struct WaitingCalls {
    /// The ids of the questions that a call waits on.
    pub awaited: HashSet<String>,
    /// The question's id and the file of each call that ended without releasing its claim.
    pub abandoned: Vec<(String, PathBuf)>,
}

/// Identical calls share one, so that a flood of them needs one descriptor.
struct LockedFile {
    path: PathBuf,
    _lock: File,
}

/// One call's share in a file.
struct FileClaim(Cell<Option<Arc<LockedFile>>>);

impl WaitFiles {
    pub fn new(state: &Path) -> Self {
        Self { folder: state.join("waiting"), held: RefCell::default() }
    }

    /// Must run inside a write transaction, so that nobody acts on the file before it is locked.
    pub fn add_waiter(&self, id: String) -> Result<Waiter, StoreError> {
        let mut held = self.held.borrow_mut();
        held.retain(|_, file| file.strong_count() > 0);
        let file = match held.get(&id).and_then(Weak::upgrade) {
            Some(file) => file,
            None => self.create_locked(&id)?,
        };
        held.insert(id.clone(), Arc::downgrade(&file));
        Ok(Waiter::new(id, FileClaim(Cell::new(Some(file)))))
    }

    pub fn read(&self) -> Result<WaitingCalls, StoreError> {
        let mut calls = WaitingCalls::default();
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(calls),
            entries => entries.at_path("read", &self.folder)?,
        };
        for entry in entries {
            let path = entry.at_path("read", &self.folder)?.path();
            let id = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            match File::open(&path) {
                Ok(file) if file.try_lock_shared().is_err() => _ = calls.awaited.insert(id),
                // It may have been released since it was opened.
                Ok(_) => calls.abandoned.extend(path.exists().then_some((id, path))),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error).at_path("read", &path),
            }
        }
        Ok(calls)
    }

    fn create_locked(&self, id: &str) -> Result<Arc<LockedFile>, StoreError> {
        create_private_folder(&self.folder)?;
        let path = self.folder.join(format!("{id}.{}", random_hex(4)));
        let lock = File::create_new(&path).at_path("write in", &self.folder)?;
        locks::lock(&lock).at_path("write in", &self.folder)?;
        Ok(Arc::new(LockedFile { path, _lock: lock }))
    }
}

impl WaitClaim for FileClaim {
    fn release(&self) {
        // Once the last share is taken out of its `Arc`, the worker can hand the file to no further call.
        if let Some(file) = self.0.take().and_then(Arc::into_inner) {
            // If the file stays, the question is withdrawn and a repeated call asks anew.
            let _ = fs::remove_file(&file.path);
        }
    }
}
