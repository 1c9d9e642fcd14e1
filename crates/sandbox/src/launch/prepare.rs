//! Makes the files that one sandbox needs, and works out its view of the file system. All of this may block.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;
use toolweir_store::Places;

use crate::error::LaunchError;
use crate::git::{GitSettings, GitSources, SettingsCopy};
use crate::home::Home;
use crate::home::contents::{SetAside, plan_home};
use crate::program::browsers;
use crate::program::invocation::TRUST;
use crate::protocol::StartPlan;
use crate::spec::{FileView, Guarantees, Mediation, PathGrant, SandboxPaths, own_settings};

/// Starts the name of the folder that holds what lasts for one start only.
pub(super) const SCRATCH_PREFIX: &str = "toolweir-run-";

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
    /// Those of its [runtime](crate::program::runtime::Runtime).
    pub variables: BTreeMap<String, String>,
    pub copies: Vec<(&'static str, &'static str, String)>,
}

pub struct PreparedFiles {
    pub view: FileView,
    pub grants: Vec<PathGrant>,
    pub home: Option<Home>,
    pub git: Option<GitSettings>,
    /// Holds all that lasts for this start only.
    pub scratch: TempDir,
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
        let Self { mut paths, mut home, git, trusted_roots, variables, copies } = self;
        let to_copy = git.as_ref().filter(|sources| !sources.is_empty());
        let has_stand_ins = guarantees.checks_each_file && !guarantees.hides_other_files;
        let scratch =
            tempfile::Builder::new().prefix(SCRATCH_PREFIX).permissions(Permissions::from_mode(0o700)).tempdir()?;
        let real_scratch = scratch.path().canonicalize()?;
        plan.scratch = Some(real_scratch.clone());
        let in_scratch = |name: &str| real_scratch.join(name);
        let mut new_private_folder = |name| {
            let folder = in_scratch(name);
            fs::create_dir(&folder)?;
            paths.private.push(folder.clone());
            io::Result::Ok(folder)
        };
        // A real folder in every mode: a server may answer with the path of a file there, for the client to open.
        let temporary = new_private_folder("tmp")?;
        let private_home = match &home {
            Some(home) => home.folder.clone(),
            None => new_private_folder("home")?,
        };
        paths.private.extend(home.as_ref().map(|home| home.folder.clone()));

        let passed = if has_stand_ins { passed_by_bun(&paths.runtime, &plan.cwd) } else { BTreeSet::new() };
        let copy = to_copy.map(|sources| SettingsCopy::new(sources, in_scratch("git"))).transpose()?;
        // What the server's own entry sets comes first.
        let mut defaults = copy.as_ref().map(SettingsCopy::variables).unwrap_or_default();
        if let Some(copy) = &copy {
            paths.runtime.extend(copy.read_only());
            paths.hidden.extend_from_slice(copy.hidden());
            paths.code.extend_from_slice(copy.code());
        }
        if let Some(roots) = trusted_roots {
            let bundle = in_scratch("roots.pem");
            fs::write(&bundle, roots)?;
            let names = TRUST.into_iter().chain(["AWS_CA_BUNDLE", "DENO_CERT"]);
            plan.env.extend(names.map(|name| (name.into(), text_of(&bundle))));
            paths.runtime.push(bundle);
        }

        defaults.extend(variables);
        for (variable, name, text) in copies {
            fs::write(in_scratch(name), text)?;
            defaults.insert(variable.into(), text_of(&in_scratch(name)));
            paths.runtime.push(in_scratch(name));
        }
        let downloaded = browsers::downloaded(&paths.runtime, &places.home);
        paths.runtime.extend_from_slice(&downloaded);
        paths.linked.extend(downloaded);
        defaults.extend(browsers::VARIABLES.map(|(name, value)| (name.into(), value.into())));

        let prepared = plan_home(&private_home, &places.home, &paths, copy.as_ref(), lasting_home);
        let stand_ins = if has_stand_ins {
            make_stand_ins(&in_scratch("etc"), &prepared.home, &temporary, &mut paths)?
        } else {
            BTreeMap::new()
        };
        if !guarantees.hides_other_files {
            // Java ignores `TMPDIR`.
            let options = format!("-XX:-UsePerfData -Djava.io.tmpdir=\"{}\"", temporary.display());
            let own = plan.env.entry("JAVA_TOOL_OPTIONS".into()).or_default();
            *own = format!("{options} {own}");
        }
        defaults.extend([("HOME".into(), text_of(&prepared.home)), ("TMPDIR".into(), text_of(&temporary))]);
        if prepared.home == private_home && !defaults.contains_key("PYTHONUSERBASE") {
            // Else Python would run what the server has put into its home, at every later start.
            defaults.insert("PYTHONNOUSERSITE".into(), "1".into());
        }
        for (name, value) in defaults {
            plan.env.entry(name).or_insert(value);
        }

        let mut view = FileView::new(&paths, &prepared.home, places, guarantees)?;
        let set_aside = prepared.carry_out(&private_home)?;
        if let Some(home) = &mut home {
            home.replace_links(prepared.links.keys().cloned())?;
            plan.home_lock = Some(home.lock_file());
        }
        view.home_links = prepared.links.into_iter().map(|(name, target)| (private_home.join(name), target)).collect();
        if !passed.is_empty() {
            view.mediation = Mediation::Folders;
        }
        (view.stand_ins, view.passed) = (stand_ins, passed);
        view.start_in(&plan.cwd);
        let git = git.map(|sources| GitSettings::new(sources, copy));
        Ok(PreparedFiles { view, grants: paths.grants, home, git, scratch, set_aside })
    }
}

/// Gives a sandbox without a root of its own what such a root would hold: its settings, which are put in `folder`, and
/// its shared memory. A grant always leads to the real place.
fn make_stand_ins(
    folder: &Path,
    home: &Path,
    temporary: &Path,
    paths: &mut SandboxPaths,
) -> io::Result<BTreeMap<PathBuf, PathBuf>> {
    let mut stand_ins = BTreeMap::from([(PathBuf::from("/dev/shm"), temporary.to_owned())]);
    fs::create_dir(folder)?;
    paths.runtime.push(folder.into());
    for (name, text) in own_settings(home, false) {
        fs::write(folder.join(name), text)?;
        stand_ins.insert(Path::new("/etc").join(name), folder.join(name));
    }
    let is_granted =
        |real: &Path| paths.grants.iter().any(|grant| real.starts_with(&grant.real) || grant.real.starts_with(real));
    stand_ins.retain(|real, _| !is_granted(real));
    Ok(stand_ins)
}

/// The folders on the way to a Bun server's code and working directory. Bun lists each, and if it cannot, it silently
/// starts without its variables.
fn passed_by_bun(runtime: &[PathBuf], cwd: &Path) -> BTreeSet<PathBuf> {
    let is_bun = runtime.iter().any(|path| ["bun", "bunx", "bun.exe"].iter().any(|name| path.ends_with(name)));
    let folders = runtime.iter().filter_map(|path| path.parent()).chain([cwd]).filter(|_| is_bun);
    let real = folders.filter_map(|folder| folder.canonicalize().ok());
    real.flat_map(|folder| folder.ancestors().map(PathBuf::from).collect::<Vec<_>>()).collect()
}

fn text_of(path: &Path) -> String {
    path.display().to_string()
}
