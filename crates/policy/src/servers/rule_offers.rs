//! When Toolweir may suggest an `allow` rule to the user.

use crate::config::Config;
use crate::config::profile::OfferedRules;
use crate::servers::catalog::Server;

/// How often the user must have allowed calls with the same targets before a rule for those targets is offered.
const YESES_BEFORE_AN_OFFER: u32 = 2;

/// Whether so many yeses to like calls show a habit, for which a narrow rule may be offered.
pub fn is_habit(yeses: u32) -> bool {
    yeses >= YESES_BEFORE_AN_OFFER
}

/// What a server's built-in profile offers, and those of its tools that have no rule in `config` yet. Some offers are
/// safe only while the server can reach nothing but this machine.
pub fn profile_offer<'a>(server: &'a Server, config: &Config) -> Option<(&'a OfferedRules, Vec<&'a str>)> {
    let offer = server.settings.builtin.as_ref()?.offer.as_ref()?;
    if offer.needs_loopback_only && !server.settings.is_loopback_only() {
        return None;
    }
    let has_rule = |tool: &str| {
        let path = format!("{}/{tool}", server.name);
        config.rules.iter().any(|rule| rule.get_ref().tool.text == path)
    };
    let tools: Vec<_> = offer.tools.iter().map(String::as_str).filter(|tool| !has_rule(tool)).collect();
    (!tools.is_empty()).then_some((offer, tools))
}
