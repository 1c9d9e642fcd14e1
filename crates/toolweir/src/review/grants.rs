//! Asks about the grants that a review proposes: one question for all servers, and one for each risky grant.

use anyhow::Result;
use toolweir_inspect::hidden::visible;
use toolweir_policy::proposal::{Grant, GrantAnswer, Proposal};
use toolweir_policy::servers::catalog::Server;

use super::show;
use crate::terminal::{checklist, confirm, out, warn};

/// Returns an answer for each proposal of each server.
pub fn ask(heading: &str, servers: &[(&Server, &[Proposal])]) -> Result<Vec<Vec<GrantAnswer>>> {
    let all = servers.iter().flat_map(|(server, proposals)| proposals.iter().map(move |proposal| (*server, proposal)));
    let line = |server: &Server, proposal: &Proposal| {
        format!("{}: {}", show::name(server), visible(&proposal.describe(&server.settings)))
    };
    let plain: Vec<_> = all.filter(|(_, proposal)| proposal.danger.is_none()).collect();
    let mut plain_answers = Vec::new().into_iter();
    if !plain.is_empty() {
        out!("{heading}");
        let lines = Vec::from_iter(plain.iter().map(|(server, proposal)| line(server, proposal)));
        let has_write = plain.iter().any(|(_, proposal)| matches!(proposal.grant, Grant::Write(_)));
        let only_read = has_write.then_some(("read", GrantAnswer::Read));
        let question = if lines.len() == 1 { "Allow that?" } else { "Allow these?" };
        let answers = checklist(question, &lines, [GrantAnswer::Yes, GrantAnswer::No], only_read.as_slice())?;
        plain_answers = answers.into_iter();
    }
    let mut answer = |server: &Server, proposal: &Proposal| -> Result<GrantAnswer> {
        let Some(danger) = proposal.danger else { return Ok(plain_answers.next().unwrap_or(GrantAnswer::No)) };
        if !proposal.can_be_taken() {
            return Ok(GrantAnswer::No);
        }
        out!("{}. {}", line(server, proposal), warn(danger.warning()));
        Ok(if confirm("Allow that all the same?")? { GrantAnswer::Yes } else { GrantAnswer::No })
    };
    servers.iter().map(|(server, proposals)| proposals.iter().map(|it| answer(server, it)).collect()).collect()
}

/// Answers for a review that asks nobody, and says what that grants.
pub fn take_unasked(server: &Server, proposals: &[Proposal]) -> Result<Vec<GrantAnswer>> {
    for proposal in proposals.iter().filter(|proposal| proposal.unattended_answer() == GrantAnswer::Yes) {
        let unconfirmed = Proposal { project: None, ..proposal.clone() };
        out!("{}: it may now {}.", show::name(server), visible(&unconfirmed.describe(&server.settings)));
    }
    Ok(proposals.iter().map(Proposal::unattended_answer).collect())
}
