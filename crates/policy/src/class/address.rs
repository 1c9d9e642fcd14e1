//! The addresses in a call's arguments, and what they do to the class of a read.
//!
//! A server that is told an address can pass data on to it, whatever its own network grants are. And an address such as
//! `javascript:…` runs code, so only a visit to an `http` or `https` address is a read.

use toolweir_inspect::addresses;
use toolweir_inspect::definition::name_words;
use toolweir_wire::Json;

use crate::class::services;
use crate::class::{Class, Effect, Reach};
use crate::config::{Case, ServerConfig};
use crate::hosts::{self, HostGrant, HostPattern};

/// Schemes that browsers and HTTP libraries act on. Any other may be a server's own way to name its things.
const KNOWN_SCHEMES: &str = "javascript vbscript data blob filesystem view-source about chrome chrome-extension devtools \
    edge intent jar file ftp ftps sftp tftp scp ssh smb telnet gopher dict ldap ldaps imap pop3 smtp mailto ws wss";

/// Addresses that can neither load nor run anything.
const INERT: [&str; 5] = ["about:blank", "data:image/png;", "data:image/jpeg;", "data:image/gif;", "data:image/webp;"];

/// How many characters of a text are enough to tell its scheme.
const LONGEST_START: usize = 64;

/// What an argument's name, or its schema's `format`, says that it holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ArgumentRole {
    /// A place to go to.
    Url,
    /// That, or one of the server's own things, such as `notes://12`.
    Uri,
    /// A host, or something else that only may be a place.
    Host,
    /// Words to look for, or to keep.
    Text,
    Other,
}

impl ArgumentRole {
    fn of(name: &str) -> Self {
        let words = name_words(name);
        let has = |known: &[&str]| words.iter().any(|word| known.contains(&word.as_str()));
        match words.last().map_or("", String::as_str) {
            "q" | "query" | "queries" | "search" | "pattern" | "regex" | "filter" | "term" | "terms" | "keyword"
            | "keywords" | "text" | "message" | "content" | "prompt" | "question" | "sql" | "jql" | "cql" => Self::Text,
            "address" if has(&["email", "mail"]) => Self::Text,
            "link" | "links" | "website" | "webhook" => Self::Url,
            "host" | "hosts" | "hostname" | "domain" | "endpoint" | "site" | "address" | "origin" => Self::Host,
            _ if has(&["url", "urls", "href"]) => Self::Url,
            _ if has(&["uri", "uris"]) => Self::Uri,
            _ => Self::Other,
        }
    }
}

/// What a tool's definition and settings say about the addresses that it takes. Its hints can only make it stricter.
#[derive(Debug, Clone, Default)]
pub struct Addressing {
    /// The properties, at any depth, whose name or `format` is an address's.
    properties: Vec<String>,
    is_open_world: bool,
    /// The config or the profile states the tool's reach, which then stands.
    has_stated_reach: bool,
}

/// One address in the arguments.
enum Address {
    /// With its host, if every parser reads the same one.
    Web(Option<String>),
    /// With its scheme.
    NotWeb(String),
}

impl Addressing {
    pub fn of(server: &ServerConfig, tool: &str, definition: Json<'_>) -> Self {
        let mut properties = Vec::new();
        collect_properties(definition.get("inputSchema"), &mut properties);
        Self {
            properties,
            is_open_world: definition.get("annotations").get("openWorldHint").is_true(),
            has_stated_reach: server.tool_settings(tool).any(|settings| settings.reach.is_some()),
        }
    }

    /// The class that review shows. No sandbox keeps a remote server from any address that its tool is given.
    pub fn widest(&self, class: Class, server: &ServerConfig) -> Class {
        let is_unbounded = server.url.is_some() && !self.has_stated_reach && !self.properties.is_empty();
        Class { reach: if is_unbounded { Reach::Anywhere } else { class.reach }, ..class }
    }

