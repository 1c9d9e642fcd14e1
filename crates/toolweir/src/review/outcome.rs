//! The table that ends a review of several servers: which are ready, and why the others are not.

use anyhow::Result;
use toolweir_admin::review::{Conclusion, Examination};
use toolweir_admin::text::count;
use toolweir_inspect::hidden::{visible, visible_lines};
use toolweir_policy::servers::catalog::Server;

use super::show;
use crate::terminal::{bad, bold, good, out, warn, wrap_words};

/// How one server's review ended.
pub struct Outcome {
    name: String,
    state: State,
    details: String,
    /// Its name and the number of its tools, if it is ready and there is nothing else to say.
    in_short: Option<String>,
}

/// More servers than this that are simply ready share their rows.
const MOST_PLAIN_ROWS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Ready,
    Partly,
    Unapproved,
    Failed,
}

impl Outcome {
    fn new(server: &Server, state: State, details: String) -> Self {
        Self { name: server.name.clone(), state, details, in_short: None }
    }

    pub fn not_started(server: &Server) -> Self {
        Self::new(server, State::Unapproved, "Its command is not approved, so it was not started.".into())
    }

    /// `conclusion` is missing if the server did not start, or if the user said no to all of it.
    pub fn of(examination: &Examination, conclusion: Option<&Conclusion<'_>>) -> Self {
        let server = &examination.server;
        if let Some(cause) = examination.cause_and_advice() {
            return Self::new(server, State::Failed, cause);
        }
        let Some(conclusion) = conclusion.filter(|conclusion| conclusion.is_to_be_saved) else {
            return Self::new(server, State::Unapproved, "It starts, but what it offers is not approved.".into());
        };
        let mut parts = vec![show::summary(&server.with_pins((*conclusion.pins).clone()))];
        parts.extend((conclusion.left > 0).then(|| format!("{} left out", count(conclusion.left, "item"))));
        parts.extend(conclusion.coverage().filter(|it| it.is_empty()).map(|_| "its code is not pinned".into()));
        let lines = [vec![parts.join("; ")], examination.failed_lists(), examination.advice_on_grants()].concat();
        let state = if conclusion.is_complete() { State::Ready } else { State::Partly };
        let in_short = (state == State::Ready && parts.len() == 1 && lines.len() == 1)
            .then(|| format!("{} ({})", visible(&server.name), count(conclusion.pins.tools.len(), "tool")));
        Self { in_short, ..Self::new(server, state, lines.join("\n")) }
    }

    pub fn is_ready(&self) -> bool {
        self.state == State::Ready
    }
}

/// What needs attention comes last, where it stays in sight.
pub fn show_table(outcomes: &mut [Outcome]) -> Result<()> {
    outcomes.sort_by_key(|outcome| outcome.state);
    let usable = outcomes.iter().filter(|outcome| outcome.state <= State::Partly).count();
    out!("\n{}", bold(format!("{usable} of {} can be used:", count(outcomes.len(), "server"))));
    let width = show::name_width(outcomes.iter().map(|outcome| &*outcome.name));
    let in_short = Vec::from_iter(outcomes.iter().filter_map(|outcome| outcome.in_short.clone()));
    let is_shortened = in_short.len() > MOST_PLAIN_ROWS;
    if is_shortened {
        out!("  {}\n{}", good("These are ready:"), wrap_words(in_short, "    "));
    }
    for Outcome { name, state, details, .. } in outcomes.iter().filter(|it| !is_shortened || it.in_short.is_none()) {
        let state = match state {
            State::Ready => good("ready   "),
            State::Partly => warn("in part "),
            State::Unapproved => warn("left out"),
            State::Failed => bad("FAILED  "),
        };
        // The indent keeps a later line, which may be a server's text, from passing for a row.
        let details = visible_lines(details).replace('\n', &format!("\n{:1$}", "", width + 14));
        out!("  {}  {state}  {details}", show::padded(name, width));
    }
    Ok(())
}
