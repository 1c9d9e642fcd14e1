//! Tells whether a call still waits on a question.
//!
//! A process whose calls wait on a question holds a lock on a file of its own, `waiting/QUESTION.RANDOM`. The lock goes
//! however those calls end, also if the process is killed. So an unlocked file means that they were abandoned, and the
//! question is withdrawn with any yes that it has. A call that ends in order removes the file, and its question stays.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use crate::error::Doing;
use crate::{State, StoreError, create_private_folder, locks, random_hex};

/// A call's claim on a question. Dropping it withdraws the question, unless another call waits on that too.
#[derive(Debug)]
pub struct Waiter {
    /// The question's id.
    pub id: String,
    file: Arc<LockedFile>,
}

/// Shared by a process's identical calls, so that a flood of them needs one descriptor.
#[derive(Debug)]
pub(crate) struct LockedFile {
    path: PathBuf,
    _lock: File,
}

impl Waiter {
    /// Stops waiting and leaves the question alone: it has been acted on, or the model was told to repeat the call.
    pub fn release(&self) {
        // If the file stays, the question is withdrawn and a repeated call asks anew.
        if Arc::strong_count(&self.file) == 1 {
            let _ = fs::remove_file(&self.file.path);
        }
    }
}

#[derive(Default)]
struct Claims {
    /// The ids of the questions that a call waits on.
    waiting: HashSet<String>,
    /// The question's id and the file of each call that ended without releasing its claim.
    abandoned: Vec<(String, PathBuf)>,
}

impl State {
    /// Must run inside a write transaction, so that nobody acts on the file before it is locked.
    pub(crate) fn add_waiter(&self, id: String) -> Result<Waiter, StoreError> {
        let mut held = self.waiting_files.borrow_mut();
        held.retain(|_, file| file.strong_count() > 0);
        if let Some(file) = held.get(&id).and_then(Weak::upgrade) {
            return Ok(Waiter { id, file });
        }
        let folder = self.waiting_folder();
        create_private_folder(&folder)?;
        let path = folder.join(format!("{id}.{}", random_hex(4)));
        let lock =
            File::create_new(&path).and_then(|file| locks::lock(&file).map(|()| file)).doing("write in", &folder)?;
        let file = Arc::new(LockedFile { path, _lock: lock });
        held.insert(id.clone(), Arc::downgrade(&file));
        Ok(Waiter { id, file })
    }

    /// Withdraws the questions of abandoned calls, and returns the ids of those that a call waits on. It takes the write
    /// lock only if there is something to withdraw.
    pub(crate) fn awaited(&self) -> Result<HashSet<String>, StoreError> {
        let claims = self.claims()?;
        if claims.abandoned.is_empty() {
            return Ok(claims.waiting);
        }
        let transaction = self.begin()?;
        let claims = self.claims()?;
        for (id, _) in claims.abandoned.iter().filter(|(id, _)| !claims.waiting.contains(id)) {
            self.spend(id)?;
        }
        transaction.commit()?;
        self.shrink();
        claims.abandoned.iter().for_each(|(_, path)| drop(fs::remove_file(path)));
        Ok(claims.waiting)
    }

    fn claims(&self) -> Result<Claims, StoreError> {
        let (folder, mut claims) = (self.waiting_folder(), Claims::default());
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(claims),
            entries => entries.doing("read", &folder)?,
        };
        for entry in entries {
            let path = entry.doing("read", &folder)?.path();
            let id = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            match File::open(&path) {
                Ok(file) if file.try_lock_shared().is_err() => _ = claims.waiting.insert(id),
                // It may have been released since it was opened.
                Ok(_) => claims.abandoned.extend(path.exists().then_some((id, path))),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error).doing("read", &path),
            }
        }
        Ok(claims)
    }

    fn waiting_folder(&self) -> PathBuf {
        self.folder.join("waiting")
    }
}
