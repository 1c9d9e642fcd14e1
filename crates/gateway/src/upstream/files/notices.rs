//! What the model and the user are told when the sandbox made a call go otherwise than it would have without.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use toolweir_inspect::hidden::visible;
use toolweir_policy::{Paths, path_arguments};
use toolweir_sandbox::{Confined, RefusalReason, SetAside};
use toolweir_wire::{Json, quote};

/// A server chooses the paths that it tries, and could make a long message of one.
const PATH_BYTES: usize = 300;

/// How much of a call is searched for paths.
const NAMED_PATHS: usize = 16;
const COMMAND_BYTES: usize = 8 << 10;

/// Each has the path that it is about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Notice {
    Refused(String, RefusalReason),
    /// A protected file was to be changed while no approved write was running.
    Unapproved(String),
    Declined(String),
    Unanswered(String),
    /// A file beside a granted one, which was not renamed onto it.
    Unsaved(String),
    NotReadable(String),
    /// A file of the user's that the server cannot see, and in whose place it uses one of its own.
    Shadowed(String),
    InMemory(String),
    /// The call names a path under `~`, and the file is at the second path.
    InPrivateHome(String, PathBuf),
}

impl Notice {
    pub fn path(&self) -> &str {
        match self {
            Self::Refused(path, _)
            | Self::Unapproved(path)
            | Self::Declined(path)
            | Self::Unanswered(path)
            | Self::Unsaved(path)
            | Self::NotReadable(path)
            | Self::Shadowed(path)
            | Self::InMemory(path)
            | Self::InPrivateHome(path, _) => path,
        }
    }

    /// git reports a checkout as done although a file stayed as it was.
    pub fn fails_a_write(&self) -> bool {
        matches!(
            self,
            Self::Declined(_)
                | Self::Unanswered(_)
                | Self::Refused(_, RefusalReason::OwnProgram | RefusalReason::GitNeedsNewStart)
        )
    }

    pub fn sentence(&self) -> String {
        const HALF_DONE: &str = "The rest of the call may have taken effect, so that file can be out of step with the others. If git now shows it as modified, do not commit it: ask the user to restore it.";
        let how_to_allow = |key| format!("The user can allow that by adding its path to the server's `sandbox.{key}`.");
        match self {
            Self::Refused(path, RefusalReason::Credential) => {
                format!(
                    "The server was kept from {}, which is among credentials. It could use them only if the user named that very path in its `sandbox` settings.",
                    shown(path)
                )
            }
            Self::Refused(path, RefusalReason::Secret) => {
                format!(
                    "The server was kept from reading {}, which holds a secret. {}",
                    shown(path),
                    how_to_allow("read")
                )
            }
            Self::Refused(path, RefusalReason::Closed) => {
                format!(
                    "The server was kept from {}, which holds the settings or records of Toolweir or of an MCP client. No setting lets a server use it.",
                    shown(path)
                )
            }
            Self::Refused(path, RefusalReason::GitNeedsNewStart) => format!(
                "Git was stopped in {}, since its settings or hooks there need files that the server was started without. The next call starts the server afresh with them. Check what this call has done, and repeat it.",
                shown(path)
            ),
            Self::Refused(path, RefusalReason::OwnProgram) => {
                format!(
                    "The server was kept from changing {}, which is part of its own program. {HALF_DONE}",
                    shown(path)
                )
            }
            Self::Unapproved(path) => format!(
                "The server tried to change {} and was stopped. That file can run code outside the sandbox or hold credentials, so it may change only with the user's consent, during a call that is allowed to write.",
                shown(path)
            ),
            Self::Declined(path) => {
                format!("The user did not let this call change the protected file {}. {HALF_DONE}", shown(path))
            }
            Self::Unanswered(path) => format!(
                "This call needs the user's consent to change the protected file {}, and they have not answered. Tell them that Toolweir is waiting for them. {HALF_DONE}",
                shown(path)
            ),
            Self::Unsaved(path) => format!(
                "The server wrote {} beside a file that it may change. That is not kept unless the server renames it onto that file. To keep such files, the user can add their folder to its `sandbox.write`.",
                shown(path)
            ),
            Self::Refused(path, RefusalReason::NotGranted) => {
                format!("The server is not allowed to change {}. {}", shown(path), how_to_allow("write"))
            }
            Self::NotReadable(path) => {
                format!("The server is not allowed to read {}. {}", shown(path), how_to_allow("read"))
            }
            Self::Shadowed(path) => format!(
                "The server cannot see {}, and uses a file of that name in a home folder of its own, so its answers may lack the user's data. {}",
                shown(path),
                how_to_allow("write")
            ),
            Self::InMemory(path) => format!(
                "The server has no access to {}. What it wrote there is only inside its sandbox, and goes when the server stops. To keep such files, the user can add their folder to its `sandbox.write`.",
                shown(path)
            ),
            Self::InPrivateHome(path, real) => format!(
                "The server has no access to {}, so that file went into a home folder of its own, at {}. To have it in the user's home, the user can add its path to the server's `sandbox.write`.",
                shown(path),
                shown(&real.to_string_lossy())
            ),
        }
    }
}

