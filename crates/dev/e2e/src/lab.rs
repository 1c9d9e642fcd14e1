//! One user's machine, in a temporary folder.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use toolweir_scripted::Client;

use crate::{Mock, binary, eventually, python_program, repository};

/// A user's `home`, `project`, `config` and `state` folders. Paths are relative to the folder that holds them.
pub struct Lab {
    folder: TempDir,
    /// Added to the environment of every command.
    pub env: Vec<(String, String)>,
    /// Set for a lab whose commands run as an ordinary user.
    pub machine: Option<Machine>,
}

/// What the machine lets an ordinary user do, which decides the sandbox's mode.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Machine {
    Open,
    WithoutUserNamespaces,
}

impl Machine {
    pub const BOTH: [Self; 2] = [Self::Open, Self::WithoutUserNamespaces];
}

const NOBODY: u32 = 65534;

/// A script that forbids further user namespaces, drops the capabilities that this took, and runs its arguments.
const BLOCK_NAMESPACES: &str =
    r#"echo 0 > /proc/sys/user/max_user_namespaces && exec setpriv --inh-caps=-all --ambient-caps=-all "$@""#;

/// A finished command.
#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    /// Both streams.
    pub output: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}", self.output);
        self
    }
}

impl Default for Lab {
    fn default() -> Self {
        Self::new()
    }
}

impl Lab {
    /// Makes a lab in which a call that needs consent is refused at once, and its question stays in the queue.
    pub fn new() -> Self {
        Self::waiting(0)
    }

    /// Makes a lab in which a call waits this long for an answer.
    pub fn waiting(seconds: u32) -> Self {
        let lab =
            Self { folder: tempfile::Builder::new().prefix("lab-").tempdir().unwrap(), env: Vec::new(), machine: None };
        for name in ["home", "project", "config"] {
            fs::create_dir(lab.path(name)).unwrap();
        }
        lab.configure(&format!("[approval]\nwait = {seconds}\n"));
        lab
    }

    /// Makes a lab whose commands never run as root. It gets copies of the programs, since that user may not be able
    /// to read the checkout.
    pub fn on(machine: Machine) -> Self {
        let mut lab = Self::new();
        lab.machine = Some(machine);
        let programs = [
            binary("toolweir"),
            binary("mock-server"),
            python_program("uv"),
            python_program("uvx"),
            repository().join("tests/real/hostile_server.py"),
        ];
        for file in &programs {
            lab.install(file);
        }
        let node = std::env::split_paths(&std::env::var_os("PATH").unwrap())
            .find(|folder| folder.join("node").exists())
            .unwrap();
        lab.env.push(("PATH".into(), format!("{}:/usr/bin:/bin:{}", lab.path("bin").display(), node.display())));
        lab.use_registries();
        lab
    }

    /// Gives the lab this machine's registry settings.
    pub fn use_registries(&mut self) {
        let is_setting = |name: &str| {
            ["NPM_CONFIG_", "UV_", "SSL_CERT_", "NODE_EXTRA_CA", "HTTPS_PROXY", "NO_PROXY"]
                .iter()
                .any(|start| name.to_uppercase().starts_with(start))
        };
        self.env.extend(std::env::vars().filter(|(name, _)| is_setting(name)));
        for file in [".npmrc", ".config/uv/uv.toml"] {
            if let Ok(text) = fs::read(std::env::home_dir().unwrap().join(file)) {
                self.write(&format!("home/{file}"), text);
            }
        }
    }

    /// From now on, the lab's commands use a copy outside the checkout.
    pub fn install_toolweir(&self) {
        self.install(&binary("toolweir"));
    }

    fn install(&self, file: &Path) -> PathBuf {
        let copy = self.path("bin").join(file.file_name().unwrap());
        fs::create_dir_all(self.path("bin")).unwrap();
        fs::hard_link(file, &copy).or_else(|_| fs::copy(file, &copy).map(drop)).unwrap();
        copy
    }

    pub fn binary(&self, name: &str) -> PathBuf {
        Some(self.path("bin").join(name)).filter(|copy| copy.exists()).unwrap_or_else(|| binary(name))
    }

