//! Holds the messages that a client has not read yet, in bounded memory. What does not fit waits on disk.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hyper::body::Bytes;
use toolweir_store::create_private_folder;

use crate::limits;

/// A shorter message always stays in memory. Their number is bounded by the limits on requests and connections.
const SMALL_BYTES: usize = 2 << 10;

/// hyper queues 16 pieces for each connection, so they must be small.
const PIECE_BYTES: u64 = 4 << 10;

/// A file is freed only as a whole, so a new one starts after this many bytes.
const FILE_BYTES: u64 = 16 << 20;

/// One for each client, shared by all its sessions and connections.
pub struct Backlog {
    folder: PathBuf,
    in_memory: Arc<AtomicUsize>,
    on_disk: Rc<Cell<u64>>,
    file: RefCell<Weak<Overflow>>,
}

/// The text of a message. Its share of the backlog is given back when the last copy or piece of it is dropped.
#[derive(Clone)]
pub enum Payload {
    Memory(Bytes),
    Disk(Rc<Overflow>, Range<u64>),
    Joined(Vec<Payload>),
}

/// A file without a name, which no other process can open and which cannot outlive this one.
pub struct Overflow {
    file: File,
    length: Cell<u64>,
    on_disk: Rc<Cell<u64>>,
}

struct Counted {
    text: String,
    in_memory: Arc<AtomicUsize>,
}

impl Backlog {
    pub fn new(folder: PathBuf) -> Rc<Self> {
        Rc::new(Self { folder, in_memory: Arc::default(), on_disk: Rc::default(), file: RefCell::default() })
    }

    /// Whether its memory is used up.
    pub fn is_full(&self) -> bool {
        self.in_memory.load(Ordering::Relaxed) > limits::BACKLOG_BYTES || self.on_disk.get() > 0
    }

    /// Gives `text` back if there is no room for it on disk either. A lone message of any size stays in memory.
    pub fn hold(&self, text: String) -> Result<Payload, String> {
        let held = self.in_memory.load(Ordering::Relaxed);
        if text.len() > SMALL_BYTES && held > 0 && held + text.capacity() > limits::BACKLOG_BYTES {
            return self.write_to_disk(text.as_bytes()).map_err(|_| text);
        }
        self.in_memory.fetch_add(text.capacity(), Ordering::Relaxed);
        Ok(Payload::Memory(Bytes::from_owner(Counted { text, in_memory: self.in_memory.clone() })))
    }

    fn write_to_disk(&self, bytes: &[u8]) -> io::Result<Payload> {
        let added = bytes.len() as u64;
        if self.on_disk.get() + added > limits::BACKLOG_DISK_BYTES {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let current = self.file.borrow().upgrade().filter(|overflow| overflow.length.get() < FILE_BYTES);
        let overflow = current.map_or_else(|| self.start_file(), Ok)?;
        let start = overflow.length.get();
        overflow.file.write_all_at(bytes, start)?;
        overflow.length.set(start + added);
        self.on_disk.update(|total| total + added);
        Ok(Payload::Disk(overflow, start..start + added))
    }

    fn start_file(&self) -> io::Result<Rc<Overflow>> {
        create_private_folder(&self.folder).map_err(io::Error::other)?;
        let file = tempfile::tempfile_in(&self.folder)?;
        let overflow = Rc::new(Overflow { file, length: Cell::new(0), on_disk: self.on_disk.clone() });
        self.file.replace(Rc::downgrade(&overflow));
        Ok(overflow)
    }
}

impl Payload {
    /// The JSON array of `items`.
    pub fn array(items: Vec<Self>) -> Self {
        let mut parts = vec!["[".into()];
        for (position, item) in items.into_iter().enumerate() {
            parts.extend((position > 0).then(|| ",".into()));
            parts.push(item);
        }
        parts.push("]".into());
        Self::Joined(parts)
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Memory(bytes) => bytes.len(),
            Self::Disk(_, range) => (range.end - range.start) as usize,
            Self::Joined(parts) => parts.iter().map(Self::len).sum(),
        }
    }

    /// The text in order. What lies on disk is read only as it is asked for.
    pub fn pieces(self) -> Box<dyn Iterator<Item = io::Result<Bytes>>> {
        match self {
            Self::Memory(bytes) => Box::new(std::iter::once(Ok(bytes))),
            Self::Joined(parts) => Box::new(parts.into_iter().flat_map(Self::pieces)),
            Self::Disk(overflow, range) => Box::new(range.clone().step_by(PIECE_BYTES as usize).map(move |start| {
                let mut piece = vec![0; PIECE_BYTES.min(range.end - start) as usize];
                overflow.file.read_exact_at(&mut piece, start).map(|()| piece.into())
            })),
        }
    }
}

/// Outside any backlog.
impl From<String> for Payload {
    fn from(text: String) -> Self {
        Self::Memory(text.into())
    }
}

impl From<&'static str> for Payload {
    fn from(text: &'static str) -> Self {
        Self::Memory(text.into())
    }
}

impl Drop for Overflow {
    fn drop(&mut self) {
        self.on_disk.update(|total| total - self.length.get());
    }
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.in_memory.fetch_sub(self.text.capacity(), Ordering::Relaxed);
    }
}
