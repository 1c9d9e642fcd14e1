//! What follows a review: dangerous combinations, hosts that a server was refused, and the rules that its profile offers.

use anyhow::Result;
use toolweir_gateway::Survey;
use toolweir_inspect::hidden::visible;
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_policy::servers::exfiltration_risk::{ExfiltrationRisk, exfiltration_risks};

use super::{Mode, Reviewer, assess};
use crate::edit;
use crate::terminal::{bold, confirm, dim, out, warn};

impl Reviewer<'_> {
    /// The dangerous combinations that these servers, which are new or have new grants, take part in.
    pub(super) fn show_triples(&self, news: &[&String]) -> Result<()> {
        let is_news =
            |risk: &ExfiltrationRisk| news.iter().any(|name| risk.exit == **name || risk.private.contains(*name));
        for risk in exfiltration_risks(&self.places.catalog()?).into_iter().filter(is_news) {
            out!("{} {}\n  {}", warn("note:"), visible(&risk.description()), dim(visible(&risk.remedy())));
        }
        Ok(())
    }

    pub(super) fn follow_up(&self, server: &Server, survey: &Survey) -> Result<()> {
        let name = bold(visible(&server.name));
        for host in assess::refused_hosts(server, survey) {
            if self.mode != Mode::Interactive {
                out!("{name}: {}", assess::refused_host_advice(host));
            } else if confirm(&format!("{name} was kept from reaching {host}. Grant that?"))? {
                edit::grant_host(self.places, &server.name, host)?;
            }
        }
        let offer = server.settings.builtin.as_ref().and_then(|profile| profile.offer.as_ref());
        let Some(offer) = offer
            .filter(|offer| survey.offer.is_ok() && (!offer.needs_loopback_only || server.settings.is_loopback_only()))
        else {
            return Ok(());
        };
        let (config, tools) =
            (self.places.read_config()?, offer.tools.iter().map(|tool| format!("{}/{tool}", server.name)));
        let untaken: Vec<_> =
            tools.filter(|tool| !config.rules.iter().any(|rule| rule.get_ref().tool.text == *tool)).collect();
        let is_news = server.status != ReviewStatus::Approved && self.mode != Mode::Check;
        if untaken.is_empty() || !(is_news || self.answers.take_offers) {
            return Ok(());
        }
        out!("{name}: an offer: {}", offer.summary);
        if self.answers.take_offers || (self.mode == Mode::Interactive && confirm("Add these rules to the config?")?) {
            untaken.iter().try_for_each(|tool| edit::add_rule(self.places, tool, Some(&offer.when), &["*".into()]))?;
        } else if self.mode != Mode::Interactive {
            out!("  {}", dim("To take it: toolweir review --yes --take-offers"));
        }
        Ok(())
    }
}
