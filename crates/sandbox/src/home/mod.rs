//! A server's private home, which lasts from one start to the next and belongs to one principal.

pub(crate) mod contents;

use std::cell::Cell;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toolweir_policy::config::ServerConfig;
use toolweir_policy::config::package::PackageRequest;
use toolweir_policy::servers::catalog::Server;
use toolweir_store::{Places, Principal, create_private_folder, locks, read_text, replace_file};
use toolweir_wire::Digest;
use walkdir::WalkDir;

use crate::error::LaunchError;

const VERSION: u32 = 1;

/// A home with more entries than this counts as changed, unread.
const SEARCHED: usize = 2000;

pub struct Home {
    pub(crate) folder: PathBuf,
    /// Where the files that describe the home lie, without their ending. The server cannot reach them.
    records: PathBuf,
    record: HomeRecord,
    /// A file that every process which runs in this home holds a shared lock on.
    in_use: File,
    is_alone: bool,
    has_been_sent_private: Cell<bool>,
    holds_private: Cell<bool>,
}

/// The server that a home is for, and on whose behalf it runs.
pub(crate) struct HomeOwner {
    pub name: String,
    pub principal: Principal,
    /// The names of all servers in the config. A home whose server is not among them may be this one's earlier home.
    pub configured: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct HomeRecord {
    version: u32,
    config: PathBuf,
    server: String,
    principal: String,
    /// A digest of its command line, by which the same server is known under a new name.
    program: String,
    /// Whether the home is from a release without owners. If so, the tokens of that time go on sharing it.
    is_shared: bool,
    /// The links to grants that Toolweir has put there.
    links: Vec<PathBuf>,
}

impl Home {
    pub(crate) fn open(places: &Places, server: &HomeOwner, settings: &ServerConfig) -> Result<Self, LaunchError> {
        let principal = &server.principal;
        let (homes, records) = (places.state.join("homes"), places.state.join("home-records"));
        [&homes, &records].into_iter().try_for_each(|folder| create_private_folder(folder))?;
        let local = name_of(places, &server.name, &Principal::Local);
        let is_shared =
            HomeRecord::read(&records.join(&local))?.map_or(homes.join(&local).exists(), |known| known.is_shared);
        let owner = if is_shared && principal.predates_owners() { &Principal::Local } else { principal };
        let name = name_of(places, &server.name, owner);
        let (folder, own_records) = (homes.join(&name), records.join(&name));
        let mut record = HomeRecord {
            version: VERSION,
            config: places.config.clone(),
            server: server.name.clone(),
            principal: owner.key(),
            program: program_of(settings),
            is_shared: is_shared && name == local,
            links: Vec::new(),
        };
        if !folder.exists() {
            if let Some(earlier) = record.under_earlier_name(&records, server) {
                // Another gateway may have been quicker.
                let _ = fs::rename(homes.join(&earlier), &folder);
                for ending in ["json", "sent"] {
                    let _ =
                        fs::rename(records.join(&earlier).with_extension(ending), own_records.with_extension(ending));
                }
            }
            if !folder.exists() {
                // The label goes with the data.
                let _ = fs::remove_file(own_records.with_extension("sent"));
                create_private_folder(&folder)?;
            }
        }
        let known = HomeRecord::read(&own_records)?;
        if let Some(known) = &known {
            (record.links, record.is_shared) = (known.links.clone(), known.is_shared);
        }
        let in_use = File::options().create(true).append(true).open(own_records.with_extension("lock"))?;
        let home = Self {
            is_alone: in_use.try_lock().is_ok(),
            folder: folder.canonicalize()?,
            records: own_records,
            record,
            in_use,
            has_been_sent_private: Cell::new(false),
            holds_private: Cell::new(false),
        };
        if home.is_alone && !home.holds_private() {
            let _ = fs::remove_file(home.sent());
        }
        locks::lock_shared(&home.in_use)?;
        if known.as_ref() != Some(&home.record) {
            home.save()?;
        }
        Ok(home)
    }

    /// The homes in which a server has stored a file.
    pub fn with_data(places: &Places) -> impl Iterator<Item = PathBuf> {
        let homes = fs::read_dir(places.state.join("homes")).into_iter().flatten().flatten().map(|home| home.path());
        homes.filter(|home| contents::holds_data(home))
    }

    /// The data file that a server's profile keeps in its home, and the one that the server reads when `npx` runs it.
    pub fn data_files(places: &Places, server: &Server) -> Option<(PathBuf, Option<PathBuf>)> {
        let data = server.settings.builtin.as_ref()?.data_file.as_ref()?;
        let own = places.state.join("homes").join(name_of(places, &server.name, &Principal::Local)).join(&data.name);
        let request = PackageRequest::read(&server.settings).and_then(Result::ok);
        let direct = request.and_then(|request| left_by_npx(&places.home, &request, &data.in_package));
        own.symlink_metadata().is_ok_and(|file| file.is_file()).then_some((own, direct))
    }

