//! Keeps a server from starting while another gateway's process of it is still saving, as after a client's restart.
//!
//! Each process has an empty file `running/SERVER.PID`, where PID is its monitor's. Its gateway locks the file for as long
//! as it sends calls there. So an unlocked file whose monitor lives means that the server is shutting down.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use toolweir_sandbox::{LONGEST_SHUTDOWN, MONITOR_ARGUMENT};
use toolweir_store::{Places, Principal, create_private_folder, locks};
use toolweir_wire::Digest;

const POLL: Duration = Duration::from_millis(20);

/// The processes of one principal's server, in all gateways.
pub struct Processes {
    folder: PathBuf,
    key: String,
}

/// One process's file, which goes when this is dropped.
pub struct Marker {
    path: PathBuf,
    file: File,
}

impl Processes {
    pub fn of(places: &Places, principal: &Principal, server: &str) -> Self {
        let config = places.config.as_os_str().as_encoded_bytes();
        let key = Digest::of(&[config, principal.key().as_bytes(), server.as_bytes()]).short(16);
        Self { folder: places.state.join("running"), key }
    }

    /// Gives up once no server can still be saving, so that a suspended monitor cannot block the server for good.
    pub async fn wait_for_those_that_are_ending(&self) {
        let since = Instant::now();
        let paths = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        for path in paths.filter(|path| path.file_stem().is_some_and(|stem| *stem == *self.key)) {
            while File::open(&path).is_ok_and(|file| file.try_lock_shared().is_ok()) {
                if !has_monitor(&path) || since.elapsed() > LONGEST_SHUTDOWN {
                    let _ = fs::remove_file(&path);
                    break;
                }
                tokio::time::sleep(POLL).await;
            }
        }
    }

    /// `None` if the state cannot be written, and then no call is sent either.
    pub async fn add(&self, monitor: u32) -> Option<Marker> {
        create_private_folder(&self.folder).ok()?;
        let path = self.folder.join(format!("{}.{monitor}", self.key));
        let file = File::create(&path).ok()?;
        locks::lock_async(&file).await.ok().map(|()| Marker { path, file })
    }
}

impl Marker {
    pub fn mark_as_ending(&self) {
        let _ = self.file.unlock();
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        if !has_monitor(&self.path) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// The process id may have been given to another program since.
fn has_monitor(marker: &Path) -> bool {
    let command = fs::read(Path::new("/proc").join(marker.extension().unwrap_or_default()).join("cmdline"));
    command.is_ok_and(|command| command.split(|byte| *byte == 0).nth(1) == Some(MONITOR_ARGUMENT.as_bytes()))
}
