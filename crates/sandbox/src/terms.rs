//! Runs one program under the terms of one start: its view of the files, its home, and its way to the network.

use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use toolweir_policy::config::{Grants, ServerConfig};
use toolweir_policy::hosts::{self, HostGrant};

use crate::egress::{Credential, Egress};
use crate::invocation::{Invocation, TRUST, absolute, expand, working_directory};
use crate::spawn::{Confinement, Plan, Running, spawn};
use crate::view::{View, Wishes};
use crate::{Event, GitSettings, Host, LaunchError, Mode, Watch, git, seatbelt};

const MEMORY_MB: u32 = 4096;
const PROCESSES: u32 = 1024;

pub struct Launched {
    pub running: Running,
    pub watch: Watch,
    /// The real values, for keeping them out of whatever a model reads.
    pub secrets: Vec<String>,
    pub git: Option<GitSettings>,
}

/// The grants of one start, with variables expanded.
#[derive(Default)]
pub(crate) struct Terms {
    pub mode: Option<Mode>,
    pub wishes: Wishes,
    pub hosts: Vec<HostGrant>,
    pub grants: Grants,
    pub lasting_home: Option<PathBuf>,
    pub output_folder: Option<PathBuf>,
    pub git: Option<git::Found>,
    pub credentials: Vec<Credential>,
    pub listener: Option<Rc<dyn Fn(Event)>>,
}

impl Terms {
    /// For grants that are absolute and hold no variable.
    pub fn new(mode: Option<Mode>, grants: &Grants) -> Result<Self, LaunchError> {
        Self::at(mode, grants, Path::new("/"), &[])
    }

    pub fn at(mode: Option<Mode>, grants: &Grants, cwd: &Path, roots: &[PathBuf]) -> Result<Self, LaunchError> {
        let (read, write) = (paths_of(&grants.read, cwd, roots)?, paths_of(&grants.write, cwd, roots)?);
        let wishes = Wishes { read, write, ..Wishes::default() };
        Ok(Self { mode, wishes, hosts: host_grants(grants.hosts())?, grants: grants.clone(), ..Self::default() })
    }
}

/// The absolute paths that a server may read or write, when `roots` are the client's folders.
pub fn granted_paths(settings: &ServerConfig, roots: &[PathBuf]) -> Result<Vec<PathBuf>, LaunchError> {
    paths_of(settings.sandbox.paths(), &working_directory(settings)?, roots)
}

fn paths_of<'a>(
    granted: impl IntoIterator<Item = &'a String>,
    cwd: &Path,
    roots: &[PathBuf],
) -> Result<Vec<PathBuf>, LaunchError> {
    let each = granted.into_iter().map(|path| {
        Ok(if path == Grants::ROOTS {
            roots.to_vec()
        } else {
            Vec::from_iter(Some(expand(path)?).filter(|path| !path.is_empty()).map(|path| absolute(&path, cwd)))
        })
    });
    Ok(each.collect::<Result<Vec<_>, LaunchError>>()?.concat())
}

pub(crate) fn host_grants(texts: &[String]) -> Result<Vec<HostGrant>, LaunchError> {
    let parse = |text: &String| {
        let expanded = expand(text)?;
        let host = if expanded.contains("://") { hosts::of_address(&expanded).unwrap_or_default() } else { expanded };
        // The value may hold a password, so the error names the grant as it was written.
        host.parse().map_err(|_| LaunchError::Other(format!("its grant `{text}` does not give a host")))
    };
    texts.iter().map(parse).collect()
}

