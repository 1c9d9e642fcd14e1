//! The HTTP headers that repeat parts of a 2026-07-28 request. The same code checks a client's headers and
//! makes those for a server, so the two cannot disagree.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::{Json, Kind, Message, meta};

pub const VERSION: &str = "mcp-protocol-version";
pub const SESSION: &str = "mcp-session-id";
pub const METHOD: &str = "mcp-method";
pub const NAME: &str = "mcp-name";

const ANNOTATION: &str = "x-mcp-header";

/// An argument that a tool's schema wants repeated in a header.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mirror {
    /// The header's whole name, in lower case.
    header: String,
    path: Vec<String>,
}

/// What a header must say, before encoding. `None` means that it must be absent.
pub struct Expected<'a> {
    pub header: &'a str,
    pub value: Option<Cow<'a, str>>,
    is_number: bool,
}

impl Mirror {
    /// The argument's name, or `None` if it lies inside another argument.
    pub fn argument(&self) -> Option<&str> {
        if let [name] = &self.path[..] { Some(name) } else { None }
    }

    /// Finds the mirrored arguments of an input schema. Returns `None` if an annotation breaks the protocol's rules.
    pub fn all_in(schema: Json<'_>) -> Option<Vec<Self>> {
        let mut mirrors = Vec::new();
        if schema.raw().contains(ANNOTATION) {
            collect(schema, Some(&[]), &mut mirrors)?;
        }
        let mut names: Vec<_> = mirrors.iter().map(|mirror| &mirror.header).collect();
        names.sort_unstable();
        names.windows(2).all(|pair| pair[0] != pair[1]).then_some(mirrors)
    }
}

/// Adds the annotations under `schema` to `mirrors`. `path` is `None` below any keyword but `properties`, where the
/// protocol allows no annotation.
fn collect(schema: Json<'_>, path: Option<&[String]>, mirrors: &mut Vec<Mirror>) -> Option<()> {
    schema.items().try_for_each(|item| collect(item, None, mirrors))?;
    schema.members().try_for_each(|(key, value)| match &*key.as_str()? {
        ANNOTATION => {
            let is_token = |name: &Cow<'_, str>| {
                !name.is_empty()
                    && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
            };
            let is_plain = ["string", "boolean", "integer"].iter().any(|kind| schema.get("type").is(kind));
            let header = format!("mcp-param-{}", value.as_str().filter(is_token)?.to_ascii_lowercase());
            mirrors.push(Mirror { header, path: path.filter(|path| is_plain && !path.is_empty())?.to_vec() });
            Some(())
        }
        "properties" => value.members().try_for_each(|(name, property)| {
            let name = name.as_str()?.into_owned();
            collect(property, path.map(|path| [path, &[name]].concat()).as_deref(), mirrors)
        }),
        "default" | "const" | "enum" | "examples" => Some(()),
        _ => collect(value, None, mirrors),
    })
}

/// Lists the headers that `request` must have.
pub fn list_expected<'a>(request: &'a Message, mirrors: &'a [Mirror]) -> impl Iterator<Item = Expected<'a>> {
    let (params, method) = (request.params(), request.method());
    let name = match &*method {
        "tools/call" | "prompts/get" => params.get("name").as_str(),
        "resources/read" => params.get("uri").as_str(),
        _ => None,
    };
    let named = name.map(|name| (NAME, Some(name)));
    let fixed =
        [(VERSION, params.get("_meta").get(meta::VERSION).as_str()), (METHOD, Some(method))].into_iter().chain(named);
    let arguments = mirrors.iter().map(move |mirror| {
        let argument = mirror.path.iter().fold(params.get("arguments"), |json, key| json.get(key));
        let is_number = argument.kind() == Kind::Number;
        let value = match argument.kind() {
            Kind::Absent | Kind::Null => None,
            Kind::Number => argument.raw().parse().ok().map(|number: f64| number.to_string().into()),
            _ => argument.as_str().or(Some(argument.raw().into())),
        };
        Expected { header: &mirror.header, value, is_number }
    });
    fixed.map(|(header, value)| Expected { header, value, is_number: false }).chain(arguments)
}

impl Expected<'_> {
    /// The value as it goes into a header, in base64 if it is not plain ASCII.
    pub fn encoded(&self) -> Option<Cow<'_, str>> {
        let value = self.value.as_deref()?;
        let is_plain = value.bytes().all(|byte| (b' '..=b'~').contains(&byte))
            && value.trim() == value
            && strip_base64_marks(value).is_none();
        Some(if is_plain { value.into() } else { format!("=?base64?{}?=", STANDARD.encode(value)).into() })
    }

    /// Whether the header that a client `sent` agrees with the body.
    pub fn is_met_by(&self, sent: Option<&str>) -> bool {
        let Some((value, sent)) = self.value.as_deref().zip(sent.map(str::trim)) else {
            return self.value.is_none() && sent.is_none();
        };
        match strip_base64_marks(sent).filter(|_| ![VERSION, METHOD].contains(&self.header)) {
            Some(encoded) => STANDARD.decode(encoded).is_ok_and(|decoded| decoded == value.as_bytes()),
            None if self.is_number => sent.parse().is_ok_and(|number: f64| number.to_string() == value),
            None => sent == value,
        }
    }
}

fn strip_base64_marks(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}
