//! What a sandbox may look up and connect to. The addresses are only judged: nothing here opens a socket.

use std::net::IpAddr;

use toolweir_policy::decide::network::{
    ConnectionPermit, ConnectionRequest, LookupRequest, LookupVerdict, ThisMachine, is_public, judge_connection,
    judge_lookup, may_dial,
};
use toolweir_policy::hosts::HostGrant;

const TOOLWEIR_PORT: u16 = 7070;

/// It has loopback and one public address.
struct Machine;

impl ThisMachine for Machine {
    fn has_address(&self, address: IpAddr) -> bool {
        address.is_loopback() || address == IpAddr::from([192, 0, 2, 9])
    }

    fn serves_toolweir_on(&self, port: u16) -> bool {
        port == TOOLWEIR_PORT
    }
}

fn parse(grants: &[&str]) -> Vec<HostGrant> {
    grants.iter().map(|grant| grant.parse().unwrap()).collect()
}

fn connect(grants: &[&str], host: &str, port: u16) -> Option<ConnectionPermit> {
    judge_connection(ConnectionRequest { grants: &parse(grants), machine: &Machine, host, port })
}

#[test]
fn a_name_is_looked_up_only_if_a_grant_covers_it() {
    for (grants, name, expected) in [
        (&[][..], "localhost", LookupVerdict::Loopback),
        (&[], "api.site.test", LookupVerdict::Refused),
        (&["api.site.test:22"], "api.site.test", LookupVerdict::Named),
        (&["api.site.test"], "words.api.site.test", LookupVerdict::Refused),
        (&["*.site.test", "*"], "api.site.test", LookupVerdict::Named),
        (&["*"], "api.site.test", LookupVerdict::AnyPublic),
        (&["*"], "printer.local", LookupVerdict::Refused),
        (&["*"], "printer", LookupVerdict::Refused),
        (&["*"], "10.0x1", LookupVerdict::Refused),
        (&["printer.local"], "printer.local", LookupVerdict::Named),
    ] {
        assert_eq!(judge_lookup(LookupRequest { grants: &parse(grants), name }), expected, "{grants:?} {name}");
    }
}

#[test]
fn a_connection_needs_a_grant_of_its_host_and_port() {
    for (grant, host, port, is_admitted) in [
        ("api.site.test", "api.site.test", 443, true),
        ("api.site.test", "api.site.test", 22, false),
        ("api.site.test", "other.test", 443, false),
        ("api.site.test", "192.0.2.1", 443, false),
        ("*", "other.test", 22, true),
        ("*:443", "other.test", 22, false),
        ("*", "vault.internal", 443, false),
        ("*", "192.0.2.1", 443, true),
        ("*", "192.0.2.9", 443, false),
        ("*", "10.0.0.1", 443, false),
        ("10.0.0.1", "10.0.0.1", 443, true),
        ("10.0.0.1", "10.0.0.1", 22, false),
        ("*", "localhost", 3000, false),
        ("localhost:*", "localhost", 3000, true),
        ("localhost:*", "localhost", TOOLWEIR_PORT, false),
        ("10.0.0.1:*", "10.0.0.1", TOOLWEIR_PORT, true),
    ] {
        assert_eq!(connect(&[grant], host, port).is_some(), is_admitted, "{grant} {host}:{port}");
    }
}

#[test]
fn only_a_named_host_on_a_web_port_must_keep_its_name() {
    let must_keep_name = |grant, port| connect(&[grant], "api.site.test", port).unwrap().must_keep_name();
    assert!(must_keep_name("api.site.test", 443));
    assert!(!must_keep_name("api.site.test:5432", 5432) && !must_keep_name("*", 443));
}

#[test]
fn a_granted_name_does_not_lead_to_an_inner_address_that_has_no_grant() {
    let dials = |grants: &[&str], address: &str| may_dial(&parse(grants), &Machine, address.parse().unwrap());
    assert!(dials(&["api.site.test"], "192.0.2.1:443"));
    assert!(!dials(&["api.site.test"], "10.0.0.1:443") && !dials(&["api.site.test"], "192.0.2.9:443"));
    assert!(dials(&["api.site.test", "10.0.0.1"], "10.0.0.1:443"));
}

#[test]
fn inner_addresses_are_not_public_in_any_wrapping() {
    let inner = [
        "0.0.0.0",
        "127.8.8.8",
        "10.1.2.3",
        "172.31.0.1",
        "192.168.1.1",
        "169.254.1.1",
        "100.64.0.1",
        "198.18.0.2",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "fe80::1",
        "fd00::1",
        "ff02::1",
        "::ffff:10.0.0.1",
        "::10.0.0.1",
        "64:ff9b::a9fe:101",
        "64:ff9b:1::1",
        "2002:7f00:1::",
        "2001:0:1::1",
    ];
    for address in inner {
        assert!(!is_public(address.parse().unwrap()), "{address}");
    }
    let outer = [
        "192.0.2.1",
        "172.32.0.1",
        "100.128.0.1",
        "2001:db8::1",
        "::ffff:192.0.2.1",
        "64:ff9b::c000:201",
        "2002:c000:201::",
    ];
    for address in outer {
        assert!(is_public(address.parse().unwrap()), "{address}");
    }
}
