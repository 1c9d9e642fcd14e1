//! Which tries at paths are worth a question, and what a yes would grant.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toolweir_inspect::definition::name_words;
use toolweir_inspect::hidden::is_invisible;
use toolweir_wire::Json;

use super::lists::{
    DATABASE_ENDINGS, DISPENSABLE, LOCATION_WORDS, MANIFESTS, PROGRAM_FOLDERS, SESSION_FILES, SETTINGS_FOLDERS,
    SYSTEM_FOLDERS,
};
use super::names::ServerNames;
use super::question::{PathOffer, PathScope};
use crate::config::ServerConfig;
use crate::config::container::Container;
use crate::paths::{Paths, is_path_name, path_arguments, tidied};
use crate::protected::{ProtectedPlace, Protection};

/// How many of a call's paths are looked at.
const NAMED_PATHS: usize = 16;

/// A server's try at a path that its grants do not cover. The server chooses the path, so it is untrusted text.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PathTry {
    /// Absolute, or under `~` if the server looked in its private home.
    pub path: String,
    pub action: PathAction,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PathAction {
    /// It asked whether something is there.
    Look,
    Read,
    List,
    Write,
}

/// What stands at a real path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    File,
    Folder,
    EmptyFolder,
    /// A socket, a pipe or a device, which no question grants.
    Other,
}

/// When the tries were made, and how that went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TryMoment {
    Start,
    FailedStart,
    Call,
    /// They are only expected, since a write that is about to be sent names them.
    BeforeWrite,
}

/// All that the verdict on a server's tries depends on.
#[derive(Debug, Clone)]
pub struct PathFacts {
    pub names: ServerNames,
    pub paths: Paths,
    /// Looks at the disk, since this crate does not.
    pub kind_of: fn(&Path) -> Option<FileKind>,
    pub moment: TryMoment,
    /// The real path of the folder that the server works in.
    pub folder: PathBuf,
    /// Whether its config names that folder, which is then not the project that the client has open.
    pub has_own_folder: bool,
    /// Whether it is granted `$roots`. The user has then been asked about the project already.
    pub has_roots: bool,
    /// The real path of each grant, and whether it is to write.
    pub granted: Vec<(PathBuf, bool)>,
    /// The protected places that have a fixed path, under each of their names.
    pub protected: Vec<ProtectedPlace>,
    /// Its arguments and the values of its variables, filled in.
    pub in_launch: Vec<String>,
    /// The paths in the call's arguments.
    pub in_call: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PathFindings {
    pub offers: Vec<PathOffer>,
    /// The user's data that no question offers. A result may be wrong without it.
    pub missed: Vec<String>,
    /// Settings and the like that most programs do without. They are worth a word only if the call fails.
    pub probed: Vec<String>,
}

enum Finding {
    Offer(PathOffer),
    Missed,
    Probed,
    Nothing,
}

/// A path as it was written, and where it leads.
struct Place {
    named: PathBuf,
    real: PathBuf,
}

impl PathFacts {
    pub fn judge<'a>(&self, tries: impl IntoIterator<Item = &'a PathTry>) -> PathFindings {
        let values = self.in_launch.iter().map(|word| match word.split_once('=') {
            Some((flag, value)) if flag.starts_with('-') => value,
            _ => word,
        });
        // A bare word such as `start` is no path, even if the project has a folder of that name.
        let in_launch = values.filter(|value| value.contains(['/', '.']) && !value.contains("://"));
        let judge = Judge {
            facts: self,
            home: self.paths.real("~").unwrap_or_default(),
            in_launch: in_launch.filter_map(|value| self.place(value)).collect(),
            in_call: self
                .in_call
                .iter()
                .take(NAMED_PATHS)
                .filter_map(|value| Some(self.first_to_make(self.place(value)?)))
                .collect(),
        };
        let mut findings = PathFindings::default();
        for tried in tries {
            match judge.judge(tried) {
                Finding::Offer(offer) => findings.add(offer),
                Finding::Missed if !findings.missed.contains(&tried.path) => findings.missed.push(tried.path.clone()),
                Finding::Probed if !findings.probed.contains(&tried.path) => findings.probed.push(tried.path.clone()),
                Finding::Missed | Finding::Probed | Finding::Nothing => {}
            }
        }
        findings.offers.sort_by_key(|offer| offer.scope);
        findings
    }

