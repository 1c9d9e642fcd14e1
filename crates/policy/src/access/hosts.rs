//! Which refused hosts are worth a question.

use std::net::IpAddr;

use super::lists::{BROWSER_BACKGROUND, BROWSER_WORDS, METADATA_HOSTS, TELEMETRY, UPDATE_CHECKS};
use super::names::ServerNames;
use super::paths::TryMoment;
use crate::hosts::{HostGrant, HostPattern, is_host};
use crate::servers::catalog::Server;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HostVerdict {
    Ask,
    /// Only an edit of the config grants it, since a yes would hand out a credential.
    Tell,
    /// It serves the server's makers, and is refused without a word.
    Quiet,
}

/// `grant` is the entry that would allow the host. `arguments` is the text of the call that tried it, if that is known.
pub fn judge_host(grant: &str, server: &Server, moment: TryMoment, arguments: &str) -> HostVerdict {
    let settings = &server.settings;
    let Ok(parsed) = grant.parse::<HostGrant>() else { return HostVerdict::Tell };
    let name = match &parsed.host {
        HostPattern::Name(name) if !name.contains('*') => name.clone(),
        HostPattern::Address(address) => address.to_string(),
        HostPattern::Loopback => "localhost".into(),
        HostPattern::Name(_) | HostPattern::AnyPublic => return HostVerdict::Tell,
    };
    let is_in = |list: &[&str]| list.iter().any(|pattern| is_host(&name, pattern));
    let is_for_makers = settings.is_blocked_quietly(&name)
        || is_in(TELEMETRY)
        || (is_in(UPDATE_CHECKS) && moment == TryMoment::Start)
        || (is_in(BROWSER_BACKGROUND) && ServerNames::of(&server.name, settings).has_any(BROWSER_WORDS));
    let is_wanted = || {
        settings.args.iter().chain(settings.env.values()).any(|text| text.contains(&name)) || arguments.contains(&name)
    };
    if is_for_makers && !is_wanted() {
        HostVerdict::Quiet
    } else if is_metadata_service(&parsed.host) || settings.would_send_token_to(grant) {
        HostVerdict::Tell
    } else {
        HostVerdict::Ask
    }
}

/// Clouds hand out a machine's own credentials at such hosts.
pub(crate) fn is_metadata_service(host: &HostPattern) -> bool {
    let is_known = |name: &str| METADATA_HOSTS.iter().any(|pattern| is_host(name, pattern));
    match host {
        HostPattern::Name(name) => is_known(name),
        HostPattern::Address(address) => match address.to_canonical() {
            IpAddr::V4(address) => address.is_link_local() || is_known(&address.to_string()),
            IpAddr::V6(address) => address.is_unicast_link_local() || is_known(&address.to_string()),
        },
        HostPattern::Loopback | HostPattern::AnyPublic => false,
    }
}
