//! Adds what a known server's built-in profile asks for at each start: its browsers, its folders and its data file.

use std::io::Write;
use std::path::Path;
use std::{fs, io};

use toolweir_paths::absolute;
use toolweir_policy::config::ServerConfig;
use toolweir_policy::config::package::PackageRequest;
use toolweir_policy::config::profile::Profile;

use super::run::RunOptions;
use crate::home::left_by_npx;
use crate::program::invocation::Invocation;
use crate::spec::{FileAccess, PathGrant};

/// For a `PATH` that must not be empty, and must find nothing. Every sandbox can look into it, which Node's `spawn` and
/// Python's `subprocess` need in order to report a program as missing.
const NO_PROGRAMS: &str = "/dev";

/// `home` is the user's.
pub fn apply(
    settings: &ServerConfig,
    home: &Path,
    invocation: &mut Invocation,
    options: &mut RunOptions,
) -> io::Result<()> {
    let Some(profile) = &settings.builtin else { return Ok(()) };
    add_runtime(profile, home, invocation);
    if profile.keeps_data() {
        make_data_folders(profile, invocation, &options.files.paths.grants);
    }
    if profile.bare_path && options.backend.is_some() {
        invocation.env.insert("PATH".into(), NO_PROGRAMS.into());
    }
    add_output_folder(profile, invocation, options);
    if let Some((data, private_home)) = profile.data_file.as_ref().zip(options.files.home.as_ref())
        && settings.sandbox.lasting_home == Some(true)
    {
        let file = private_home.folder.join(invocation.env.get(&data.variable).unwrap_or(&data.name));
        if fs::symlink_metadata(&file).is_err()
            && let Some(Ok(request)) = PackageRequest::read(settings)
            && let Some(earlier) = left_by_npx(home, &request, &data.in_package)
        {
            io::copy(&mut fs::File::open(earlier)?, &mut fs::File::create_new(&file)?)?;
        }
        invocation.env.insert(data.variable.clone(), file.display().to_string());
    }
    Ok(())
}

fn add_runtime(profile: &Profile, home: &Path, invocation: &mut Invocation) {
    let runtime: Vec<_> =
        profile.runtime.iter().map(|path| absolute(path, Path::new("/"))).filter(|path| path.exists()).collect();
    let in_home = runtime.first().filter(|path| path.starts_with(home));
    if let Some((variable, folder)) = profile.browsers_variable.as_ref().zip(in_home) {
        invocation.env.entry(variable.clone()).or_insert(folder.display().to_string());
    }
    invocation.runtime.paths.extend(runtime);
}

/// Makes each write grant that is meant as a folder for the server's data.
fn make_data_folders(profile: &Profile, invocation: &Invocation, grants: &[PathGrant]) {
    let data_file = profile.data_file.as_ref().and_then(|data| invocation.env.get(&data.variable));
    for grant in grants.iter().filter(|grant| grant.access == FileAccess::Write && grant.named.extension().is_none()) {
        let is_the_file =
            invocation.args.iter().chain(data_file).any(|word| absolute(word, &invocation.cwd) == grant.named);
        if !is_the_file {
            let _ = fs::create_dir_all(&grant.named);
        }
    }
}

fn add_output_folder(profile: &Profile, invocation: &mut Invocation, options: &mut RunOptions) {
    let Some(folder) = profile.output_folder.as_ref().map(|name| invocation.cwd.join(name)) else { return };
    // A cloned repository could make it a link to anywhere.
    if folder.is_symlink() || fs::create_dir_all(&folder).is_err() {
        return;
    }
    if let Some(variable) = profile.output_variable.as_ref().filter(|_| options.backend.is_some()) {
        invocation.env.entry(variable.clone()).or_insert(folder.display().to_string());
        // The server keeps git out of that folder only when it has chosen the folder itself.
        let _ = fs::File::create_new(folder.join(".gitignore")).and_then(|mut file| file.write_all(b"*\n"));
    }
    options.files.paths.grants.extend(PathGrant::new(folder.clone(), FileAccess::Write));
    options.output_folder = Some(folder);
}