    /// Gives the lab's user whatever the test has written, so that only the sandbox stands between a server and a decoy.
    fn give_to_user(&self, path: &Path) {
        lchown(path, Some(NOBODY), Some(NOBODY)).ok();
        let entries = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
        for inner in entries
            .filter(|inner| !path.is_symlink() && ![self.path("bin"), self.path("state")].contains(inner))
            .filter(|inner| fs::symlink_metadata(inner).is_ok_and(|file| file.is_dir() || file.uid() != NOBODY))
        {
            self.give_to_user(&inner);
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Appends to the config.
    pub fn configure(&self, toml: &str) {
        let mut config = File::options().create(true).append(true).open(self.path("config/toolweir.toml")).unwrap();
        config.write_all(format!("{toml}\n").as_bytes()).unwrap();
    }

    /// Replaces the first `old` in the config.
    #[track_caller]
    pub fn reconfigure(&self, old: &str, new: &str) {
        let config = self.read("config/toolweir.toml");
        assert!(config.contains(old), "the config lacks {old:?}");
        fs::rename(self.write("config/next", config.replacen(old, new, 1)), self.path("config/toolweir.toml")).unwrap();
    }

    /// Adds a scripted server. `settings` are more lines for its table.
    pub fn mock(&self, name: &str, script: Value, settings: &str) -> Mock {
        let mock = Mock::new(self.path("mocks").join(name.replace('/', "_")), script);
        let (name, program, folder) = (json!(name), json!(self.binary("mock-server")), json!(mock.folder));
        self.configure(&format!(
            "[servers.{name}]\ncommand = {program}\nargs = [{folder}]\nsandbox.write = [{folder}]\n{settings}"
        ));
        mock
    }

    /// Prepares to run any program in the lab, with nothing of the developer's own home or settings.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        if self.machine == Some(Machine::WithoutUserNamespaces) {
            command = Command::new("unshare");
            command
                .args(["--map-current-user", "--keep-caps", "sh", "-c", BLOCK_NAMESPACES, "sh"])
                .arg(program.as_ref());
        }
        if self.machine.is_some() && rustix::process::geteuid().is_root() {
            self.give_to_user(&self.path(""));
            command.uid(NOBODY).gid(NOBODY);
        }
        command
            .env_clear()
            .current_dir(self.path("project"))
            .env("HOME", self.path("home"))
            .env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command.env("TOOLWEIR_CONFIG", self.path("config/toolweir.toml")).env("TOOLWEIR_STATE", self.path("state"));
        command.envs(self.env.iter().map(|(name, value)| (name, value)));
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(self.binary("toolweir"));
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.type_into(args, "")
    }

    pub fn type_into(&self, args: &[&str], input: &str) -> Ran {
        Self::finish(&mut self.command(args), input)
    }

    /// Runs `command` to its end, with `input` as its standard input.
    pub fn finish(command: &mut Command, input: &str) -> Ran {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        let (stdout, stderr) =
            (String::from_utf8_lossy(&output.stdout).into_owned(), String::from_utf8_lossy(&output.stderr));
        Ran { status: output.status.code().unwrap_or(-1), output: format!("{stdout}{stderr}"), stdout }
    }

    /// Pins everything, and believes the annotations.
    #[track_caller]
    pub fn approve(&self) -> Ran {
        self.run(&["review", "--yes", "--trust-hints"]).exits(0)
    }

    /// Connects a legacy client to all servers. It has no capabilities, so questions go to the queue.
    pub fn client(&self) -> Client {
        self.connect(&[], "2025-11-25", json!({}))
    }

    pub fn connect(&self, servers: &[&str], revision: &str, capabilities: Value) -> Client {
        let mut client = self.launch(servers, revision, capabilities);
        client.open().unwrap_or_else(|error| panic!("{error}: {}", self.read("stderr")));
        client
    }

    /// Starts a gateway like [`Self::connect`], without the handshake. Its stderr goes to the file `stderr`.
    pub fn launch(&self, servers: &[&str], revision: &str, capabilities: Value) -> Client {
        let stderr = File::options().create(true).append(true).open(self.path("stderr")).unwrap();
        Client::spawn(self.command(&[&["run"], servers].concat()).stderr(stderr), revision, capabilities).unwrap()
    }

    pub fn pending(&self) -> Vec<Value> {
        serde_json::from_str(&self.run(&["pending", "--json"]).exits(0).stdout).unwrap()
    }

    /// Waits for the oldest question that a yes or a no can settle, and gives `allow` or `deny`.
    #[track_caller]
    pub fn answer(&self, answer: &str) -> Value {
        let question = eventually("a question is in the queue", || {
            self.pending().into_iter().find(|question| question["kind"] != "review")
        });
        self.run(&[answer, question["id"].as_str().unwrap()]).exits(0);
        question
    }

    pub fn log(&self, filter: &[&str]) -> Vec<Value> {
        self.run(&[&["log", "--json"], filter].concat())
            .exits(0)
            .stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Reads all that Toolweir has stored, so that a test can look for a leaked secret.
    pub fn stored(&self) -> String {
        fn gather(path: &Path) -> String {
            match fs::read_dir(path) {
                // A server's home links to its grants, which are the user's own files.
                _ if path.ends_with("packages") || path.is_symlink() => String::new(),
                Ok(entries) => entries.map(|entry| gather(&entry.unwrap().path())).collect(),
                Err(_) => String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into(),
            }
        }
        gather(&self.path("state")) + &self.read("config/toolweir.lock")
    }
}
