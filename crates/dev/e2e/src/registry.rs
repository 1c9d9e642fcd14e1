//! A package registry on loopback, for npm and uv. `tests/real/make_registry.py` describes its packages.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tempfile::TempDir;

use crate::web::HttpMessage;
use crate::{Lab, repository};

pub struct Registry {
    /// Its address, with no slash at the end.
    pub address: String,
    folder: TempDir,
    requests: Arc<Mutex<Vec<HttpMessage>>>,
}

impl Registry {
    pub fn new(packages: Value) -> Self {
        Self::guarded_by(None, packages)
    }

    /// Starts a registry that answers only requests with this `Authorization`.
    pub fn guarded_by(login: Option<&'static str>, packages: Value) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let registry = Self { address, folder: tempfile::tempdir().unwrap(), requests: Arc::default() };
        let (folder, requests) = (registry.folder.path().to_owned(), registry.requests.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Ok(request) = HttpMessage::read(&mut stream) else { continue };
                let target = request.target().split('?').next().unwrap_or_default();
                let path = folder.join(target.trim_start_matches('/').replace("%2f", "/"));
                let (status, body) = match fs::read(path.join("index")).or_else(|_| fs::read(&path)) {
                    _ if login.is_some() && request.header("authorization") != login => (401, Vec::new()),
                    Ok(body) => (200, body),
                    Err(_) => (404, Vec::new()),
                };
                let kind = if body.starts_with(b"{") { "application/json" } else { "text/html" };
                requests.lock().unwrap().push(request);
                let head = format!("Connection: close\r\nContent-Type: {kind}\r\nContent-Length: {}", body.len());
                let _ = write!(stream, "HTTP/1.1 {status} -\r\n{head}\r\n\r\n").and_then(|()| stream.write_all(&body));
            }
        });
        registry.publish(packages);
        registry
    }

    pub fn publish(&self, packages: Value) {
        let mut command = Command::new(crate::python_program("python"));
        command.arg(repository().join("tests/real/make_registry.py")).arg(self.folder.path()).arg(&self.address);
        Lab::finish(&mut command, &packages.to_string()).exits(0);
    }

    /// Makes it the only registry in the user's own settings.
    pub fn as_default(self, lab: &mut Lab) -> Self {
        lab.env.retain(|(name, _)| !name.to_uppercase().starts_with("NPM_CONFIG_") && !name.starts_with("UV_"));
        lab.write(
            "home/.npmrc",
            format!("registry={}/\nfetch-retries=0\naudit=false\nupdate-notifier=false\n", self.address),
        );
        lab.write("home/.config/uv/uv.toml", format!("python-downloads = 'never'\nindex-url = '{}'\n", self.address));
        self
    }

    /// Returns the head of every request so far.
    pub fn heard(&self) -> String {
        self.requests.lock().unwrap().iter().map(|request| request.head.clone()).collect()
    }
}
