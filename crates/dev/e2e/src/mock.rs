//! A test's handle on a `mock-server`: the script that it follows, and the record of what it received.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

pub struct Mock {
    pub folder: PathBuf,
}

impl Mock {
    pub fn new(folder: PathBuf, script: Value) -> Self {
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("script.json"), script.to_string()).unwrap();
        Self { folder }
    }

    /// Changes the script. A running server follows the new script from its next message on.
    pub fn edit(&self, change: impl FnOnce(&mut Value)) {
        let mut script = serde_json::from_slice(&fs::read(self.folder.join("script.json")).unwrap()).unwrap();
        change(&mut script);
        self.replace(&script.to_string());
    }

    pub fn replace(&self, script: &str) {
        fs::write(self.folder.join("next.json"), script).unwrap();
        fs::rename(self.folder.join("next.json"), self.folder.join("script.json")).unwrap();
    }

    /// Every line that it has received, as it arrived.
    pub fn transcript(&self) -> String {
        fs::read_to_string(self.folder.join("received.jsonl")).unwrap_or_default()
    }

    pub fn received(&self, method: &str) -> Vec<Value> {
        let transcript = self.transcript();
        transcript
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|message| message["method"] == method)
            .collect()
    }

    pub fn calls(&self) -> usize {
        self.received("tools/call").len()
    }

    pub fn starts(&self) -> usize {
        self.received("started").len()
    }
}

/// A tool that takes any arguments, so that a test can pass the mock its orders under `do`.
pub fn open_tool(name: &str, is_read_only: bool) -> Value {
    json!({"name": name, "description": format!("The {name} tool."), "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": is_read_only}})
}

/// Each capture in `DATA/servers`, as a name and a script.
pub fn captured_servers(data: &std::path::Path) -> Vec<(String, Value)> {
    let mut files: Vec<_> = fs::read_dir(data.join("servers")).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    let scripts = files.iter().map(|file| {
        let capture: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        let run = &capture["first_run"];
        let mut script = run["initialize"]["result"].clone();
        script["revision"] = script["protocolVersion"].take();
        for (method, key) in
            [("tools/list", "tools"), ("prompts/list", "prompts"), ("resources/templates/list", "resourceTemplates")]
        {
            script[key] = run[method]["result"].get(key).cloned().unwrap_or(json!([]));
        }
        (capture["server"].as_str().unwrap().to_owned(), script)
    });
    scripts.collect()
}
