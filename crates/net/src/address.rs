//! Tells the public internet from this machine and its neighbours.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};

/// False for loopback, private, link-local, shared, multicast and reserved addresses, however they are wrapped.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => match (embedded(address), address.segments()) {
            (Some(inner), _) => is_public_v4(inner),
            // Global unicast, except Teredo and the rest of the IETF's own block.
            (None, [first, second, ..]) => first & 0xe000 == 0x2000 && !(first == 0x2001 && second < 0x200),
        },
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    !matches!(
        address.octets(),
        [0 | 10 | 127 | 224.., ..]
            | [100, 64..=127, ..]
            | [169, 254, ..]
            | [172, 16..=31, ..]
            | [192, 168, ..]
            | [192, 0, 0, _]
            | [198, 18..=19, ..]
    )
}

/// The IPv4 address inside a NAT64 or 6to4 address.
fn embedded(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Some((u32::from(high) << 16 | u32::from(low)).into())
        }
        _ => None,
    }
}

/// Whether this machine has the address. Binding sends nothing.
pub fn is_own(address: IpAddr) -> bool {
    UdpSocket::bind((address.to_canonical(), 0)).is_ok()
}

#[cfg(test)]
mod tests {
    use super::is_public;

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
        inner.iter().for_each(|address| assert!(!is_public(address.parse().unwrap()), "{address}"));
        let outer = [
            "192.0.2.1",
            "172.32.0.1",
            "100.128.0.1",
            "2001:db8::1",
            "::ffff:192.0.2.1",
            "64:ff9b::c000:201",
            "2002:c000:201::",
        ];
        outer.iter().for_each(|address| assert!(is_public(address.parse().unwrap()), "{address}"));
    }
}