    /// `place`, or the outermost of its folders that are still to be made.
    fn first_to_make(&self, place: Place) -> Place {
        let folders = place.named.ancestors().zip(place.real.ancestors()).skip(1);
        let missing = folders.take_while(|(_, real)| (self.kind_of)(real).is_none());
        // One as high as `/Photos` or `/var/www` is more likely at the server's own service.
        let is_local = |(_, real): &(&Path, &Path)| real.iter().count() > 3 || real.starts_with(&*self.paths.home);
        let outermost = missing.last().filter(is_local);
        outermost.map(|(named, real)| Place { named: named.into(), real: real.into() }).unwrap_or(place)
    }

    fn place(&self, text: &str) -> Option<Place> {
        let named = match text.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
            Some(rest) => self.paths.home.join(rest.trim_start_matches('/')),
            None => self.folder.join(text),
        };
        Some(Place { real: self.paths.real_from(&self.folder, text)?, named: tidied(&named) })
    }
}

impl PathFindings {
    fn add(&mut self, offer: PathOffer) {
        match self.offers.iter_mut().find(|known| known.path == offer.path) {
            Some(known) => known.is_write |= offer.is_write,
            None => self.offers.push(offer),
        }
    }
}

struct Judge<'a> {
    facts: &'a PathFacts,
    /// Its real path.
    home: PathBuf,
    in_launch: Vec<Place>,
    in_call: Vec<Place>,
}

