//! Lets the user, and the other gateways of a context, ask for a withheld value. Each process that holds any listens on
//! a socket in the state folder, which only the user can enter and no sandbox can reach.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once, PoisonError, Weak, mpsc};
use std::time::Duration;

use toolweir_inspect::secrets::Quoting;
use toolweir_policy::decide::restore::Held;
use toolweir_store::{create_private_folder, random_hex};
use toolweir_wire::{Doc, Object};

use super::shelf::Shelf;

/// A suspended gateway must not hold up the others.
const PATIENCE: Duration = Duration::from_secs(2);

const LONGEST_REQUEST: u64 = 4096;

static SHELVES: Mutex<Vec<Weak<Shelf>>> = Mutex::new(Vec::new());

/// Answers for `shelf` for as long as it exists.
pub fn offer(state: &Path, shelf: &Arc<Shelf>) {
    static LISTENING: Once = Once::new();
    if Arc::weak_count(shelf) == 0 {
        let mut shelves = SHELVES.lock().unwrap_or_else(PoisonError::into_inner);
        shelves.retain(|shelf| shelf.strong_count() > 0);
        shelves.push(Arc::downgrade(shelf));
    }
    LISTENING.call_once(|| {
        if let Err(error) = listen(state) {
            tracing::warn!(
                "`toolweir secret show` and other gateways cannot reach this gateway's withheld values: {error}"
            );
        }
    });
}

/// The value behind a placeholder, without the escapes of the place where it stood, if a running gateway has it.
pub fn reveal(state: &Path, placeholder: &str) -> Option<String> {
    ask(state, None, placeholder).map(|held| held.quoting.decode(&held.spelling))
}

/// Asks the gateways of `context`, or for the user all of them.
pub fn ask(state: &Path, context: Option<&str>, placeholder: &str) -> Option<Held> {
    let request = Object::new().string("placeholder", placeholder);
    let request = context.into_iter().fold(request, |request, context| request.string("context", context)).finish();
    let (sender, answers) = mpsc::channel();
    // All at once, so that a suspended gateway delays no answer of another.
    for stream in Folder::open(state).ok()?.connections() {
        let (sender, request) = (sender.clone(), request.clone());
        let _ = std::thread::Builder::new().spawn(move || ask_one(stream, &request).map(|held| sender.send(held).ok()));
    }
    drop(sender);
    answers.recv().ok()
}

fn ask_one(mut stream: UnixStream, request: &str) -> Option<Held> {
    stream.write_all(request.as_bytes()).and_then(|()| stream.shutdown(Shutdown::Write)).ok()?;
    let answer = receive(&mut stream, u64::MAX)?;
    let text = |name| answer.root().get(name).as_str().map(String::from);
    Some(Held {
        spelling: text("spelling")?,
        quoting: *Quoting::ALL.get(usize::try_from(answer.root().get("quoting").as_i64()?).ok()?)?,
        label: text("label")?,
        server: text("server")?,
        file: text("file").map(Into::into),
        is_injected: answer.root().get("injected").is_true(),
    })
}

fn listen(state: &Path) -> io::Result<()> {
    create_private_folder(&state.join(Folder::NAME)).map_err(io::Error::other)?;
    let folder = Folder::open(state)?;
    // This removes the sockets of gateways that have ended.
    folder.connections().for_each(drop);
    // Until it listens, it would be taken for one of those. The kernel shows everyone this name, but not the next.
    let unready = folder.path.join(format!(".{}", random_hex(8)));
    let listener = UnixListener::bind(&unready)?;
    fs::rename(unready, folder.path.join(random_hex(8)))?;
    std::thread::Builder::new()
        .spawn(move || listener.incoming().map_while(Result::ok).for_each(|stream| _ = answer(stream)))
        .map(drop)
}

fn answer(mut stream: UnixStream) -> Option<()> {
    let request = receive(&mut stream, LONGEST_REQUEST)?;
    let (placeholder, context) = (request.root().get("placeholder").as_str()?, request.root().get("context").as_str());
    let shelves: Vec<_> = SHELVES.lock().ok()?.iter().filter_map(Weak::upgrade).collect();
    let mut shelves = shelves.iter().filter(|shelf| context.as_ref().is_none_or(|context| shelf.belongs_to(context)));
    let held = shelves.find_map(|shelf| shelf.get(&placeholder))?;
    let answer = Object::new()
        .string("spelling", &held.spelling)
        .raw("quoting", (held.quoting as u8).to_string())
        .string("label", &held.label)
        .string("server", &held.server)
        .raw("injected", held.is_injected.to_string());
    let answer = held.file.iter().fold(answer, |answer, file| answer.string("file", &file.to_string_lossy()));
    stream.write_all(answer.finish().as_bytes()).ok()
}

fn receive(stream: &mut UnixStream, limit: u64) -> Option<Doc> {
    stream.set_read_timeout(Some(PATIENCE)).and(stream.set_write_timeout(Some(PATIENCE))).ok()?;
    let mut bytes = Vec::new();
    stream.take(limit).read_to_end(&mut bytes).ok()?;
    Doc::parse(bytes).ok()
}

struct Folder {
    /// A socket's address holds about 100 bytes, so on Linux this leads through the open descriptor.
    path: PathBuf,
    _open: File,
}

impl Folder {
    const NAME: &str = "vaults";

    fn open(state: &Path) -> io::Result<Self> {
        let (long, open) = (state.join(Self::NAME), File::open(state.join(Self::NAME))?);
        let short = PathBuf::from(format!("/proc/self/fd/{}", open.as_raw_fd()));
        Ok(Self { path: if short.is_dir() { short } else { long }, _open: open })
    }

    fn connections(&self) -> impl Iterator<Item = UnixStream> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")).filter_map(|entry| {
            let stream = UnixStream::connect(entry.path());
            if stream.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused) {
                let _ = fs::remove_file(entry.path());
            }
            stream.ok()
        })
    }
}
