//! Gathers the facts by which `policy` proposes grants for a server.

use std::env;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use toolweir_paths::{absolute_grants, is_program, working_directory};
use toolweir_policy::Paths;
use toolweir_policy::config::ServerConfig;
use toolweir_policy::config::container::Container;
use toolweir_policy::proposal::{FileKind, Surroundings};
use toolweir_policy::protected::{ProtectedPlace, Protection};
use toolweir_store::resolve_path;

use super::machine::LocalMachine;
use crate::program::runtime::is_source;
use crate::program::scripts::Scripts;
use crate::spec::SYSTEM;

/// A sandbox has its own of these, or none, and no grant changes that.
const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];

impl LocalMachine {
    /// `None` for a server that does not run in the sandbox, or whose paths lead nowhere.
    pub fn surroundings<'a>(&self, settings: &'a ServerConfig) -> Option<Surroundings<'a>> {
        if settings.command.is_none() || settings.sandbox.danger_unconfined || Container::read(settings).is_some() {
            return None;
        }
        let real = |path: &Path| resolve_path(path).unwrap_or_else(|_| path.into());
        let (places, cwd) = (&self.places, real(&working_directory(settings).ok()?));
        let home = real(&places.home);
        let own = [&places.config, &places.lock, &places.state];
        let own = own.map(|path| ProtectedPlace { path: path.clone(), kind: Protection::Closed });
        let mut protected = [ProtectedPlace::fixed(&home, |name| env::var_os(name)), own.into()].concat();
        // `~/.kube` is often a link, and what it leads to is as much a credential.
        let targets = protected.iter().map(|place| ProtectedPlace { path: real(&place.path), kind: place.kind });
        protected.extend(targets.collect::<Vec<_>>());
        let granted = |list: &[String]| -> Option<Vec<PathBuf>> {
            let paths = absolute_grants(list, &cwd, std::slice::from_ref(&cwd)).ok()?;
            Some(paths.iter().map(|path| real(path)).collect())
        };
        Some(Surroundings {
            settings,
            readable: granted(&settings.sandbox.read)?,
            writable: granted(&settings.sandbox.write)?,
            paths: Paths { home: home.into(), resolve: resolve_path },
            cwd,
            protected,
            system: SYSTEM.iter().chain(&KERNEL_FOLDERS).map(|path| real(Path::new(path))).collect(),
            scripts: Scripts::of(settings).files.iter().map(|file| real(file)).collect(),
            kind_of,
        })
    }
}

fn kind_of(path: &Path) -> Option<FileKind> {
    access(path, Access::READ_OK).ok()?;
    Some(match path.is_dir() {
        true => FileKind::Folder,
        false if is_source(path) || is_program(path) => FileKind::Program,
        false => FileKind::Data,
    })
}