impl Judge<'_> {
    fn judge(&self, PathTry { path, action }: &PathTry) -> Finding {
        let Some(place) = self.facts.place(path) else { return Finding::Nothing };
        let (kind, is_write) = ((self.facts.kind_of)(&place.real), *action == PathAction::Write);
        let is_as_without = match kind {
            None => !is_write,
            // The folder that it works in is there, even if it looks empty.
            Some(_) if *action == PathAction::Look => place.real == self.facts.folder,
            Some(FileKind::EmptyFolder) => *action == PathAction::List,
            Some(_) => false,
        };
        // A write may only read the file that it names, so a grant to read is enough for it to be sent.
        let needs_write = is_write && self.facts.moment != TryMoment::BeforeWrite;
        if is_as_without
            || self.is_granted(&place.real, needs_write)
            || is_never_offered(&place.real)
            || self.is_dispensable(&place, *action)
        {
            return Finding::Nothing;
        }
        // The server's private home then holds a database of its own, and the user's is not in its answers.
        let has_own_copy =
            is_database(&place.real) && is_write && kind == Some(FileKind::File) && path.starts_with('~');
        let finding = match self.protection(&place) {
            Some(Protection::Credential) if !is_write && kind == Some(FileKind::File) => self.judge_credential(&place),
            Some(Protection::Credential | Protection::Closed) if kind.is_some() => Finding::Probed,
            Some(Protection::Credential | Protection::Closed) => Finding::Nothing,
            _ if self.is_variables_file(&place) && kind == Some(FileKind::File) && !is_write => {
                // Many servers load one if it is there. It is worth its secrets only to one that cannot start without.
                let is_needed = self.facts.moment == TryMoment::FailedStart && place.named == place.real;
                is_needed.then(|| self.offer(&place, false, PathScope::Credential)).flatten().unwrap_or(Finding::Probed)
            }
            _ => self.find_offer(&place, is_write).unwrap_or_else(|| self.unoffered(&place, path, *action, kind)),
        };
        let is_users_file =
            kind == Some(FileKind::File) && !PROGRAM_FOLDERS.iter().any(|it| place.real.starts_with(it));
        match finding {
            Finding::Probed if has_own_copy => Finding::Missed,
            // What it missed at its start is said with every result, and runtimes look into folders and at system files.
            Finding::Missed if self.facts.moment == TryMoment::Start && !is_users_file => Finding::Probed,
            finding => finding,
        }
    }

    /// A credential is offered as one file, under the name that it is known by, and never for the model's word alone.
    fn judge_credential(&self, place: &Place) -> Finding {
        let (by_name, by_target) = (self.credentials_around(&place.named), self.credentials_around(&place.real));
        let is_same_place = |target: &PathBuf| by_name.contains(target);
        let is_own = self.own_settings(place).is_some() || self.in_launch.iter().any(|own| own.named == place.named);
        let is_offered = is_own && !by_name.is_empty() && by_target.iter().all(is_same_place);
        let path = self.shown(&place.named).filter(|_| is_offered);
        path.map_or(Finding::Probed, |path| {
            Finding::Offer(PathOffer { path, is_write: false, scope: PathScope::Credential, target: None })
        })
    }

    fn find_offer(&self, place: &Place, is_write: bool) -> Option<Finding> {
        let around = |named: &&Place| {
            let is_there = (self.facts.kind_of)(&named.real).is_some();
            let can_be_made = || named.real.parent().and_then(self.facts.kind_of).is_some();
            place.real.starts_with(&named.real) && (is_there || can_be_made())
        };
        let first =
            |places: &[Place], scope| places.iter().filter(around).find_map(|named| self.offer(named, is_write, scope));
        let project = || self.offer_project(place, is_write);
        // Nothing has been tried yet, so a file in the project is no reason to open all of it.
        if self.facts.moment == TryMoment::BeforeWrite && place.real != self.facts.folder {
            return first(&self.in_call, PathScope::Conversation);
        }
        project()
            .or_else(|| first(&self.in_launch, PathScope::Lasting))
            .or_else(|| first(self.own_settings(place).as_slice(), PathScope::Lasting))
            .or_else(|| first(&self.in_call, PathScope::Conversation))
    }

    fn offer_project(&self, place: &Place, is_write: bool) -> Option<Finding> {
        let folder = &self.facts.folder;
        let was_declined = self.facts.has_roots && !self.is_granted(folder, false);
        let project = Place { named: folder.clone(), real: folder.clone() };
        let is_open = place.real.starts_with(folder) && !was_declined;
        let scope = if self.facts.has_own_folder { PathScope::Lasting } else { PathScope::Project };
        is_open.then(|| self.offer(&project, is_write, scope)).flatten()
    }

    /// Offers a path, and where it leads if a link is on the way, so that the user sees what a yes opens.
    fn offer(&self, place: &Place, is_write: bool, scope: PathScope) -> Option<Finding> {
        // A grant of a protected place's own name would open it.
        let is_protected = self.protection(place).is_some_and(|kind| is_write || kind > Protection::Code);
        let is_special = (self.facts.kind_of)(&place.real) == Some(FileKind::Other);
        if is_protected || is_special || self.is_too_wide(&place.real) || self.is_too_wide(&place.named) {
            return None;
        }
        let (path, target) = match scope {
            PathScope::Project => (plain(&place.real)?, None),
            _ => (self.shown(&place.named)?, Some(self.shown(&place.real)?)),
        };
        Some(Finding::Offer(PathOffer { target: target.filter(|target| *target != path), path, is_write, scope }))
    }

    fn unoffered(&self, place: &Place, written: &str, action: PathAction, kind: Option<FileKind>) -> Finding {
        let is_settings = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b".") || name == "bin";
        if kind.is_none() {
            Finding::Nothing
        } else if self.is_too_wide(&place.real) {
            let is_listed = action == PathAction::List && !written.starts_with('~');
            if is_listed { Finding::Missed } else { Finding::Nothing }
        } else if place.real.starts_with(&self.facts.folder) && !self.is_too_wide(&self.facts.folder) {
            Finding::Missed
        } else if kind == Some(FileKind::Other)
            || action == PathAction::Look
            || self.below_base(place).iter().any(is_settings)
        {
            Finding::Probed
        } else {
            Finding::Missed
        }
    }

    /// `/`, the home, and any other folder that holds credentials or a client's settings, such as `~/.config`.
    fn is_too_wide(&self, folder: &Path) -> bool {
        // A project may hold a config of Toolweir's, or credentials that a variable points at. Those stay hidden.
        let is_project = folder == self.facts.folder;
        let mut hidden = self.facts.protected.iter().filter(|place| place.kind >= Protection::Credential);
        let is_in_settings =
            |path: &Path| self.in_home(path).is_some_and(|name| name.to_string_lossy().starts_with('.'));
        self.home.starts_with(folder)
            || self.facts.paths.home.starts_with(folder)
            || hidden.any(|place| place.path.starts_with(folder) && (!is_project || is_in_settings(&place.path)))
    }

    /// The file or folder around `place` that bears the server's name, in the home or where programs keep settings.
    fn own_settings(&self, place: &Place) -> Option<Place> {
        let in_home = self.in_home(&place.named)?;
        let (folder, entry) = SETTINGS_FOLDERS
            .iter()
            .find_map(|folder| Some((*folder, in_home.strip_prefix(folder).ok()?.iter().next()?.to_str()?)))?;
        let (names, is_visible) = (&self.facts.names, folder.is_empty() && !entry.starts_with('.'));
        let is_own = if is_visible { names.owns_data(entry) } else { names.owns_settings(entry) };
        let own = self.facts.place(Path::new("~").join(folder).join(entry).to_str().filter(|_| is_own)?)?;
        // A desktop app has its server's name, and keeps the user's sessions there.
        let has_sessions = SESSION_FILES.iter().any(|name| (self.facts.kind_of)(&own.real.join(name)).is_some());
        // What the user does not have yet, the server can keep in its private home.
        (self.facts.kind_of)(&own.real).filter(|_| !has_sessions).map(|_| own)
    }

    fn is_dispensable(&self, place: &Place, action: PathAction) -> bool {
        if self.in_call.iter().any(|named| named.real == place.real) {
            return false;
        }
        let (folder, name) = (&self.facts.folder, place.real.file_name().unwrap_or_default());
        let is_log = place.real.extension().is_some_and(|ending| ending == "log") || name == "logs";
        let is_manifest = MANIFESTS.iter().any(|manifest| name == *manifest);
        // Node and Python look around the script that they run, and Python lists the folders that it may import from.
        let starts_here = self.facts.moment == TryMoment::Start
            && (self.in_launch.iter().any(|own| own.real != *folder && own.real.starts_with(folder))
                || self.facts.in_launch.iter().any(|word| word == "-m" || word == "-c"));
        self.below_base(place).iter().any(|name| DISPENSABLE.iter().any(|dispensable| name == *dispensable))
            || (is_log && action == PathAction::Write)
            || (action == PathAction::Write && self.leads_to_writable(&place.real))
            || (action == PathAction::List && place.real != *folder && self.holds_data_file(&place.real))
            || (is_manifest && !place.real.starts_with(folder) && !self.is_named(place))
            || (starts_here && (is_manifest || action == PathAction::List))
    }

    /// A program makes sure of each folder on the way to a file before it saves that.
    fn leads_to_writable(&self, folder: &Path) -> bool {
        self.facts.granted.iter().any(|(grant, writes)| *writes && grant.starts_with(folder))
    }

    /// A careful program opens the folder of a file that it has saved, to flush it.
    fn holds_data_file(&self, folder: &Path) -> bool {
        let mut written = self.facts.granted.iter().filter(|(grant, writes)| *writes && grant.parent() == Some(folder));
        written.any(|(grant, _)| (self.facts.kind_of)(grant) == Some(FileKind::File))
    }

    fn is_named(&self, place: &Place) -> bool {
        self.in_call.iter().chain(&self.in_launch).any(|named| place.real.starts_with(&named.real))
    }

    fn is_variables_file(&self, place: &Place) -> bool {
        let name = place.named.file_name().unwrap_or_default().to_string_lossy();
        (name == ".env" || name.starts_with(".env.")) && self.own_settings(place).is_none()
    }

    /// The part of a path below the project or the home. The names above those say nothing about it.
    fn below_base<'a>(&self, place: &'a Place) -> &'a Path {
        let in_project = place.real.strip_prefix(&self.facts.folder).ok();
        in_project.or_else(|| self.in_home(&place.named)).unwrap_or(&place.named)
    }

    /// The strongest protection of the place, by either of its names.
    fn protection(&self, place: &Place) -> Option<Protection> {
        [&place.named, &place.real].into_iter().flat_map(|path| self.places_around(path)).map(|found| found.kind).max()
    }

    /// Where the credential places around `path` lead.
    fn credentials_around(&self, path: &Path) -> Vec<PathBuf> {
        let places = self.places_around(path).filter(|place| place.kind == Protection::Credential);
        places.filter_map(|place| (self.facts.paths.resolve)(&place.path).ok()).collect()
    }

    fn places_around(&self, path: &Path) -> impl Iterator<Item = ProtectedPlace> {
        let fixed = self.facts.protected.iter().filter(move |place| place.holds(path));
        fixed.cloned().chain(ProtectedPlace::around(path))
    }

    fn is_granted(&self, real: &Path, is_write: bool) -> bool {
        self.facts.granted.iter().any(|(grant, may_write)| real.starts_with(grant) && (*may_write || !is_write))
    }

    fn in_home<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(&self.facts.paths.home).or_else(|_| path.strip_prefix(&self.home)).ok()
    }

    /// As the user would write it.
    fn shown(&self, path: &Path) -> Option<String> {
        plain(&self.in_home(path).map_or(path.into(), |name| Path::new("~").join(name)))
    }
}

