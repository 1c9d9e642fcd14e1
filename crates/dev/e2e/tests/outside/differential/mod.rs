//! The same work on real servers, directly and through the gateway, must leave the same files, rows, commits and answers.
//! A difference passes only if Toolweir said why.

mod data;
mod repository;
mod run;

use toolweir_e2e::Machine;

use crate::*;
use run::{Outcome, Route, Run};

/// A piece of work, which starts each time from what `setup` makes.
#[derive(Default)]
struct Scene {
    servers: Vec<Server>,
    /// Shell commands. They run in the project, which is empty.
    setup: String,
    /// A shell command that prints what files alone do not show, such as rows and commits.
    observe: String,
    /// The user's own program. It runs throughout, and answers each line of `Step::Tell` with one line.
    alongside: Option<String>,
    /// Parts of the paths of files whose bytes may differ between two direct runs.
    varying: &'static [&'static str],
    /// Whether answers hold the time of day.
    has_times: bool,
    steps: Vec<Step>,
}

#[derive(Clone)]
struct Server {
    name: &'static str,
    /// The launcher and the package, as a README gives them.
    launcher: &'static str,
    /// The program that they lead to.
    program: &'static str,
    args: Vec<String>,
    /// More options for `toolweir add`.
    options: &'static str,
}

#[derive(Debug, Clone)]
enum Step {
    /// A server, a tool and its arguments.
    Call(&'static str, &'static str, Value),
    /// A shell command of the user's.
    User(String),
    Tell(String),
}

impl Scene {
    /// Adds the servers as a user would, with no grant of a path written by hand.
    fn install(&self, lab: &Lab) {
        for Server { name, launcher, args, options, .. } in &self.servers {
            let line = format!("add {name} --yes {options} -- {launcher}");
            let words: Vec<_> = line.split_whitespace().chain(args.iter().map(String::as_str)).collect();
            lab.run(&words).exits(0);
        }
        lab.reconfigure("wait = 0", "wait = 30");
    }

    /// Runs it through the gateway in each sandbox mode, and then directly. Returns the last guarded outcome of each step.
    fn compare(&self, lab: &mut Lab, label: &str) -> Vec<Outcome> {
        let mut last = Vec::new();
        for machine in Machine::BOTH {
            lab.machine = Some(machine);
            lab.env.push(("TOOLWEIR_CONTEXT".into(), format!("{label} {machine:?}")));
            let mut run = Run::start(lab, self, Route::Guarded);
            let mut guarded = vec![run.observe(Value::Null, String::new())];
            guarded.extend(self.steps.iter().map(|step| run.take(step)));
            drop(run);

            let (mut run, mut excused) = (Run::start(lab, self, Route::Direct), 0);
            for (position, (step, pair)) in self.steps.iter().zip(guarded.windows(2)).enumerate() {
                let (before, after, direct) = (&pair[0], &pair[1], run.take(step));
                let Some(difference) = after.difference_from(&direct) else { continue };
                let history: String =
                    self.steps[..=position].iter().map(|step| format!("  {:.200}\n", format!("{step:?}"))).collect();
                assert!(
                    after.explains(before, &direct),
                    "{label}, on {machine:?}, after these steps:\n{history}{difference}\nToolweir said: {:?}",
                    after.notice
                );
                run.continue_from(after);
                excused += 1;
            }
            assert!(
                excused * 5 <= self.steps.len(),
                "{label}, on {machine:?}: {excused} steps were refused or altered"
            );
            last = guarded;
        }
        lab.machine = Some(Machine::Open);
        last
    }
}
