//! A reply is to the question that was asked, whatever else the query holds.

use std::net::Ipv4Addr;

use toolweir_net::dns::Query;

pub fn check(input: &[u8]) {
    let Some(query) = Query::parse(input) else { return };
    let name = query.name();
    let reply = query.reply(name.as_ref().map(|_| Ipv4Addr::LOCALHOST)).unwrap();
    assert!(reply[..2] == input[..2] && reply.len() < 600);
    assert_eq!(Query::parse(&reply).unwrap().name(), name);
}