/// Whether a server's tries at paths are reported. That slows each look at a file, and a profile that grants files has
/// granted all that its server needs.
pub fn is_watched(settings: &ServerConfig) -> bool {
    let is_confined =
        settings.command.is_some() && !settings.sandbox.danger_unconfined && Container::read(settings).is_none();
    is_confined && (settings.builtin.is_none() || settings.sandbox.paths().next().is_none())
}

/// Whether a file is named like a database.
pub fn is_database(path: &Path) -> bool {
    path.extension().is_some_and(|own| DATABASE_ENDINGS.iter().any(|ending| own == *ending))
}

/// Whether an absolute path is one of the many that runtimes probe by themselves.
pub fn is_never_offered(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|system| path.starts_with(system)) || path.iter().any(|name| name == "node_modules")
}

/// `None` for a path that a config would take for a variable, or that a question could not show as it is.
fn plain(path: &Path) -> Option<String> {
    let is_odd = |next: char| next == '$' || next.is_control() || is_invisible(next);
    path.to_str().filter(|text| !text.contains(is_odd)).map(Into::into)
}

/// The absolute paths in `arguments`. With `by_key`, only those under a key that says that it names a file or a place.
pub fn locations_in(arguments: Json<'_>, by_key: bool) -> Vec<String> {
    let is_location = |key: &str| {
        !is_path_name(key) && name_words(key).last().is_some_and(|word| LOCATION_WORDS.contains(&word.as_str()))
    };
    let places = arguments.members().filter(|(key, _)| by_key && is_location(&key.as_str().unwrap_or_default()));
    let mut found = path_arguments(arguments, !by_key);
    found.extend(places.filter_map(|(_, value)| Some(value.as_str()?.into_owned())));
    found.retain(|path| path.starts_with('/') || path.starts_with("~/"));
    found.truncate(NAMED_PATHS);
    found
}
