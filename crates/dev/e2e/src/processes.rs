//! Looks at other processes, through Linux's `/proc`.

use std::fs;

/// Every living process whose command line contains `mark`.
pub fn with_argument(mark: &str) -> Vec<u32> {
    all()
        .filter(|pid| {
            String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default()).contains(mark)
        })
        .collect()
}

pub fn children(parent: u32) -> Vec<u32> {
    all().filter(|&pid| field(pid, "status", "PPid") == Some(parent.into())).collect()
}

/// A number from a file of `/proc/PID`, such as `VmRSS` from `status`, in kB.
pub fn field(pid: u32, file: &str, name: &str) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split_whitespace().next()?.parse().ok())
}

fn all() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn end(pid: u32) {
    let _ = rustix::process::Pid::from_raw(pid as i32)
        .map(|pid| rustix::process::kill_process(pid, rustix::process::Signal::TERM));
}
