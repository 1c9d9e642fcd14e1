//! Asks the user's git which files a call would stage.
//!
//! This git runs outside any sandbox, in a repository that may be a stranger's. So it gets only commands that read the
//! index and list folders. Those that compare contents, such as `status`, would run the repository's filters.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use toolweir_policy::decide::restore::Staging;

/// For all runs together. A repository can name a pipe as its ignore file, and git would then wait for ever.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const MOST_OUTPUT_BYTES: u64 = 128 << 20;

/// The flags of `update-index --assume-unchanged` and `--skip-worktree`, with which people keep local settings out of git.
const LEFT_ALONE: u32 = 0x8000 | 0x4000_0000;

/// Git, as run in one folder of a repository.
pub struct Git<'a> {
    program: PathBuf,
    folder: &'a Path,
    deadline: Instant,
}

/// A file that is new or may have changed.
pub struct UnstagedFile {
    /// Relative to the folder that git runs in.
    pub path: PathBuf,
    /// The id of the content that the index has for it.
    pub staged_id: Option<String>,
}

impl<'a> Git<'a> {
    pub fn new(program: PathBuf, folder: &'a Path) -> Self {
        Self { program, folder, deadline: Instant::now() + LONGEST_WAIT }
    }

    /// Returns `None` if git fails.
    pub fn unstaged_files(&self, staging: &Staging) -> Option<Vec<UnstagedFile>> {
        let everything = [":/".to_owned()];
        let pathspecs = if staging.pathspecs.is_empty() { &everything } else { &staging.pathspecs[..] };
        let list = |options: &[&str]| {
            let pathspecs = pathspecs.iter().map(String::as_str);
            self.run(["ls-files", "-z"].iter().chain(options).copied().chain(["--"]).chain(pathspecs))
        };
        let mut files = self.changed_entries(&list(&["--stage", "--debug"])?, staging)?;
        if staging.includes_untracked {
            let untracked =
                list(if staging.includes_ignored { &["--others"] } else { &["--others", "--exclude-standard"] })?;
            let names = untracked.split(|&byte| byte == 0).filter(|name| !name.is_empty());
            files.extend(names.map(|name| UnstagedFile { path: OsStr::from_bytes(name).into(), staged_id: None }));
        }
        Some(files)
    }

    /// Returns a file's content as the index has it.
    pub fn staged_content(&self, id: &str) -> Option<Vec<u8>> {
        self.run(["cat-file", "blob", id].into_iter())
    }

    /// Picks from the index the files whose times or size differ from those on disk, as git itself does first.
    ///
    /// Each entry is `MODE ID STAGE`, a tab, the path and a zero byte, and then indented lines of times and sizes.
    fn changed_entries(&self, mut listing: &[u8], staging: &Staging) -> Option<Vec<UnstagedFile>> {
        let mut files = Vec::new();
        while !listing.is_empty() {
            let (entry, rest) = listing.split_at(listing.iter().position(|&byte| byte == 0)?);
            let (head, name) = entry.split_at(entry.iter().position(|&byte| byte == b'\t')?);
            let lines = rest[1..].split_inclusive(|&byte| byte == b'\n').take_while(|line| line.starts_with(b" "));
            let details;
            (details, listing) = rest[1..].split_at(lines.map(<[u8]>::len).sum());
            let (path, details) = (Path::new(OsStr::from_bytes(&name[1..])), str::from_utf8(details).ok()?);
            let Ok(file) = self.folder.join(path).symlink_metadata() else { continue };
            let on_disk = [
                format!("ctime: {}:{}\n", file.ctime(), file.ctime_nsec()),
                format!("mtime: {}:{}\n", file.mtime(), file.mtime_nsec()),
                format!("size: {}\t", file.size()),
            ];
            let flags = u32::from_str_radix(details.rsplit_once("flags: ")?.1.trim_end(), 16).ok()?;
            let is_left_alone = flags & LEFT_ALONE != 0 && !staging.includes_ignored;
            if !is_left_alone && !on_disk.iter().all(|fact| details.contains(fact)) {
                let id = str::from_utf8(head).ok()?.split(' ').nth(1)?;
                files.push(UnstagedFile { path: path.into(), staged_id: Some(id.into()) });
            }
        }
        Some(files)
    }

    fn run<'text>(&self, arguments: impl Iterator<Item = &'text str>) -> Option<Vec<u8>> {
        let time_left = self.deadline.checked_duration_since(Instant::now())?;
        let mut command = Command::new(&self.program);
        // An older git would take `false` for the name of a program.
        command.args(["-c", "core.fsmonitor="]).args(arguments).current_dir(self.folder);
        // A config can include `/dev/tty`, and a group in the background cannot read what the user types.
        command.process_group(0);
        // A partial clone would fetch what it lacks, with a program that its config names.
        command.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "");
        // The server's git does not get these.
        for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            command.env_remove(variable);
        }
        let mut git = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
        let (stdout, (sender, receiver)) = (git.stdout.take(), mpsc::channel());
        let read = move || {
            let mut output = Vec::new();
            stdout?.take(MOST_OUTPUT_BYTES).read_to_end(&mut output).ok()?;
            sender.send(output).ok()
        };
        let reader = std::thread::Builder::new().spawn(read);
        let output = reader.ok().and_then(|_| receiver.recv_timeout(time_left).ok());
        let output = output.filter(|output| (output.len() as u64) < MOST_OUTPUT_BYTES);
        if output.is_none() {
            let _ = git.kill();
        }
        if git.wait().ok()?.success() { output } else { None }
    }
}
