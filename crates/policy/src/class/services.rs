//! What a server's hosts say about its data: a local service's is private, and a public search's is not.

use crate::config::ServerConfig;
use crate::hosts::{self, HostGrant};

/// Web search services. Their key pays for the search, and opens nothing of the user's.
const PUBLIC_SEARCH: [&str; 10] = [
    "api.search.brave.com",
    "api.tavily.com",
    "mcp.tavily.com",
    "api.exa.ai",
    "mcp.exa.ai",
    "serpapi.com",
    "google.serper.dev",
    "api.perplexity.ai",
    "api.linkup.so",
    "kagi.com",
];

/// Whether it is granted a service on this machine or its network. A grant that is still a variable could be one.
pub fn reaches_local_service(server: &ServerConfig) -> bool {
    server.hosts().any(|grant| grant.parse::<HostGrant>().ok().is_none_or(|grant| grant.is_local()))
}

/// Whether its arguments or variables name such a service. That is all there is to go by for a container.
pub fn names_local_service(server: &ServerConfig) -> bool {
    let is_local = |value: &str| {
        let host = url::Url::parse(value).ok().and_then(|url| url.host_str().map(hosts::is_local));
        host == Some(true)
            || ["localhost", "127.0.0.1", "host.docker.internal"].iter().any(|host| value.starts_with(host))
    };
    values(server).any(is_local)
}

pub fn is_public_search(server: &ServerConfig) -> bool {
    let remote = server.url.as_deref().map(|url| hosts::of_web_url(url).unwrap_or_default());
    let mut hosts = server.hosts().chain(&remote).peekable();
    hosts.peek().is_some() && hosts.all(|host| PUBLIC_SEARCH.contains(&host.trim_end_matches(":443")))
}

/// Whether all that it can reach is databases on this machine, which a read sends nothing out of.
/// They are known by their usual ports, or by an address such as `postgres://localhost:6543`.
pub fn reaches_only_local_databases(server: &ServerConfig) -> bool {
    let is_database = |grant: &String| {
        hosts::DATABASES.iter().any(|(scheme, port)| {
            grant.ends_with(&format!(":{port}"))
                || values(server)
                    .any(|value| value.starts_with(scheme) && hosts::of_address(value).as_ref() == Some(grant))
        })
    };
    server.hosts().next().is_some() && server.hosts().all(is_database) && server.is_loopback_only()
}

/// Each variable's value and each argument, less the name in `--name=value` and `NAME=value`.
fn values(server: &ServerConfig) -> impl Iterator<Item = &str> {
    let arguments = server.args.iter().map(|argument| {
        argument.split_once('=').filter(|(name, _)| !name.contains('/')).map_or(argument.as_str(), |(_, value)| value)
    });
    arguments.chain(server.env.values().map(String::as_str))
}
