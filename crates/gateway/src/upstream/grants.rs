//! Keeps a running server in line with grants that the user gives after its start, and judges its tries at paths.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use toolweir_paths::{absolute_grants, expand, working_directory};
use toolweir_policy::Paths;
use toolweir_policy::access::{FileKind, PathAction, PathFacts, PathFindings, PathTry, ServerNames, TryMoment};
use toolweir_policy::config::ServerConfig;
use toolweir_policy::pins::launch::Launch;
use toolweir_policy::protected::{ProtectedPlace, Protection};
use toolweir_policy::servers::catalog::Server;
use toolweir_store::{Places, resolve_path};

use super::Upstream;

impl Upstream {
    /// Whether it can go on running as `server`. It can if the user has only added hosts that its connections wait for.
    pub fn follow_launch(&self, server: &Server) -> bool {
        let (mut settings, pins) = (self.server.settings.clone(), &self.server.pins);
        let (gained, held, started_with) = (self.access.gained(), self.access.held(), settings.sandbox.hosts());
        let is_added = |host: &&String| !started_with.contains(host) && (gained.contains(host) || held.contains(host));
        let added: Vec<_> = server.settings.sandbox.hosts().iter().filter(is_added).cloned().collect();
        if !added.is_empty() {
            settings.sandbox.net = Some([started_with, &added].concat());
        }
        let is_same = Launch::of(&server.settings) == Launch::of(&settings)
            && gained.iter().all(|host| added.contains(host))
            && (&server.pins.package, &server.pins.program) == (&pins.package, &pins.program);
        if is_same {
            added.iter().for_each(|host| self.access.gain(host));
        }
        is_same
    }

    /// `server` with the paths that the user has allowed it in this context. A process that has others is retired.
    pub fn in_context(&self, server: Rc<Server>) -> Rc<Server> {
        let paths = self.owner.caller.paths_of(&server.name);
        if let Some(connection) = self.connection.borrow().as_ref().filter(|it| it.context_paths != paths) {
            connection.link.retire();
        }
        if paths.is_empty() { server } else { Rc::new(server.with_paths(&paths)) }
    }

    /// Has the next call start the server afresh.
    pub fn restart(&self) {
        if let Some((link, _)) = self.connected() {
            link.retire();
        }
    }

    /// Takes in the tries that the sandbox has reported already.
    pub fn receive_reports(&self) {
        if let Some(files) = self.connected().and_then(|(link, _)| link.files.get().cloned()) {
            files.receive_reports();
        }
    }
}

/// A server's tries at paths, with all that their verdict depends on.
pub struct PathTrial<'a> {
    pub places: &'a Places,
    pub server: &'a Server,
    pub roots: Vec<PathBuf>,
    pub moment: TryMoment,
    /// The paths in the call's arguments.
    pub in_call: Vec<String>,
}

impl PathTrial<'_> {
    /// It looks at the disk, on another thread.
    pub async fn judge(self, mut tries: Vec<PathTry>) -> PathFindings {
        if tries.is_empty() {
            return PathFindings::default();
        }
        let Self { places, server, roots, moment, in_call } = self;
        let (places, name, settings) = (places.clone(), server.name.clone(), server.settings.clone());
        let work = move || {
            let paths = Paths { home: places.home.clone().into(), resolve: resolve_path };
            let folder = resolve_path(&working_directory(&settings).ok()?).ok()?;
            let granted = real_grants(&settings, &folder, &roots);
            // Most tries are for files that the user does not have either, and most writes name granted ones.
            let is_writable = |real: &Path| granted.iter().any(|(grant, writes)| *writes && real.starts_with(grant));
            tries.retain(|PathTry { path, action }| {
                paths
                    .real(path)
                    .is_some_and(|real| (*action == PathAction::Write || real.exists()) && !is_writable(&real))
            });
            tries.first()?;
            let facts = PathFacts {
                names: ServerNames::of(&name, &settings),
                granted,
                protected: protected_places(&places),
                in_launch: settings.args.iter().chain(settings.env.values()).flat_map(|text| expand(text)).collect(),
                has_roots: settings.sandbox.has_roots(),
                has_own_folder: settings.has_own_folder(),
                paths,
                kind_of,
                moment,
                folder,
                in_call,
            };
            Some(facts.judge(&tries))
        };
        tokio::task::spawn_blocking(work).await.ok().flatten().unwrap_or_default()
    }
}

fn real_grants(settings: &ServerConfig, folder: &Path, roots: &[PathBuf]) -> Vec<(PathBuf, bool)> {
    let of = |list, is_write| {
        let named = absolute_grants(list, folder, roots).unwrap_or_default();
        named.into_iter().filter_map(move |path| Some((resolve_path(&path).ok()?, is_write)))
    };
    of(&settings.sandbox.read, false).chain(of(&settings.sandbox.write, true)).collect()
}

/// Each under its own name, and where that leads.
fn protected_places(places: &Places) -> Vec<ProtectedPlace> {
    let mut named = ProtectedPlace::fixed(&places.home, |name| std::env::var_os(name));
    let own = [&places.config, &places.lock, &places.state];
    named.extend(own.map(|path| ProtectedPlace { path: path.clone(), kind: Protection::Closed }));
    let target = |place: &ProtectedPlace| Some(ProtectedPlace { path: resolve_path(&place.path).ok()?, ..*place });
    let targets: Vec<_> = named.iter().filter_map(|place| target(place).filter(|target| target != place)).collect();
    [named, targets].concat()
}

fn kind_of(path: &Path) -> Option<FileKind> {
    Some(match path.metadata().ok()? {
        file if file.is_file() => FileKind::File,
        file if !file.is_dir() => FileKind::Other,
        _ if path.read_dir().is_ok_and(|mut entries| entries.next().is_none()) => FileKind::EmptyFolder,
        _ => FileKind::Folder,
    })
}
