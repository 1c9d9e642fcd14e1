//! Gathers the logins that uv would find for its registries into one `.netrc`, since the sandbox hides where they are.

use std::collections::BTreeSet;
use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

use toml::{Table, Value};
use toolweir_policy::config::package::registry::addresses_in;
use toolweir_sandbox::find_program;
use url::Url;

use super::{PackageLauncher, Trust, read};

/// The logins for the addresses in `settings`. `keyring` is uv's `keyring-provider`.
pub fn gather(launcher: &PackageLauncher<'_>, netrc: &Path, keyring: Option<&str>, settings: &str) -> String {
    let addresses: BTreeSet<_> = addresses_in(settings).filter_map(|address| Url::parse(address).ok()).collect();
    let mut logins = in_netrc(&read(netrc).unwrap_or_default(), &addresses);
    let folder = launcher.user_folder("XDG_DATA_HOME", ".local/share").join("uv/credentials");
    let folder = launcher.variable("UV_CREDENTIALS_DIR").map_or(folder, |folder| launcher.path(&folder));
    let stored: Table = read(&folder.join("credentials.toml")).and_then(|text| text.parse().ok()).unwrap_or_default();
    let asks_keyring = keyring == Some("subprocess") && launcher.trust == Trust::Approved;
    for address in addresses.iter().filter(|address| address.password().is_none()) {
        let host = address.host_str().unwrap_or_default();
        if logins.contains(&format!("machine {host} ")) {
            continue;
        }
        let login = in_store(&stored, address).or_else(|| asks_keyring.then(|| in_keyring(address))?);
        if let Some((user, password)) = login {
            logins += &format!("machine {host} login {} password {}\n", quoted(&user), quoted(&password));
        }
    }
    logins
}

/// The part of a `.netrc` that is for these registries.
fn in_netrc(netrc: &str, addresses: &BTreeSet<Url>) -> String {
    let is_registry = |name: &str| addresses.iter().any(|address| address.host_str() == Some(name));
    let words: Vec<_> =
        netrc.lines().filter(|line| !line.trim_start().starts_with('#')).flat_map(str::split_whitespace).collect();
    let entries = words.chunk_by(|_, next| !["machine", "default", "macdef"].contains(next));
    let wanted = entries.filter(|entry| matches!(entry, ["machine", name, ..] if is_registry(name)));
    wanted.map(|entry| entry.join(" ") + "\n").collect()
}

/// What `uv auth login` has stored for `address`.
fn in_store(stored: &Table, address: &Url) -> Option<(String, String)> {
    stored.get("credential")?.as_array()?.iter().find_map(|login| {
        let field = |name: &str| login.get(name).and_then(Value::as_str);
        let service = Url::parse(field("service")?).ok()?;
        let is_inside = address.path().starts_with(service.path().trim_end_matches('/'));
        (service.origin() == address.origin() && is_inside)
            .then_some((field("username")?.into(), field("password")?.into()))
    })
}

/// Asks the user's own `keyring` program, as uv does: for the address, and then for its host.
fn in_keyring(address: &Url) -> Option<(String, String)> {
    let program = find_program("keyring", &env::var("PATH").ok()?, Path::new("/")).ok()?;
    let (user, mut bare) = (address.username(), address.clone());
    bare.set_username("").ok()?;
    [bare.as_str(), bare.authority()].into_iter().filter(|service| !service.starts_with('-')).find_map(|service| {
        let words =
            [service, if user.is_empty() { "--mode=creds" } else { Some(user).filter(|user| !user.starts_with('-'))? }];
        let answer =
            Command::new(&program).arg("get").args(words).current_dir("/").stdin(Stdio::null()).output().ok()?;
        let text = String::from_utf8(answer.stdout).ok().filter(|_| answer.status.success())?;
        let mut lines = (!user.is_empty()).then_some(user).into_iter().chain(text.lines());
        Some((lines.next()?.into(), lines.next()?.into()))
    })
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}
