//! The monitor's descendants, as /proc shows them.

use std::collections::HashSet;
use std::{fs, io};

use rustix::process::{self, Pid, Signal, WaitOptions};

struct ProcessEntry {
    pid: i32,
    parent: i32,
}

fn processes() -> Vec<ProcessEntry> {
    let read = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        Some(ProcessEntry { pid, parent: parent_of(pid)? })
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect()
}

fn parent_of(pid: i32) -> Option<i32> {
    stat_number(pid, 1)
}

/// The major and minor numbers of a process's controlling terminal, which are zero if it has none.
pub fn terminal_of(pid: i32) -> Option<(u32, u32)> {
    let device = stat_number(pid, 4)?.cast_unsigned().into();
    Some((rustix::fs::major(device), rustix::fs::minor(device)))
}

/// A number from `/proc/PID/stat`, by its position after the process's name.
fn stat_number(pid: i32, position: usize) -> Option<i32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(position)?.parse().ok()
}

/// For the gateway: the child of its own that `pid` descends from.
pub fn monitor_of(pid: i32) -> Option<i32> {
    let own = process::getpid().as_raw_pid();
    std::iter::successors(parent_of(pid), |&pid| parent_of(pid)).take(256).find(|&pid| parent_of(pid) == Some(own))
}

pub fn is_descendant(pid: i32) -> bool {
    let own = process::getpid().as_raw_pid();
    std::iter::successors(parent_of(pid), |&pid| parent_of(pid)).take(256).any(|pid| pid == own)
}

fn descendants() -> HashSet<i32> {
    let (all, own) = (processes(), process::getpid().as_raw_pid());
    let mut found = HashSet::new();
    loop {
        let children: Vec<_> = all
            .iter()
            .filter(|process| {
                (process.parent == own || found.contains(&process.parent)) && !found.contains(&process.pid)
            })
            .collect();
        if children.is_empty() {
            return found;
        }
        found.extend(children.iter().map(|process| process.pid));
    }
}

/// The sandbox's processes. With a /proc of its own, those are all that there are.
pub fn members(shares_proc: bool) -> Vec<i32> {
    if shares_proc {
        descendants().into_iter().collect()
    } else {
        processes().iter().map(|process| process.pid).collect()
    }
}

/// How many processes the sandbox has, and their memory without what they share from files.
pub fn usage(shares_proc: bool) -> (u64, u64) {
    let pids = members(shares_proc);
    let own_kilobytes = |&pid: &i32| status_numbers(pid, &["RssAnon:", "RssShmem:"]).iter().sum::<u64>();
    (pids.len() as u64, pids.iter().map(own_kilobytes).sum::<u64>() << 10)
}

pub fn process_of(thread: i32) -> Option<Pid> {
    Pid::from_raw(status_numbers(thread, &["Tgid:"]).pop()?.try_into().ok()?)
}

pub fn umask_of(pid: i32) -> Option<u32> {
    u32::from_str_radix(&status_numbers(pid, &["Umask:"]).pop()?.to_string(), 8).ok()
}

fn status_numbers(pid: i32, fields: &[&str]) -> Vec<u64> {
    let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let number =
        |line: &str| fields.iter().find_map(|field| line.strip_prefix(field))?.split_whitespace().next()?.parse().ok();
    String::from_utf8_lossy(&status).lines().filter_map(number).collect()
}

pub fn kill_descendants() {
    while process::wait(WaitOptions::NOHANG).is_ok() {
        let doomed = descendants();
        for pid in doomed.iter().filter_map(|&pid| Pid::from_raw(pid)) {
            let _ = process::kill_process(pid, Signal::KILL);
        }
        let _ = process::wait(if doomed.is_empty() { WaitOptions::NOHANG } else { WaitOptions::empty() });
    }
}

pub fn threads_on_this_machine() -> io::Result<u64> {
    // Twice as many, since the user's other programs go on starting threads.
    let count =
        fs::read_to_string("/proc/loadavg")?.split([' ', '/']).nth(4).and_then(|count| count.parse::<u64>().ok());
    count.map(|count| count * 2).ok_or_else(|| io::ErrorKind::InvalidData.into())
}
