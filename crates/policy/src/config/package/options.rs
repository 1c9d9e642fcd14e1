//! What each launcher's options mean. One that is not listed here is refused, since it could change what runs.

use super::registry::{is_npm_choice, is_npm_login, is_uv_choice};
use super::{Ecosystem, Launcher};
use crate::prose::is_among;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Meaning {
    /// It changes neither what is resolved nor what runs, with or without a sandbox.
    Harmless,
    /// It is about the launcher's own output, cache or way of installing, which Toolweir decides.
    Idle,
    Package,
    With,
    Python,
    Isolated,
    /// The launcher must not fetch the package.
    InstalledOnly,
    /// It means the same as this variable.
    Variable(String),
    /// The same, with the value that the variable gets. `{}` stands for the option's own.
    Translated(&'static str, &'static str),
    /// It has no variable, so the installer is given this argument.
    Argument(String),
    /// Its value holds more options.
    PipArguments,
    EnvFile,
    NoEnvFile,
    Directory,
    NodeOptions,
    RunWithBun,
}

const HARMLESS: &str = "-y --yes -q --quiet --silent --prefer-offline --prefer-online --isolated --refresh --no-cache \
    --native-tls --no-progress --";

const NPM_IDLE_SWITCHES: &str = "-s -d -dd -ddd --verbose --audit --no-audit --fund \
    --no-fund --update-notifier --no-update-notifier --ignore-scripts --no-ignore-scripts --foreground-scripts \
    --ignore-existing --color --no-color --progress --unicode --no-unicode --timing --save --no-save --package-lock \
    --no-package-lock --no-optional --production --no-workspaces --trust --use-system-ca --use-openssl-ca \
    --use-bundled-ca --use-stderr";
const NPM_IDLE_VALUES: &str = "--loglevel --cache --logs-dir --logs-max --omit --include --maxsockets --fetch-retries \
    --fetch-timeout --fetch-retry-factor --fetch-retry-maxtimeout --fetch-retry-mintimeout --script-shell --shell \
    --allow-scripts --allow-build --reporter --store-dir";
const NPM_PASSED_SWITCHES: &str = "--force --prefer-dedupe --strict-ssl --no-strict-ssl";

const UV_IDLE_SWITCHES: &str = "-v --verbose -n -U --upgrade --reinstall --offline --system-certs --no-python-downloads \
    --compile-bytecode --no-compile-bytecode --preview --no-preview --no-cache-dir --no-path-check --skip-maintenance \
    --fetch-missing-python";
const UV_IDLE_VALUES: &str = "--cache-dir --color --link-mode -P --upgrade-package --refresh-package --reinstall-package \
    --project --preview-features --tls-ca-store --fetch-python --backend";
const UV_PASSED_VALUES: &str = "--allow-insecure-host --config-setting --config-settings-package --exclude-newer-package \
    --no-sources-package --python-platform --only-binary";

/// What `flag` means to a launcher, and whether it takes a value.
pub fn meaning_of(launcher: Launcher, flag: &str) -> Option<(Meaning, bool)> {
    match launcher.ecosystem() {
        Ecosystem::Pypi if flag == "--isolated" => Some((Meaning::Isolated, false)),
        _ if is_among(HARMLESS, flag) => Some((Meaning::Harmless, false)),
        // Such as `-qq`.
        _ if flag.len() > 2 && flag.bytes().skip(1).all(|letter| b"qvy".contains(&letter)) => {
            Some((Meaning::Idle, false))
        }
        Ecosystem::Npm => of_npm(launcher, flag),
        Ecosystem::Pypi => of_uv(launcher, flag),
    }
}