impl Host {
    pub(crate) async fn run(&self, invocation: Invocation, terms: Terms) -> Result<Launched, LaunchError> {
        let Invocation { program, args, mut env, cwd, runtime } = invocation;
        if let Some(bin) = &runtime.bin {
            env.insert(
                "PATH".into(),
                format!("{}:{}", bin.display(), env.get("PATH").map_or("/usr/bin:/bin", String::as_str)),
            );
        }
        let mut plan = Plan {
            program,
            args,
            env,
            cwd,
            confinement: None,
            scratch: None,
            output_folder: terms.output_folder.clone(),
        };
        let Terms { mode: Some(mode), mut wishes, hosts, grants, lasting_home, git, credentials, listener, .. } = terms
        else {
            return Ok(Launched {
                running: spawn(&plan, None, None).await?,
                watch: Watch::default(),
                secrets: Vec::new(),
                git: None,
            });
        };
        wishes.write.iter().for_each(|path| create_if_data_file(path));
        (wishes.runtime, wishes.listed) = (runtime.paths, runtime.listed);
        let egress = Egress::new(mode, hosts.clone(), credentials, &self.places, listener)?;

        // Full mode has a /tmp and a home in memory. The others need a real folder, as does a list of roots to trust.
        let has_real_home = mode != Mode::Namespaces;
        let needs_scratch = has_real_home || git.is_some() || egress.authority().is_some();
        let scratch = needs_scratch.then(|| tempfile::Builder::new().prefix("toolweir-").tempdir()).transpose()?;
        plan.scratch = scratch.as_ref().map(|scratch| scratch.path().canonicalize()).transpose()?;
        let git = git.zip(plan.scratch.as_ref()).map(|(git, scratch)| git.copy_to(scratch.join("git"))).transpose()?;
        let (mut home, mut temporary) = (self.places.home.clone(), PathBuf::from("/dev/shm"));
        if let Some(scratch) = plan.scratch.as_ref().filter(|_| has_real_home) {
            (home, temporary) = (scratch.join("home"), scratch.join("tmp"));
            [&home, &temporary].into_iter().try_for_each(fs::create_dir)?;
            let for_git: Vec<_> = git.iter().flat_map(GitSettings::read_only).collect();
            link_grants(wishes.read.iter().chain(&wishes.write).chain(&for_git), &self.places.home, &home);
            wishes.private.extend([home.clone(), temporary.clone()]);
        }
        wishes.private.extend(lasting_home.clone());
        let home = lasting_home.unwrap_or(home);
        if let Some(git) = &git {
            if home != self.places.home {
                git.link_from(&home)?;
            }
            git.variables().into_iter().for_each(|(name, value)| _ = plan.env.entry(name).or_insert(value));
            wishes.runtime.extend(git.read_only());
            wishes.hidden.extend_from_slice(git.hidden());
        }
        if let Some((authority, scratch)) = egress.authority().zip(plan.scratch.as_ref()) {
            let bundle = scratch.join("roots.pem");
            fs::write(&bundle, authority.bundle())?;
            plan.env.extend(
                TRUST
                    .iter()
                    .chain(&["AWS_CA_BUNDLE", "DENO_CERT"])
                    .map(|name| ((*name).into(), bundle.display().to_string())),
            );
            wishes.runtime.push(bundle);
        }
        for (name, value) in [("HOME", &home), ("TMPDIR", &temporary)] {
            plan.env.entry(name.into()).or_insert(value.display().to_string());
        }
        let proxy_port = egress.set_variables(&mut plan.env, runtime.is_interpreted)?;

        let mut view = View::new(&wishes, &home, &self.places, mode)?;
        if let Some(git) = git.as_ref().filter(|_| home == self.places.home) {
            view.links.entry(home.join(".gitconfig")).or_insert(git.config());
        }
        let watch = Watch::new(&view.unmasked);
        if mode == Mode::Seatbelt {
            plan.args.splice(
                0..0,
                ["-p".into(), seatbelt::profile(&view, &hosts, proxy_port), plan.program.display().to_string()],
            );
            plan.program = seatbelt::PROGRAM.into();
        }
        let (memory_bytes, processes) =
            (u64::from(grants.memory_mb.unwrap_or(MEMORY_MB)) << 20, grants.processes.unwrap_or(PROCESSES).into());
        plan.confinement = Some(Confinement { mode, view, unix_sockets: grants.unix_sockets, memory_bytes, processes });
        let running = spawn(&plan, Some(egress), scratch).await;
        if running.is_err() {
            self.forget_mode();
        }
        Ok(Launched { running: running?, watch, secrets: Vec::new(), git })
    }
}

/// A grant of a file that does not exist yet would give nothing.
fn create_if_data_file(path: &Path) {
    if path
        .extension()
        .is_some_and(|ending| ["db", "sqlite", "sqlite3", "json", "jsonl", "log"].iter().any(|known| ending == *known))
    {
        let _ = fs::File::create_new(path);
    }
}

/// Makes `~/notes` lead to the granted folder from a home that is not the user's.
fn link_grants<'a>(grants: impl Iterator<Item = &'a PathBuf>, real_home: &Path, home: &Path) {
    for grant in grants {
        let Some(link) = grant
            .strip_prefix(real_home)
            .ok()
            .filter(|inside| inside.file_name().is_some())
            .map(|inside| home.join(inside))
        else {
            continue;
        };
        // Never through an earlier link, which would lead into the real home.
        if !link.ancestors().take_while(|above| *above != home).any(Path::is_symlink) {
            let _ = fs::create_dir_all(link.parent().unwrap_or(home))
                .and_then(|()| std::os::unix::fs::symlink(grant, link));
        }
    }
}
