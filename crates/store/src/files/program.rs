//! Toolweir's own program, which an upgrade may replace or delete while it runs.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Where the program is installed. By now that may be a newer file, or none.
pub fn installed_path() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    // Linux adds this to the path of a file that has been replaced or deleted.
    Ok(match path.as_os_str().as_bytes().strip_suffix(b" (deleted)") {
        Some(original) if !path.exists() => OsStr::from_bytes(original).into(),
        _ => path,
    })
}

/// A path that leads to the very code that is running. Only this process can use it, to read or to start that code.
pub fn running_image() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { installed_path() }
}

/// Whether the installed path no longer leads to the code that is running.
pub fn is_replaced() -> bool {
    std::env::current_exe().is_ok_and(|path| !path.exists())
}
