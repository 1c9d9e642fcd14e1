//! Packages that a launcher takes from a git repository.

use super::Ecosystem;
use super::registry::without_logins;

const SCHEMES: [&str; 3] = ["https://", "http://", "ssh://"];
const NPM_HOSTS: [(&str, &str); 3] =
    [("github:", "github.com"), ("gitlab:", "gitlab.com"), ("bitbucket:", "bitbucket.org")];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repository {
    /// As git takes it. It may hold a login, with variables in that.
    pub address: String,
    /// What npm tries next for a host that it knows, since a private repository may be open only to SSH.
    pub ssh_address: Option<String>,
    /// A branch, a tag or a commit.
    pub revision: Option<String>,
    /// The name that the spec gives the package, if any.
    pub package: Option<String>,
}

impl Repository {
    /// It is `None` for any other spec, and for an address that git could take for a folder, an option or a command.
    pub fn read(ecosystem: Ecosystem, spec: &str) -> Option<Self> {
        let repository = match ecosystem {
            Ecosystem::Npm => Self::of_npm(spec),
            Ecosystem::Pypi => Self::of_python(spec),
        }?;
        let is_plain = |text: &str| {
            text.starts_with(|first: char| first.is_ascii_alphanumeric())
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:@~%+".contains(&byte))
        };
        let is_sound = is_plain(&without_logins(&repository.address))
            && is_plain(&repository.name())
            && repository.name().contains('/')
            && repository.revision.as_deref().is_none_or(|revision| is_plain(revision) && !revision.contains(':'))
            && !spec.contains(['\n', '\r', '\\'])
            && !spec.contains(" -");
        is_sound.then_some(repository)
    }

    /// `[NAME[EXTRAS] @ ]git+ADDRESS[@REVISION][#OPTIONS]`
    fn of_python(spec: &str) -> Option<Self> {
        let (before, rest) = spec.split_once("git+")?;
        let package = match before.trim() {
            "" => None,
            named => Some(named.strip_suffix('@')?.split('[').next()?.trim().into()),
        };
        let scheme = SCHEMES.iter().find(|scheme| rest.starts_with(*scheme))?;
        let (authority, path) = rest[scheme.len()..].split_once('/')?;
        let path = path.split(['#', '[', ' ']).next()?;
        let (path, revision) =
            path.split_once('@').map_or((path, None), |(path, revision)| (path, Some(revision.into())));
        Some(Self { address: format!("{scheme}{authority}/{path}"), ssh_address: None, revision, package })
    }

    /// `[NAME@]ADDRESS[#REVISION]`
    fn of_npm(spec: &str) -> Option<Self> {
        let (spec, revision) =
            spec.split_once('#').map_or((spec, None), |(spec, revision)| (spec, Some(revision.into())));
        let end_of_name = spec.match_indices('@').map(|(at, _)| at).find(|at| *at > 0 && !spec[..*at].contains(':'));
        let (package, source) = match end_of_name.filter(|_| !spec.starts_with("git@")) {
            Some(at) => (Some(spec[..at].into()), &spec[at + 1..]),
            None => (None, spec),
        };
        let is_short = |path: &str| {
            path.matches('/').count() == 1
                && path.starts_with(|first: char| first.is_ascii_alphanumeric())
                && !path.contains([':', '@'])
                && ![".tgz", ".tar.gz", ".tar"].iter().any(|ending| path.ends_with(ending))
        };
        let hosted = NPM_HOSTS.iter().find_map(|(prefix, host)| {
            let starts = [prefix.to_string(), format!("https://{host}/"), format!("git+https://{host}/")];
            Some((*host, starts.iter().find_map(|start| source.strip_prefix(start))?))
        });
        let hosted = hosted.or(Some(("github.com", source))).filter(|(_, path)| is_short(path));
        let (address, ssh_address) = match (hosted, source.strip_prefix("git+")) {
            (Some((host, path)), _) => (format!("https://{host}/{path}"), Some(format!("git@{host}:{path}"))),
            // npm also takes `git+ssh://git@host:owner/name`, which git knows only without the scheme.
            (None, Some(address))
                if let Some(rest) = address.strip_prefix("ssh://").filter(|rest| is_like_scp(rest)) =>
            {
                (rest.into(), None)
            }
            (None, Some(address)) if SCHEMES.iter().any(|scheme| address.starts_with(scheme)) => (address.into(), None),
            (None, None) if source.starts_with("git@") && is_like_scp(source) => (source.into(), None),
            _ => return None,
        };
        Some(Self { address, ssh_address, revision, package })
    }

    /// Such as `github.com/oraios/serena`. No package in a registry can have this name.
    pub fn name(&self) -> String {
        let rest =
            self.address.split_once("://").map_or_else(|| self.address.replacen(':', "/", 1), |(_, rest)| rest.into());
        let (authority, path) = rest.split_once('/').unwrap_or((&rest, ""));
        let host = authority.rsplit('@').next().unwrap_or_default();
        format!("{host}/{}", path.trim_end_matches('/').trim_end_matches(".git")).trim_end_matches('/').into()
    }

    /// The last part of its name.
    pub fn short_name(&self) -> String {
        self.name().rsplit('/').next().unwrap_or_default().into()
    }

    pub fn commit(&self) -> Option<&str> {
        self.revision.as_deref().filter(|revision| is_commit(revision))
    }
}

/// Whether this is the whole hash of a commit.
pub fn is_commit(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// `user@host:path`, where the path is no port.
fn is_like_scp(address: &str) -> bool {
    let first = address.split('/').next().and_then(|start| start.split_once(':'));
    first.is_some_and(|(host, rest)| host.contains('@') && !rest.contains(':') && rest.parse::<u16>().is_err())
}
