//! Turns a server's settings into a program, its arguments and its variables.

use std::collections::BTreeMap;
use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};
use toolweir_egress::Credential;
use toolweir_paths::{absolute, expand, expand_with, is_program, working_directory};
use toolweir_policy::config::{Grants, ServerConfig, credentials};
use toolweir_policy::hosts::{self, HostGrant};
use toolweir_wire::Digest;

use crate::error::LaunchError;
use crate::program::runtime::Runtime;

/// What every server gets of the gateway's environment. The rest may hold the user's keys.
const HARMLESS: [&str; 6] = ["PATH", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ"];

/// What a program needs beyond that when it runs outside the sandbox, or is a container engine's client.
const UNCONFINED: [&str; 7] =
    ["HOME", "TMPDIR", "SHELL", "XDG_RUNTIME_DIR", "DOCKER_HOST", "DOCKER_CONTEXT", "CONTAINER_HOST"];

/// The variables that say where the user keeps the certificates that they trust, if not in the system's place.
pub const TRUST: [&str; 5] =
    ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"];

#[derive(Debug, Default)]
pub struct Invocation {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
    pub runtime: Runtime,
}

impl Invocation {
    /// An invocation with the least environment, and no program yet.
    pub fn bare(cwd: PathBuf, is_confined: bool) -> Self {
        let names = HARMLESS.iter().chain(&TRUST).chain(UNCONFINED.iter().filter(|_| !is_confined));
        let mut env: BTreeMap<_, _> = names.filter_map(|&name| Some((name.into(), env::var(name).ok()?))).collect();
        // Without it, Python servers word some definitions differently at each start.
        env.insert("PYTHONHASHSEED".into(), "0".into());
        // The system's git config may hold credentials, so a sandbox gets at most a copy without them.
        env.extend(is_confined.then(|| ("GIT_CONFIG_NOSYSTEM".into(), "1".into())));
        let paths = TRUST
            .iter()
            .filter_map(|name| env.get(*name))
            .map(PathBuf::from)
            .filter(|path| path.is_absolute() && path.is_file())
            .collect();
        Self { env, cwd, runtime: Runtime { paths, ..Runtime::default() }, ..Self::default() }
    }

    /// `secrets` are the values that the server is to see, by name.
    pub fn of(
        settings: &ServerConfig,
        secrets: &BTreeMap<String, String>,
        is_confined: bool,
    ) -> Result<Self, LaunchError> {
        let mut invocation = Self::bare(working_directory(settings)?, is_confined);
        for (name, value) in settings.env.iter().filter(|(name, _)| !secrets.contains_key(*name)) {
            invocation.env.insert(name.clone(), expand_with(value, secrets)?);
        }
        invocation.env.extend(secrets.clone());
        Ok(invocation)
    }

    pub fn set_args(
        &mut self,
        args: &[String],
        secrets: &BTreeMap<String, String>,
        roots: &[PathBuf],
    ) -> Result<(), LaunchError> {
        for arg in args {
            match arg.as_str() {
                Grants::ROOTS => self.args.extend(roots.iter().map(|root| root.display().to_string())),
                _ => self.args.push(expand_with(arg, secrets)?),
            }
        }
        Ok(())
    }

    /// Replaces each token in a flag or variable that the server's profile knows by a placeholder, and adds it to
    /// `held`. Returns the real values.
    pub fn withhold_tokens(
        &mut self,
        settings: &ServerConfig,
        held: &mut Vec<Credential>,
    ) -> Result<Vec<String>, LaunchError> {
        let flags = (0..self.args.len()).map(|position| credentials::name_of(&self.args, position));
        let in_args = flags.zip(&self.args).map(|((flag, start), argument)| (flag, &argument[start..]));
        let in_env = self.env.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut found = BTreeMap::new();
        for (place, text) in in_args.chain(in_env) {
            let hosts = settings.token_hosts(place);
            if !hosts.is_empty() {
                found.extend(
                    credentials::in_value(place, text).into_iter().map(|span| (text[span].to_owned(), hosts.clone())),
                );
            }
        }
        // A short one could be part of another argument, and is no real token of these services.
        found.retain(|token, _| token.len() >= 8 && held.iter().all(|credential| credential.placeholder != *token));
        for (token, hosts) in &found {
            let credential = Credential::new(token.clone(), host_grants(hosts)?, None);
            // One of its `secrets` is in a variable as well as in the argument that names it.
            for text in self.args.iter_mut().chain(self.env.values_mut()) {
                *text = text.replace(token, &credential.placeholder);
            }
            held.push(credential);
        }
        Ok(found.into_keys().collect())
    }

    pub fn set_program(&mut self, command: &str, home: &Path) -> Result<(), LaunchError> {
        let search_path = self.env.get("PATH").cloned().unwrap_or_default();
        self.program =
            self.runtime.add_program(&find_program(command, &search_path, &self.cwd)?, &search_path, home)?;
        Ok(())
    }

    /// Puts the interpreter's folder first on the `PATH`, so that the program needs no version manager to find it.
    pub fn put_interpreter_on_path(&mut self) {
        let (Some(bin), search_path) = (&self.runtime.bin, self.env.get("PATH")) else { return };
        // The system's folder holds many programs, and in front it would cover the user's newer ones.
        let is_in_place = ["/usr/bin", "/bin"].iter().any(|system| bin.as_os_str() == *system)
            && search_path.is_some_and(|path| env::split_paths(path).any(|folder| folder == *bin));
        if !is_in_place {
            let search_path = format!("{}:{}", bin.display(), search_path.map_or("/usr/bin:/bin", String::as_str));
            self.env.insert("PATH".into(), search_path);
        }
    }

    /// The key and the digest under which the lock pins a local server's own file.
    pub fn program_digest(&self) -> io::Result<Option<(String, Digest)>> {
        let Some((path, is_binary)) = &self.runtime.entry else { return Ok(None) };
        let platform = if *is_binary { format!("{}-{}", env::consts::OS, env::consts::ARCH) } else { "any".into() };
        Ok(Some((platform, digest_of_file(path)?)))
    }
}

pub fn digest_of_file(path: &Path) -> io::Result<Digest> {
    let (mut file, mut hasher, mut chunk) = (File::open(path)?, Sha256::new(), vec![0; 64 << 10]);
    loop {
        match file.read(&mut chunk)? {
            0 => return Ok(Digest(hasher.finalize().into())),
            count => hasher.update(&chunk[..count]),
        }
    }
}

/// Fills in variables for a look at a server's command line. No secret is read: each becomes one harmless word.
pub(crate) fn expand_without_secrets(text: &str, settings: &ServerConfig) -> Result<String, LaunchError> {
    Ok(expand_with(text, &settings.secrets.keys().map(|name| (name.clone(), "secret".into())).collect())?)
}

pub fn find_program(command: &str, search_path: &str, cwd: &Path) -> Result<PathBuf, LaunchError> {
    let is_program = |path: &PathBuf| is_program(path);
    // A relative entry in PATH would let a cloned repository supply the program.
    let on_path = || {
        env::split_paths(search_path)
            .filter(|folder| folder.is_absolute())
            .map(|folder| folder.join(command))
            .find(is_program)
    };
    if command.contains('/') { Some(absolute(command, cwd)).filter(is_program) } else { on_path() }
        .ok_or_else(|| LaunchError::NotFound(command.into()))
}

pub(crate) fn host_grants(texts: &[String]) -> Result<Vec<HostGrant>, LaunchError> {
    let parse = |text: &String| {
        let expanded = expand(text)?;
        let host = if expanded.contains("://") { hosts::of_address(&expanded).unwrap_or_default() } else { expanded };
        // The value may hold a password, so the error names the grant as it was written.
        host.parse().map_err(|_| LaunchError::NotAHost(text.clone()))
    };
    texts.iter().map(parse).collect()
}
