//! The rules that a built-in profile offers at the end of a review, to spare the user its usual questions.

use toolweir_store::Places;

use super::examination::Examination;
use crate::config::AllowRule;
use crate::{Admin, AdminError};

/// An `allow` rule for each of some tools, all with one condition.
pub struct ProfileRules<'a> {
    /// What the rules would allow, in words.
    pub summary: &'a str,
    server: &'a str,
    tools: Vec<&'a str>,
    when: &'a str,
}

impl Examination {
    /// The rules that the server's profile offers and the config lacks. A server that did not start has none.
    pub fn profile_rules(&self, places: &Places) -> Result<Option<ProfileRules<'_>>, AdminError> {
        let (server, settings) = (&self.server.name, &self.server.settings);
        let offer = settings.builtin.as_ref().and_then(|profile| profile.offer.as_ref());
        let offer = offer.filter(|offer| !offer.needs_loopback_only || settings.is_loopback_only());
        let Some(offer) = offer.filter(|_| self.offer().is_ok()) else { return Ok(None) };
        let config = places.read_config()?;
        let has_rule =
            |tool: &str| config.rules.iter().any(|rule| rule.get_ref().tool.text == format!("{server}/{tool}"));
        let tools: Vec<_> = offer.tools.iter().map(String::as_str).filter(|tool| !has_rule(tool)).collect();
        Ok((!tools.is_empty()).then_some(ProfileRules { summary: &offer.summary, server, tools, when: &offer.when }))
    }
}

impl Admin {
    pub async fn add_profile_rules(&self, rules: &ProfileRules<'_>) -> Result<(), AdminError> {
        let ProfileRules { server, tools, when, .. } = rules;
        self.add_rules(&Vec::from_iter(tools.iter().map(|tool| AllowRule { server, tool, when, despite: &["*"] })))
            .await
    }
}
