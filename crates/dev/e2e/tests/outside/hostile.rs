//! Drives `tests/real/hostile_server.py`, which tries whatever it is told to.

use toolweir_e2e::Machine;

use crate::*;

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
        let rule = "tools.attempt.effect = 'write'\n[[rules]]\ntool = 'hostile/*'\nthen = 'allow'\ndespite = ['*']";
        Self::start(lab, &format!("{settings}\n{rule}"))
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
