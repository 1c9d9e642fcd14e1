//! Why each server last failed to start, for `doctor`. Nothing is decided by it, so a record that is lost does no harm.

use std::fs;
use std::path::PathBuf;

use toolweir_policy::pins::launch::Launch;
use toolweir_policy::servers::catalog::Server;
use toolweir_wire::Digest;

use super::{create_private_folder, replace_file};
use crate::Places;

/// One server's record. It holds only for the launch that failed, so it lapses when the settings change.
pub struct FailedStart {
    folder: PathBuf,
    file: PathBuf,
    first_line: String,
}

impl FailedStart {
    pub fn of(places: &Places, server: &Server) -> Self {
        let name = Digest::of(&[places.config.as_os_str().as_encoded_bytes(), server.name.as_bytes()]);
        let launch = Digest::of(&[serde_json::json!(Launch::of(&server.settings)).to_string().as_bytes()]);
        let folder = places.state.join("failed-starts");
        Self { file: folder.join(hex::encode(name.0)), folder, first_line: format!("{launch}\n") }
    }

    pub fn cause(&self) -> Option<String> {
        fs::read_to_string(&self.file).ok()?.strip_prefix(&self.first_line).map(String::from)
    }

    /// `None` says that the server has started.
    pub fn set_cause(&self, cause: Option<&str>) {
        match cause {
            Some(cause) => {
                let text = format!("{}{cause}", self.first_line);
                let _ = create_private_folder(&self.folder).and_then(|()| replace_file(&self.file, text.as_bytes()));
            }
            None => _ = fs::remove_file(&self.file),
        }
    }
}