fn of_npm(launcher: Launcher, flag: &str) -> Option<(Meaning, bool)> {
    Some(match (launcher, flag) {
        (_, "-p" | "--package") => (Meaning::Package, true),
        // These two run only what they have fetched earlier.
        (Launcher::Pnpm | Launcher::Yarn, "--offline" | "--config.offline") => (Meaning::Idle, false),
        (_, "--no" | "--no-install" | "--no-yes" | "--offline") => (Meaning::InstalledOnly, false),
        (_, "--node-options") => (Meaning::NodeOptions, true),
        (_, "-f") => (Meaning::Argument("--force".into()), false),
        (Launcher::Bunx, "-b" | "--bun") => (Meaning::RunWithBun, false),
        (Launcher::Bunx, "--env-file") => (Meaning::EnvFile, true),
        (Launcher::Bunx, "--cwd") => (Meaning::Directory, true),
        (Launcher::Pnpm, _) if let Some(name) = flag.strip_prefix("--config.") => {
            return of_npm(Launcher::Npx, &format!("--{name}"));
        }
        _ if is_among(NPM_IDLE_SWITCHES, flag) => (Meaning::Idle, false),
        _ if is_among(NPM_IDLE_VALUES, flag) => (Meaning::Idle, true),
        _ if is_among(NPM_PASSED_SWITCHES, flag) => (Meaning::Argument(flag.into()), false),
        _ => {
            let is_known =
                |name: &&str| is_npm_choice(name) || is_npm_login(name) || ["userconfig", "cafile"].contains(name);
            let name = flag.strip_prefix("--").filter(is_known)?;
            (Meaning::Variable(format!("npm_config_{name}")), !name.ends_with("-deps") && !name.ends_with("-strict"))
        }
    })
}

fn of_uv(launcher: Launcher, flag: &str) -> Option<(Meaning, bool)> {
    let argument = |text: &str| Meaning::Argument(text.into());
    let name = match (launcher, flag) {
        (_, "--from" | "--spec") => return Some((Meaning::Package, true)),
        (_, "-w" | "--with") => return Some((Meaning::With, true)),
        (_, "-p" | "--python") => return Some((Meaning::Python, true)),
        (_, "--env-file") => return Some((Meaning::EnvFile, true)),
        (_, "--no-env-file") => return Some((Meaning::NoEnvFile, false)),
        (_, "--directory") => return Some((Meaning::Directory, true)),
        (_, "--no-index") => return Some((argument(flag), false)),
        (_, "-C" | "--config-settings") => return Some((argument("--config-setting"), true)),
        (_, "--trusted-host") => return Some((argument("--allow-insecure-host"), true)),
        (_, "--no-build") => return Some((argument("--only-binary=:all:"), false)),
        (_, "--no-build-package") => return Some((argument("--only-binary"), true)),
        (Launcher::Uvx, "--no-binary") => return Some((argument("--no-binary=:all:"), false)),
        (_, "--no-binary" | "--no-binary-package") => return Some((argument("--no-binary"), true)),
        (_, "--pre") => return Some((Meaning::Translated("UV_PRERELEASE", "allow"), false)),
        (Launcher::Pipx, "--cooldown") => return Some((Meaning::Translated("UV_EXCLUDE_NEWER", "{} days"), true)),
        (Launcher::Pipx, "--pip-args") => return Some((Meaning::PipArguments, true)),
        _ if is_among(UV_IDLE_SWITCHES, flag) => return Some((Meaning::Idle, false)),
        _ if is_among(UV_IDLE_VALUES, flag) => return Some((Meaning::Idle, true)),
        _ if is_among(UV_PASSED_VALUES, flag) => return Some((argument(flag), true)),
        (_, "-i") => "index-url",
        (_, "-f") => "find-links",
        (_, "-c" | "--constraints") => "constraint",
        (_, "-b" | "--build-constraints") => "build-constraint",
        (_, "--overrides") => "override",
        _ => flag.strip_prefix("--")?,
    };
    let variable = format!("UV_{}", name.to_uppercase().replace('-', "_"));
    let is_switch = name.starts_with("no-") || name == "managed-python";
    (is_uv_choice(&variable) || ["config-file", "keyring-provider"].contains(&name))
        .then_some((Meaning::Variable(variable), !is_switch))
}

/// What joins the values of an option that may be given several times.
pub fn separator_of(variable: &str) -> Option<&'static str> {
    const LISTS: &str =
        "UV_INDEX UV_EXTRA_INDEX_URL UV_CONSTRAINT UV_BUILD_CONSTRAINT UV_OVERRIDE UV_WITH_REQUIREMENTS";
    if variable == "UV_FIND_LINKS" { Some(",") } else { is_among(LISTS, variable).then_some(" ") }
}