    /// Removes the links to grants that the server no longer has, and notes those that it has now.
    pub(crate) fn replace_links(&mut self, links: impl Iterator<Item = PathBuf>) -> Result<(), LaunchError> {
        let mut links: Vec<_> = links.collect();
        for stale in self.record.links.iter().filter(|known| !links.contains(known)).cloned().collect::<Vec<_>>() {
            // The same server may be running for another project.
            if self.is_alone { contents::unlink(&self.folder, &stale) } else { links.push(stale) }
        }
        links.sort();
        if std::mem::replace(&mut self.record.links, links) != self.record.links { self.save() } else { Ok(()) }
    }

    /// The file that shows the home to be in use. The monitor locks it too, since a server may outlive its gateway.
    pub(crate) fn lock_file(&self) -> PathBuf {
        self.records.with_extension("lock")
    }

    /// Whether this start has not been noted as having had private input.
    pub fn awaits_private_input(&self) -> bool {
        !self.has_been_sent_private.get()
    }

    /// Records that the server is about to be sent something from a context with private data.
    pub fn note_private_input(&self) -> io::Result<()> {
        File::options().create(true).append(true).open(self.sent())?;
        self.has_been_sent_private.set(true);
        Ok(())
    }

    /// Whether the server has stored anything since it was first sent private data. It could give that to any context.
    pub fn holds_private(&self) -> bool {
        let changed = |file: &fs::Metadata| (file.ctime(), file.ctime_nsec());
        if !self.holds_private.get()
            && let Ok(sent) = self.sent().metadata()
        {
            let since = (sent.mtime(), sent.mtime_nsec());
            let is_newer = |entry: walkdir::Result<walkdir::DirEntry>| {
                entry
                    .and_then(|entry| entry.metadata())
                    .map_or(true, |file| changed(&file) > since || changed(&file) == since && !file.is_dir())
            };
            let mut entries = WalkDir::new(&self.folder).into_iter().enumerate();
            self.holds_private.set(entries.any(|(count, entry)| count > SEARCHED || is_newer(entry)));
        }
        self.holds_private.get()
    }

    fn sent(&self) -> PathBuf {
        self.records.with_extension("sent")
    }

    fn save(&self) -> Result<(), LaunchError> {
        let text = serde_json::to_vec(&self.record).map_err(io::Error::other)?;
        Ok(replace_file(&self.records.with_extension("json"), &text)?)
    }
}

impl HomeRecord {
    fn read(records: &Path) -> Result<Option<Self>, LaunchError> {
        let file = records.with_extension("json");
        let Some(text) = read_text(&file)? else { return Ok(None) };
        let record = serde_json::from_str::<Self>(&text).ok().filter(|record| record.version == VERSION);
        record.map(Some).ok_or(LaunchError::UnreadableHomeRecord(file))
    }

    /// The one home of this very program whose server has left the config.
    fn under_earlier_name(&self, records: &Path, server: &HomeOwner) -> Option<String> {
        let files = fs::read_dir(records).ok()?.flatten().map(|entry| entry.path());
        let mut earlier = files.filter(|file| file.extension().is_some_and(|ending| ending == "json")).filter(|file| {
            Self::read(file).ok().flatten().is_some_and(|other| {
                (&other.config, &other.principal, &other.program) == (&self.config, &self.principal, &self.program)
                    && !server.configured.contains(&other.server)
            })
        });
        let only = earlier.next().filter(|_| earlier.next().is_none())?;
        Some(only.file_stem()?.to_str()?.into())
    }
}

/// The name of a home's folder. Two configs may each have a server of one name, and must not share its data.
fn name_of(places: &Places, server: &str, principal: &Principal) -> String {
    let plain: String = server.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
    let config = Digest::of(&[server.as_bytes(), places.config.as_os_str().as_encoded_bytes()]).short(8);
    if *principal == Principal::Local {
        format!("{plain}-{config}")
    } else {
        format!("{plain}-{config}-{}", principal.key())
    }
}

/// A digest of the command line without a package's version, and of the variables.
fn program_of(settings: &ServerConfig) -> String {
    let (program, args) = match PackageRequest::read(settings).and_then(Result::ok) {
        Some(request) => (request.name().to_string(), request.args),
        None => (settings.command.clone().unwrap_or_default(), settings.args.clone()),
    };
    let variables = settings.env.iter().flat_map(|(name, value)| [name, value]);
    let words: Vec<_> = [&program].into_iter().chain(&args).chain(variables).map(String::as_bytes).collect();
    Digest::of(&words).short(12)
}

/// The newest copy of a file that a package wrote into its own folder while `npx` ran it.
pub(crate) fn left_by_npx(home: &Path, request: &PackageRequest, in_package: &str) -> Option<PathBuf> {
    let copies = fs::read_dir(home.join(".npm/_npx"))
        .ok()?
        .flatten()
        .map(|entry| entry.path().join("node_modules").join(request.name()).join(in_package));
    copies.filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path))).max().map(|(_, path)| path)
}
