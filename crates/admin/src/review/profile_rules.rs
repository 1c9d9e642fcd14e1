//! The rules that a built-in profile offers at the end of a review, to spare the user its usual questions.

use toolweir_policy::servers::rule_offers::profile_offer;
use toolweir_store::Places;

use super::examination::Examination;
use crate::config::AllowRule;
use crate::{Admin, AdminError};

/// An `allow` rule for each of some tools, all with one condition.
pub struct ProfileRules<'a> {
    /// What the rules would allow, in words.
    pub summary: &'a str,
    pub server: &'a str,
    tools: Vec<&'a str>,
    when: &'a str,
}

impl Examination {
    /// The rules that the server's profile offers and the config lacks. A server that did not start has none.
    pub fn profile_rules(&self, places: &Places) -> Result<Option<ProfileRules<'_>>, AdminError> {
        if self.offer().is_err() {
            return Ok(None);
        }
        let Some((offer, tools)) = profile_offer(&self.server, &places.read_config()?) else { return Ok(None) };
        Ok(Some(ProfileRules { summary: &offer.summary, server: &self.server.name, tools, when: &offer.when }))
    }
}

impl Admin {
    pub fn add_profile_rules(&self, rules: &ProfileRules<'_>) -> Result<(), AdminError> {
        let ProfileRules { server, tools, when, .. } = rules;
        self.add_rules(&Vec::from_iter(tools.iter().map(|tool| AllowRule { server, tool, when, despite: &["*"] })))
    }
}