    /// `class` for a call with these arguments. What the `case` that holds for it states is left as it is.
    pub(crate) fn apply(
        &self,
        mut class: Class,
        case: Option<&Case>,
        server: &ServerConfig,
        arguments: Json<'_>,
    ) -> Class {
        let is_offline = class.reach == Reach::None;
        if class.effect == Effect::Write || (is_offline && self.properties.is_empty()) {
            return class;
        }
        let may_widen = !self.has_stated_reach && case.is_none_or(|case| case.reach.is_none());
        for address in self.find(server, arguments) {
            match address {
                Address::NotWeb(_) if case.is_some_and(|case| case.effect.is_some()) => {}
                Address::NotWeb(scheme) if is_offline && scheme != "javascript" => {}
                Address::NotWeb(scheme) => {
                    class.effect = Effect::Write;
                    class.returns.private |= scheme == "file";
                }
                Address::Web(_) if is_offline => {}
                Address::Web(host) => {
                    // A spelling such as `127.1` or `a@localhost` leads to a local service all the same.
                    class.returns.private |=
                        host.as_deref().map_or_else(|| services::reaches_local_service(server), hosts::is_local);
                    if may_widen && !host.is_some_and(|host| is_own_host(server, &host)) {
                        class.reach = Reach::Anywhere;
                    }
                }
            }
        }
        class
    }

    /// The scheme of the first address that is not a web page's.
    pub(crate) fn other_scheme(&self, server: &ServerConfig, arguments: Json<'_>) -> Option<String> {
        self.find(server, arguments).into_iter().find_map(|address| match address {
            Address::NotWeb(scheme) => Some(scheme),
            Address::Web(_) => None,
        })
    }

    fn find(&self, server: &ServerConfig, arguments: Json<'_>) -> Vec<Address> {
        let mut found = Vec::new();
        self.collect(server, arguments, ArgumentRole::Other, &mut found);
        found
    }

    fn collect(&self, server: &ServerConfig, json: Json<'_>, role: ArgumentRole, found: &mut Vec<Address>) {
        for item in json.items() {
            self.collect(server, item, role, found);
        }
        for (name, value) in json.members() {
            let name = name.as_str().unwrap_or_default();
            let role = match ArgumentRole::of(&name) {
                ArgumentRole::Other | ArgumentRole::Text | ArgumentRole::Host
                    if self.properties.iter().any(|known| *known == name) =>
                {
                    ArgumentRole::Uri
                }
                role => role,
            };
            self.collect(server, value, role, found);
        }
        let Some(text) = json.as_str() else { return };
        let browses = self.is_open_world || server.sandbox.hosts().iter().any(|host| host == "*");
        let role = match role {
            ArgumentRole::Uri if browses => ArgumentRole::Url,
            // Such as `link: "PROJ-12"`. Only a server that browses would take a single word for a host.
            ArgumentRole::Url if !browses && !text.contains(':') => ArgumentRole::Host,
            role => role,
        };
        // A profile knows which of its server's arguments are visited, so an address elsewhere only names something.
        let may_be_visited =
            role != ArgumentRole::Text && (role != ArgumentRole::Other || browses || !server.has_built_in_profile());
        match may_be_visited.then(|| read(&text, role)).flatten() {
            Some(address) => found.push(address),
            None if self.is_open_world => found.extend(
                addresses::find(&text.to_ascii_lowercase())
                    .map(|address| Address::Web(hosts::of_web_url(&format!("https://{address}")))),
            ),
            None => {}
        }
    }
}

