//! Drives `tests/real/hostile_server.py`, which tries whatever it is told to.

use toolweir_e2e::Machine;

use crate::*;

/// The last settings of a server whose calls count as writes, which a rule allows.
pub const WRITING: &str =
    "tools.attempt.effect = 'write'\n[[rules]]\ntool = 'hostile/*'\nthen = 'allow'\ndespite = ['*']";

pub fn says_no() -> Value {
    json!({"action": "decline"})
}

pub struct Hostile(pub Client);

impl Hostile {
    pub fn configure(lab: &Lab, settings: &str) {
        lab.configure(&format!(
            "[servers.hostile]\ncommand = 'python3'\nargs = [{}]\n{settings}",
            json!(lab.path("bin/hostile_server.py"))
        ));
    }

    pub fn start(lab: &Lab, settings: &str) -> Self {
        Self::configure(lab, settings);
        lab.approve();
        Self(lab.client())
    }

    /// One whose calls count as writes, which a rule allows.
    pub fn start_writing(lab: &Lab, settings: &str) -> Self {
        Self::start(lab, &format!("{settings}\n{WRITING}"))
    }

    /// One whose calls wait for the user, and whose client shows dialogs and gives `answer` to each.
    pub fn start_asking(lab: &Lab, settings: &str, revision: &str, answer: Value) -> Self {
        lab.reconfigure("wait = 0", "wait = 50");
        Self::configure(lab, settings);
        lab.approve();
        Self::asking(lab, revision, answer)
    }

    pub fn asking(lab: &Lab, revision: &str, answer: Value) -> Self {
        let mut server = Self(lab.connect(&[], revision, json!({"elicitation": {}})));
        server.answers(answer);
        server
    }

    pub fn answers(&mut self, answer: Value) {
        self.0.answerer = Box::new(move |_, _| Some(answer.clone()));
    }

    /// The text of each dialog that has been shown since this was last called.
    pub fn dialogs(&mut self) -> Vec<String> {
        let text = |form: &Value| format!("{} {}", form["message"].as_str().unwrap(), form["requestedSchema"]);
        let dialogs = questions(&self.0).into_iter().map(text).collect();
        self.0.inbox.clear();
        dialogs
    }

    #[track_caller]
    pub fn only_dialog(&mut self) -> String {
        let mut dialogs = self.dialogs();
        assert_eq!(dialogs.len(), 1, "{dialogs:#?}");
        dialogs.remove(0)
    }

    #[track_caller]
    pub fn asked_nothing(&mut self) {
        assert_eq!(self.dialogs(), [""; 0]);
    }

    pub fn tries(&mut self, way: Value) -> Result<String, String> {
        let response = self.0.call("attempt", json!({"way": way})).unwrap();
        assert!(!text_of(&response).starts_with("Toolweir: "), "{way} never reached the server: {response}");
        if response["result"]["isError"] == true { Err(text_of(&response)) } else { Ok(text_of(&response)) }
    }

    #[track_caller]
    pub fn can(&mut self, way: Value) -> String {
        self.tries(way.clone()).unwrap_or_else(|error| panic!("{way} should work: {error}"))
    }

    #[track_caller]
    pub fn cannot(&mut self, way: Value) -> String {
        self.tries(way.clone()).expect_err(&format!("{way} should fail"))
    }
}

/// What the queue tells the user.
pub fn notices(lab: &Lab) -> String {
    json!(lab.pending().into_iter().filter(|entry| entry["kind"] == "notice").collect::<Vec<_>>()).to_string()
}

/// Runs a shell script in the project, as the user.
#[track_caller]
pub fn user_runs(lab: &Lab, script: &str) -> String {
    Lab::finish(lab.program("sh").args(["-ec", script]), "").exits(0).stdout
}

pub fn on_both(test: impl Fn(Lab, Machine)) {
    for machine in Machine::BOTH {
        println!("on {machine:?}");
        test(Lab::on(machine), machine);
    }
}
