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
use toolweir_policy::decide::restore::WithheldSecret;
use toolweir_store::{create_private_folder, random_hex};
use toolweir_wire::{Doc, Object};

use super::table::SecretTable;

/// How long to wait for another process. A suspended gateway must not hold up the others.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

const LONGEST_REQUEST: u64 = 4096;

static TABLES: Mutex<Vec<Weak<SecretTable>>> = Mutex::new(Vec::new());

/// Lets other processes ask for the secrets in `table`, for as long as it exists.
pub fn offer(state: &Path, table: &Arc<SecretTable>) {
    static LISTENING: Once = Once::new();
    if Arc::weak_count(table) == 0 {
        let mut tables = TABLES.lock().unwrap_or_else(PoisonError::into_inner);
        tables.retain(|table| table.strong_count() > 0);
        tables.push(Arc::downgrade(table));
    }
    LISTENING.call_once(|| {
        if let Err(error) = listen(state) {
            tracing::warn!(
                "`toolweir secret show` and other gateways cannot reach this gateway's withheld values: {error}"
            );
        }
    });
}

/// Returns the value behind a placeholder, without the escapes of its place, if a running gateway has it.
pub fn reveal(state: &Path, placeholder: &str) -> Option<String> {
    ask(state, None, placeholder).map(|secret| secret.quoting.decode(&secret.spelling))
}

/// Asks the gateways of `context` for a secret, or with no context all of the user's. It blocks until one has answered.
pub fn ask(state: &Path, context: Option<&str>, placeholder: &str) -> Option<WithheldSecret> {
    let request = Object::new().string("placeholder", placeholder);
    let request = context.into_iter().fold(request, |request, context| request.string("context", context)).finish();
    let (sender, answers) = mpsc::channel();
    // All at once, so that a suspended gateway delays no answer of another.
    for stream in SocketFolder::open(state).ok()?.connect_to_all() {
        let (sender, request) = (sender.clone(), request.clone());
        let _ =
            std::thread::Builder::new().spawn(move || ask_one(stream, &request).map(|secret| sender.send(secret).ok()));
    }
    drop(sender);
    answers.recv().ok()
}

fn ask_one(mut stream: UnixStream, request: &str) -> Option<WithheldSecret> {
    stream.write_all(request.as_bytes()).and_then(|()| stream.shutdown(Shutdown::Write)).ok()?;
    let answer = receive(&mut stream, u64::MAX)?;
    let text = |name| answer.root().get(name).as_str().map(String::from);
    Some(WithheldSecret {
        spelling: text("spelling")?,
        quoting: *Quoting::ALL.get(usize::try_from(answer.root().get("quoting").as_i64()?).ok()?)?,
        label: text("label")?,
        server: text("server")?,
        file: text("file").map(Into::into),
        is_injected: answer.root().get("injected").is_true(),
    })
}

fn listen(state: &Path) -> io::Result<()> {
    create_private_folder(&state.join(SocketFolder::NAME)).map_err(io::Error::other)?;
    let folder = SocketFolder::open(state)?;
    // Connecting removes the sockets of gateways that have ended.
    drop(folder.connect_to_all());
    // A socket that does not listen yet would be taken for one of those, so it starts under a hidden name. The kernel
    // shows everyone the name that it was bound to, but not the one that it gets afterwards.
    let unready = folder.path.join(format!(".{}", random_hex(8)));
    let listener = UnixListener::bind(&unready)?;
    fs::rename(unready, folder.path.join(random_hex(8)))?;
    let serve = move || {
        for stream in listener.incoming().map_while(Result::ok) {
            answer(stream);
        }
    };
    std::thread::Builder::new().spawn(serve).map(drop)
}

fn answer(mut stream: UnixStream) -> Option<()> {
    let request = receive(&mut stream, LONGEST_REQUEST)?;
    let (placeholder, context) = (request.root().get("placeholder").as_str()?, request.root().get("context").as_str());
    let tables: Vec<_> = TABLES.lock().ok()?.iter().filter_map(Weak::upgrade).collect();
    let mut tables = tables.iter().filter(|table| context.as_ref().is_none_or(|context| table.belongs_to(context)));
    let secret = tables.find_map(|table| table.get(&placeholder))?;
    let answer = Object::new()
        .string("spelling", &secret.spelling)
        .raw("quoting", (secret.quoting as u8).to_string())
        .string("label", &secret.label)
        .string("server", &secret.server)
        .raw("injected", secret.is_injected.to_string());
    let answer = secret.file.iter().fold(answer, |answer, file| answer.string("file", &file.to_string_lossy()));
    stream.write_all(answer.finish().as_bytes()).ok()
}

fn receive(stream: &mut UnixStream, limit: u64) -> Option<Doc> {
    stream.set_read_timeout(Some(LONGEST_WAIT)).and(stream.set_write_timeout(Some(LONGEST_WAIT))).ok()?;
    let mut bytes = Vec::new();
    stream.take(limit).read_to_end(&mut bytes).ok()?;
    Doc::parse(bytes).ok()
}

/// The folder in which the gateways listen.
struct SocketFolder {
    /// A socket's address holds about 100 bytes, so on Linux this leads through the open descriptor.
    path: PathBuf,
    _open: File,
}

impl SocketFolder {
    const NAME: &str = "vaults";

    fn open(state: &Path) -> io::Result<Self> {
        let (long, open) = (state.join(Self::NAME), File::open(state.join(Self::NAME))?);
        let short = PathBuf::from(format!("/proc/self/fd/{}", open.as_raw_fd()));
        Ok(Self { path: if short.is_dir() { short } else { long }, _open: open })
    }

    /// Connects to each gateway that listens, and removes the sockets of those that have ended.
    fn connect_to_all(&self) -> Vec<UnixStream> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries
            .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
            .filter_map(|entry| {
                let stream = UnixStream::connect(entry.path());
                if stream.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused) {
                    let _ = fs::remove_file(entry.path());
                }
                stream.ok()
            })
            .collect()
    }
}