/// `text` as an address, if it is one. Like a browser, this passes over control characters and leading spaces.
/// JavaScript counts a byte order mark among those.
fn read(text: &str, role: ArgumentRole) -> Option<Address> {
    let is_blank = |letter: &char| letter.is_whitespace() || letter.is_control() || *letter == '\u{feff}';
    let start = text.chars().skip_while(is_blank).filter(|letter| !letter.is_control()).take(LONGEST_START);
    let start = start.collect::<String>().to_ascii_lowercase();
    if start.is_empty() || INERT.iter().any(|inert| start.starts_with(inert)) {
        return None;
    }
    let bare = || Address::Web(hosts::of_web_url(&format!("https://{text}")));
    match scheme_of(&start) {
        Some("http" | "https") => Some(Address::Web(hosts::of_web_url(text))),
        Some(scheme) if role == ArgumentRole::Url => Some(Address::NotWeb(scheme.into())),
        // A path may be written as a `file:` address.
        Some("file") if role != ArgumentRole::Host => None,
        Some(_) if role == ArgumentRole::Other && is_sentence(text) => None,
        Some(scheme) => {
            KNOWN_SCHEMES.split_whitespace().any(|known| known == scheme).then(|| Address::NotWeb(scheme.into()))
        }
        None if start.strip_prefix('/').is_some_and(|rest| !rest.starts_with(['/', '\\'])) => None,
        None if role == ArgumentRole::Url => Some(bare()),
        None if role == ArgumentRole::Other => start.starts_with("www.").then(bare),
        None => names_host(text).then(bare),
    }
}

/// Whether a word of `text` starts with a domain or an IP address, in any spelling. `St. Louis` and `10115` do not.
fn names_host(text: &str) -> bool {
    // A browser drops tabs and line breaks inside an address, so only a space ends a word.
    text.split(' ').any(|word| match url::Url::parse(&format!("https://{word}")).as_ref().map(url::Url::host) {
        Ok(Some(url::Host::Domain(name))) => name.trim_end_matches(['.', ',']).contains('.'),
        Ok(Some(url::Host::Ipv4(address))) => address.octets()[0] != 0,
        Ok(_) => true,
        Err(_) => word.split('/').next().is_some_and(|host| host.trim_end_matches('.').contains('.')),
    })
}

fn scheme_of(address: &str) -> Option<&str> {
    let (scheme, rest) = address.split_once(':')?;
    let is_scheme = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
        && scheme.chars().all(|letter| letter.is_ascii_alphanumeric() || "+-.".contains(letter));
    // As in `localhost:3000` and `example.com:8080`.
    let is_host =
        (scheme == "localhost" || scheme.contains('.')) && rest.starts_with(|next: char| next.is_ascii_digit());
    (is_scheme && !is_host).then_some(scheme)
}

/// Such as `JavaScript: the good parts`, which has none of the signs that code needs to do anything.
fn is_sentence(text: &str) -> bool {
    text.split_once(':')
        .is_some_and(|(_, rest)| rest.starts_with(' ') && !rest.contains(['(', '=', '`', '<', '%', ';']))
}

fn is_own_host(server: &ServerConfig, host: &str) -> bool {
    let is_granted = |grant: HostGrant| match grant.host {
        HostPattern::Loopback if host == "localhost" => true,
        _ => {
            grant.has_name(host)
                || host.trim_matches(['[', ']']).parse().is_ok_and(|address| grant.has_address(address))
        }
    };
    server.url.as_deref().and_then(hosts::of_web_url).is_some_and(|own| own == host)
        || server.hosts().filter_map(|grant| grant.parse().ok()).any(is_granted)
}

fn collect_properties(schema: Json<'_>, found: &mut Vec<String>) {
    for (name, property) in schema.get("properties").members() {
        let name = name.as_str().unwrap_or_default();
        let is_format = |text: Json<'_>| {
            text.key().is_some_and(|key| key.is("format")) && ["uri", "url", "iri"].iter().any(|format| text.is(format))
        };
        let has_format = !property.get("properties").is_present() && property.strings().any(is_format);
        let is_text = !["boolean", "integer", "number"].iter().any(|kind| property.get("type").is(kind));
        if is_text && (has_format || matches!(ArgumentRole::of(&name), ArgumentRole::Url | ArgumentRole::Uri)) {
            found.push(name.into());
        }
    }
    for inner in schema.members().map(|(_, inner)| inner).chain(schema.items()) {
        collect_properties(inner, found);
    }
}
