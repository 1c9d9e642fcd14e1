//! Headers that we make are valid and pass our own check, and no others let a stranger in.

use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use toolweir_net::server::{detect_web_page, has_bearer_token};
use toolweir_oauth::Challenge;
use toolweir_wire::mirror::{self, Mirror};
use toolweir_wire::{Doc, Frame};

/// Header lines, a schema, and a request.
pub fn check(input: &[u8]) {
    let [lines, schema, request] = crate::split_parts(input);
    let pairs = lines.lines().filter_map(|line| line.split_once(": "));
    let headers: HeaderMap =
        pairs.filter_map(|(name, value)| name.parse::<HeaderName>().ok().zip(value.parse().ok())).collect();
    Challenge::read(&headers);
    assert!(!has_bearer_token(&headers, "the-token") || lines.contains("the-token"));
    if detect_web_page(&headers, &[]).is_none() {
        let is_local = |value: &HeaderValue| {
            let text = value.to_str().unwrap().to_ascii_lowercase();
            let name = text.trim_start_matches("http://").trim_start_matches("https://");
            let rest = ["localhost", "127.0.0.1", "[::1]"].iter().find_map(|local| name.strip_prefix(local));
            rest.is_some_and(|port| port.is_empty() || port.starts_with(':'))
        };
        assert!(headers.get_all("host").iter().chain(headers.get_all("origin")).all(is_local));
    }
    let mirrors = Doc::parse(schema).ok().and_then(|schema| Mirror::all_in(schema.root())).unwrap_or_default();
    let Frame::Message(request) = Frame::parse_body(request.into()) else { return };
    for expected in mirror::list_expected(&request, &mirrors) {
        let name: HeaderName = expected.header.parse().unwrap();
        expected.is_met_by(toolweir_net::header(&headers, name.as_str()));
        let made = expected.encoded();
        assert!(made.as_deref().is_none_or(|made| HeaderValue::from_str(made).is_ok()));
        // These two have no encoded form, and we write them from constants.
        assert!(expected.is_met_by(made.as_deref()) || [mirror::VERSION, mirror::METHOD].contains(&expected.header));
    }
}
