//! Makes the files that one sandbox needs, and works out its view of the file system. All of this may block.

use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;
use toolweir_store::Places;

use crate::error::LaunchError;
use crate::git::{GitSettings, GitSources, SettingsCopy};
use crate::home::Home;
use crate::home::contents::{SetAside, prepare_home};
use crate::program::invocation::TRUST;
use crate::protocol::StartPlan;
use crate::spec::{FileView, Guarantees, PathGrant, SandboxPaths};

/// The files that a sandbox is to have.
#[derive(Default)]
pub struct FileOptions {
    pub paths: SandboxPaths,
    /// Without one, its home lasts for this start only.
    pub home: Option<Home>,
    /// `None` if it is granted no folder.
    pub git: Option<GitSources>,
    /// The certificates that it must trust, if the gateway reads its requests in order to put a token in.
    pub trusted_roots: Option<String>,
}

pub struct PreparedFiles {
    pub view: FileView,
    pub grants: Vec<PathGrant>,
    pub home: Option<Home>,
    pub git: Option<GitSettings>,
    /// Holds all that lasts for this start only.
    pub scratch: Option<TempDir>,
    pub set_aside: Vec<SetAside>,
}

impl FileOptions {
    /// Also adds the variables to `plan` by which the program finds those files. `lasting_home` is the setting.
    pub fn prepare(
        self,
        plan: &mut StartPlan,
        places: &Places,
        guarantees: Guarantees,
        lasting_home: Option<bool>,
    ) -> Result<PreparedFiles, LaunchError> {
        let Self { mut paths, mut home, git, trusted_roots } = self;
        let to_copy = git.as_ref().filter(|sources| !sources.is_empty());
        let needs_temporary = !guarantees.hides_other_files;
        let needs_scratch = needs_temporary || home.is_none() || to_copy.is_some() || trusted_roots.is_some();
        let scratch = needs_scratch.then(|| tempfile::Builder::new().prefix("toolweir-").tempdir()).transpose()?;
        plan.scratch = scratch.as_ref().map(|scratch| scratch.path().canonicalize()).transpose()?;
        let in_scratch = |name| io::Result::Ok(plan.scratch.as_ref().ok_or(io::ErrorKind::NotFound)?.join(name));
        let mut new_private_folder = |name| {
            let folder = in_scratch(name)?;
            fs::create_dir(&folder)?;
            paths.private.push(folder.clone());
            io::Result::Ok(folder)
        };
        let temporary = if needs_temporary { new_private_folder("tmp")? } else { PathBuf::from("/dev/shm") };
        let private_home = match &home {
            Some(home) => home.folder.clone(),
            None => new_private_folder("home")?,
        };
        paths.private.extend(home.as_ref().map(|home| home.folder.clone()));

        let copy = to_copy.map(|sources| SettingsCopy::new(sources, in_scratch("git")?)).transpose()?;
        // What the server's own entry sets comes first.
        let mut defaults = copy.as_ref().map(SettingsCopy::variables).unwrap_or_default();
        if let Some(copy) = &copy {
            paths.runtime.extend(copy.read_only());
            paths.hidden.extend_from_slice(copy.hidden());
            paths.code.extend_from_slice(copy.code());
        }
        if let Some(roots) = trusted_roots {
            let bundle = in_scratch("roots.pem")?;
            fs::write(&bundle, roots)?;
            let names = TRUST.into_iter().chain(["AWS_CA_BUNDLE", "DENO_CERT"]);
            plan.env.extend(names.map(|name| (name.into(), text_of(&bundle))));
            paths.runtime.push(bundle);
        }

        let prepared = prepare_home(&private_home, &places.home, &paths, copy.as_ref(), lasting_home)?;
        if let Some(home) = &mut home {
            home.replace_links(prepared.links.keys().cloned())?;
            plan.home_lock = Some(home.lock_file());
        }
        defaults.extend([("HOME".into(), text_of(&prepared.home)), ("TMPDIR".into(), text_of(&temporary))]);
        if prepared.home == private_home {
            // Else Python would run what the server has put into its home, at every later start.
            defaults.insert("PYTHONNOUSERSITE".into(), "1".into());
        }
        for (name, value) in defaults {
            plan.env.entry(name).or_insert(value);
        }

        let mut view = FileView::new(&paths, &prepared.home, places, guarantees)?;
        view.home_links = prepared.links.into_iter().map(|(name, target)| (private_home.join(name), target)).collect();
        view.start_in(&plan.cwd);
        let git = git.map(|sources| GitSettings::new(sources, copy));
        Ok(PreparedFiles { view, grants: paths.grants, home, git, scratch, set_aside: prepared.set_aside })
    }
}

fn text_of(path: &Path) -> String {
    path.display().to_string()
}
