//! The parts of the system that every server sees.
//!
//! `/etc` is listed file by file, since it also holds credentials: those of npm, pip, Maven and git among them.

use std::fs;
use std::path::{Path, PathBuf};

#[cfg(target_os = "linux")]
pub const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// What programs need. Whatever is missing on this system is passed over.
pub const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/home/linuxbrew/.linuxbrew",
    "/opt/homebrew/Cellar",
    "/opt/homebrew/opt",
    "/opt/homebrew/bin",
    "/opt/homebrew/lib",
    "/etc/ld.so.cache",
    "/etc/alternatives",
    "/etc/localtime",
    "/etc/timezone",
    "/etc/os-release",
    "/etc/mime.types",
    "/etc/services",
    "/etc/protocols",
    "/sys/devices/system/cpu",
    // Certificates.
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/pki/tls/certs",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/openssl.cnf",
    "/etc/pki/ca-trust",
    "/etc/pki/java",
    "/etc/ca-certificates",
    "/etc/crypto-policies",
    "/var/lib/ca-certificates",
    // Fonts and browsers. A browser's folder of policies is left out, since it may hold a company's enrolment token.
    "/etc/fonts",
    "/var/cache/fontconfig",
    "/etc/chromium.d",
    "/etc/chromium/chromium.conf",
    "/opt/google/chrome",
    "/opt/google/chrome-beta",
    "/opt/google/chrome-unstable",
    "/opt/microsoft/msedge",
    "/opt/brave.com",
    // Parts of runtimes and converters that distributions keep outside `/usr`.
    "/var/lib/gems",
    "/etc/dotnet",
    "/etc/mono",
    "/etc/libreoffice",
    "/etc/texmf",
    "/var/lib/texmf",
];

/// More of those, in `/etc`, whose names go on with a version.
const VERSIONED: [&str; 5] = ["java", "php", "firefox", "ImageMagick", "ld-musl"];

/// Without namespaces these are the real ones, and programs fail if they can see them and cannot read them.
const UNCONTAINED: &[&str] = &[
    "/etc/passwd",
    "/etc/group",
    "/etc/perl",
    "/proc/cgroups",
    "/proc/cpuinfo",
    "/proc/filesystems",
    "/proc/loadavg",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/uptime",
    "/proc/version",
    "/proc/vmstat",
    "/proc/sys/fs/inotify",
    "/proc/sys/kernel/osrelease",
    "/proc/sys/kernel/pid_max",
    "/proc/sys/kernel/random/uuid",
    "/proc/sys/net/core/somaxconn",
    "/proc/sys/vm",
    "/sys/fs/cgroup",
];
const VERSIONED_UNCONTAINED: [&str; 1] = ["python3"];

/// The system's files that a sandbox may read. Some of them do not exist.
pub fn readable(has_own_root: bool) -> impl Iterator<Item = PathBuf> {
    let fixed = SYSTEM.iter().chain(UNCONTAINED.iter().filter(move |_| !has_own_root));
    let is_wanted = move |entry: &fs::DirEntry| {
        let mut starts = VERSIONED.iter().chain(VERSIONED_UNCONTAINED.iter().filter(|_| !has_own_root));
        entry.file_name().to_str().is_some_and(|name| starts.any(|start| is_version_of(name, start)))
    };
    let versioned = fs::read_dir("/etc").into_iter().flatten().flatten().filter(is_wanted).map(|entry| entry.path());
    fixed.map(PathBuf::from).chain(versioned.flat_map(without_web_server_settings))
}

/// Debian keeps PHP's settings for web servers, which may hold passwords, beside those for the command line.
fn without_web_server_settings(path: PathBuf) -> Vec<PathBuf> {
    if path != *"/etc/php" {
        return vec![path];
    }
    let is_for_web = |path: &PathBuf| ["fpm", "apache", "cgi"].iter().any(|name| path.to_string_lossy().contains(name));
    let entries =
        |folder: &Path| Vec::from_iter(fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()));
    let parts =
        entries(&path).into_iter().flat_map(|part| if part.join("cli").is_dir() { entries(&part) } else { vec![part] });
    parts.filter(|part| !is_for_web(part)).collect()
}

/// True for `php`, `php8` and `php.ini`. False for `phpmyadmin`, whose settings hold a password.
fn is_version_of(name: &str, start: &str) -> bool {
    name.strip_prefix(start).is_some_and(|rest| !rest.starts_with(char::is_alphabetic) && !rest.starts_with("-fpm"))
}

/// The files that a sandbox has in place of the real ones in `/etc`, by name. They lead lookups to the gateway, and
/// make `home` the user's home.
pub fn own_settings(home: &Path, has_own_root: bool) -> [(&'static str, String); 5] {
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let [users, groups] = ["/etc/passwd", "/etc/group"].map(|file| fs::read_to_string(file).unwrap_or_default());
    let (user_name, group_name) = (name_in(&users, user), name_in(&groups, group));
    // In a user namespace, no file belongs to anyone else.
    let (users, groups) = if has_own_root { ("", "") } else { (&*users, &*groups) };
    let machine = rustix::system::uname();
    // Over TCP, a lookup is a `connect` that the gateway can answer.
    let options = if has_own_root { "" } else { "options use-vc\n" };
    [
        ("passwd", format!("{user_name}:x:{user}:{group}::{}:/bin/sh\n{users}", home.display())),
        ("group", format!("{groups}{group_name}:x:{group}:\n")),
        ("hosts", format!("127.0.0.1 localhost\n127.0.0.1 {}\n::1 localhost\n", machine.nodename().to_string_lossy())),
        ("resolv.conf", format!("nameserver 127.0.0.1\n{options}")),
        ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".into()),
    ]
}

/// The name of a user or a group in its table. An account from a company's directory is not listed there.
fn name_in(table: &str, id: u32) -> &str {
    let id = id.to_string();
    let line = table.lines().find(|line| line.split(':').nth(2) == Some(&id));
    line.and_then(|line| line.split(':').next()).unwrap_or("user")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runtimes_settings_are_told_from_an_applications() {
        for (name, expected) in
            [("php", true), ("php8", true), ("php.ini", true), ("phpmyadmin", false), ("php-fpm.d", false)]
        {
            assert_eq!(is_version_of(name, "php"), expected, "{name}");
        }
    }
}