/// The first path in a call that failed for which the server has no grant.
pub fn about_failure(sandbox: &Confined, paths: &Paths, arguments: Json<'_>, is_write: bool) -> Option<Notice> {
    path_arguments(arguments, false).into_iter().take(NAMED_PATHS).find_map(|text| {
        let real = paths.real(&text).filter(|real| !sandbox.covers(real, is_write))?;
        // Many services have paths of their own, which mean nothing on this machine.
        let is_local =
            real.exists() || (is_write && real.parent().is_some_and(|folder| folder != "/" && folder.is_dir()));
        is_local.then_some(if is_write {
            Notice::Refused(text, RefusalReason::NotGranted)
        } else {
            Notice::NotReadable(text)
        })
    })
}

/// The first path in a write, also inside a command, where it succeeded without reaching the user's files.
pub fn about_missed_write(sandbox: &Confined, paths: &Paths, arguments: Json<'_>, sent: SystemTime) -> Option<Notice> {
    let start = &arguments.raw()[..arguments.raw().floor_char_boundary(COMMAND_BYTES)];
    let words = start.split(|next: char| next.is_whitespace() || "\"'\\=<>;&|()".contains(next));
    let words = words.filter(|word| word.starts_with("~/") || word.starts_with("/tmp/")).map(String::from);
    path_arguments(arguments, false).into_iter().chain(words).take(NAMED_PATHS).find_map(|text| {
        let real = paths.real(&text).filter(|real| !sandbox.covers(real, true))?;
        match text.strip_prefix("~/").and_then(|name| sandbox.written_in_private_home(Path::new(name), sent)) {
            Some(private) => Some(Notice::InPrivateHome(text, private)),
            None => sandbox.has_written_in_memory(&real, sent).then_some(Notice::InMemory(text)),
        }
    })
}

pub fn about_set_aside(SetAside { from, to, grant }: &SetAside) -> String {
    let [from, to] = [from, to].map(|path| shown(&path.to_string_lossy()));
    match grant {
        Some(grant) => format!(
            "The server now has access to your {}, and had data of its own under that name. That data is now at {to}. Move over what you need of it.",
            shown(&grant.to_string_lossy())
        ),
        None => format!(
            "The server had put {from} into the home folder that Toolweir keeps for it, where it would run at each start. It is now at {to}."
        ),
    }
}

/// A path or a host that a server has chosen, in quotes.
pub fn shown(path: &str) -> String {
    let start = path.ceil_char_boundary(path.len().saturating_sub(PATH_BYTES));
    quote(&format!("{}{}", if start > 0 { "…" } else { "" }, visible(&path[start..])))
}
