//! Joins a sandbox to its egress, in the way that its back end's guarantees call for.

use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use toolweir_egress::Egress;

use crate::spec::Guarantees;

/// Adds the variables by which programs find the egress. Returns the port of its proxy, if one is needed.
pub(crate) fn prepare(
    egress: &Rc<Egress>,
    guarantees: Guarantees,
    env: &mut BTreeMap<String, String>,
    is_interpreted: bool,
) -> io::Result<Option<u16>> {
    if guarantees.routes_every_connection && !guarantees.has_own_network {
        // Over TCP, a lookup is a `connect` that the gateway can answer.
        env.extend([("RES_OPTIONS", "use-vc"), ("LOCALDOMAIN", ".")].map(|(name, value)| (name.into(), value.into())));
    }
    // Such a back end lets a server connect to a granted loopback port unseen.
    if !guarantees.routes_every_connection
        && egress.grants().iter().any(|grant| grant.is_loopback() && !grant.fixed_ports().is_empty())
    {
        egress.assume_local_connection();
    }
    // Some programs have a resolver of their own, which knows only UDP.
    let needs_proxy = !guarantees.routes_every_connection || !(guarantees.has_own_network || is_interpreted);
    if egress.is_closed() || !needs_proxy {
        return Ok(None);
    }
    let proxy = egress.open_proxy()?;
    env.extend(["HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"].map(|name| (name.into(), proxy.url.clone())));
    env.insert("NODE_USE_ENV_PROXY".into(), "1".into());
    if guarantees.routes_every_connection {
        // The proxy would look for the server's own ports on the user's machine.
        env.extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), "localhost,127.0.0.1,::1".into())));
    }
    Ok(Some(proxy.port))
}
