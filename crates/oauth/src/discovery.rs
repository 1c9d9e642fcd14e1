//! Finds the issuer that gives out a server's tokens, and checks that both are who they say.

use serde::Deserialize;
use serde_json::{Value, json};
use toolweir_policy::config::OauthConfig;
use url::Url;

use crate::challenge::Challenge;
use crate::error::{IssuerFault, Result};
use crate::requests::SignInClient;

/// Entra's issuer for several tenants has this in its name, in the place of each one's id.
const ANY_TENANT: &str = "{tenantid}";

/// How an issuer describes itself (RFC 8414).
#[derive(Deserialize)]
pub(crate) struct IssuerMetadata {
    pub issuer: String,
    /// An issuer for machines alone has none.
    #[serde(default)]
    pub authorization_endpoint: String,
    pub token_endpoint: String,
    pub registration_endpoint: Option<String>,
    #[serde(default)]
    pub scopes_supported: Vec<String>,
    pub code_challenge_methods_supported: Option<Vec<String>>,
    #[serde(default)]
    token_endpoint_auth_methods_supported: Vec<String>,
    #[serde(default)]
    pub client_id_metadata_document_supported: bool,
    #[serde(default)]
    pub authorization_response_iss_parameter_supported: bool,
    /// Nothing was published, and these are the usual addresses.
    #[serde(skip)]
    pub is_assumed: bool,
}

pub(crate) struct Discovered {
    pub issuer: IssuerMetadata,
    /// What the token is to be for. It is empty if the issuer is not to be told.
    pub resource: String,
    /// The scopes that the server says it knows.
    pub scopes: Vec<String>,
}

/// Reads the server's own document (RFC 9728), and then that of its issuer.
pub(crate) async fn discover(
    http: &SignInClient,
    server: &Url,
    challenge: &Challenge,
    settings: &OauthConfig,
) -> Result<Discovered> {
    let (origin, path) = split_origin(server);
    let well_known = [path, ""].map(|path| format!("{origin}/.well-known/oauth-protected-resource{path}"));
    let addresses = challenge.metadata.clone().map_or(well_known.into(), |address| vec![address]);
    let published = http.fetch_first_document(&addresses).await?;
    // Servers of the 2025-03-26 revision have no such document, and are their own issuers.
    let own = json!({"resource": format!("{origin}{path}"), "authorization_servers": [origin]});
    let document = published.as_ref().unwrap_or(&own);
    let resource = match settings.danger_omit_resource {
        true => String::new(),
        false => settings.resource.clone().map_or_else(|| resource_in(document, server), Ok)?,
    };

    let named = document["authorization_servers"][0].as_str();
    let issuer = match (&settings.issuer, named) {
        // A secret that is sent with nobody watching goes only where the issuer itself says.
        (Some(chosen), _) => describe_chosen(http, chosen, named.filter(|_| !settings.client_credentials)).await?,
        (None, None) => return Err(IssuerFault::NoIssuer.into()),
        (None, Some(named)) => match describe(http, named).await? {
            None if published.is_none() => IssuerMetadata::assumed_at(&origin),
            found => checked(found, named)?,
        },
    };
    let scopes = document["scopes_supported"].as_array().into_iter().flatten().filter_map(Value::as_str);
    Ok(Discovered { issuer, resource, scopes: scopes.map(Into::into).collect() })
}

/// The resource that the server names, if that is the server itself.
fn resource_in(document: &Value, server: &Url) -> Result<String, IssuerFault> {
    let resource = document["resource"].as_str().unwrap_or_default();
    if Url::parse(resource).is_ok_and(|resource| lies_under(server, &resource)) {
        Ok(resource.into())
    } else {
        Err(IssuerFault::OtherResource(resource.into()))
    }
}

/// The description of the issuer that the user has chosen. Some publish it only where their servers point. That one counts
/// if all its endpoints lie under the issuer's own address, so that no server can have a user, a code or a secret sent
/// elsewhere, not even to another tenant.
async fn describe_chosen(http: &SignInClient, chosen: &str, named: Option<&str>) -> Result<IssuerMetadata> {
    let issuer = http.check_address(chosen)?;
    let is_sound = |found: &IssuerMetadata| {
        let endpoints = [&found.authorization_endpoint, &found.token_endpoint];
        let mut endpoints = endpoints.into_iter().chain(&found.registration_endpoint);
        found.is_named(chosen) && endpoints.all(|it| Url::parse(it).is_ok_and(|it| lies_under(&it, &issuer)))
    };
    if let Some(named) = named
        && let Some(found) = describe(http, named).await.ok().flatten().filter(is_sound)
    {
        return Ok(found);
    }
    checked(describe(http, chosen).await?, chosen)
}

async fn describe(http: &SignInClient, name: &str) -> Result<Option<IssuerMetadata>> {
    let address = http.check_address(name)?;
    let (origin, path) = split_origin(&address);
    let addresses = [
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    let Some(Value::Object(mut metadata)) = http.fetch_first_document(&addresses).await? else { return Ok(None) };
    metadata.retain(|_, value| !value.is_null());
    let incomplete = |cause| IssuerFault::IncompleteMetadata { issuer: name.into(), cause };
    Ok(serde_json::from_value(metadata.into()).map_err(incomplete)?)
}

fn checked(found: Option<IssuerMetadata>, name: &str) -> Result<IssuerMetadata> {
    let found = found.ok_or_else(|| IssuerFault::NoMetadata(name.into()))?;
    if !found.is_named(name) {
        return Err(IssuerFault::OtherIssuer { expected: name.into(), found: found.issuer }.into());
    }
    Ok(found)
}

impl IssuerMetadata {
    /// What the 2025-03-26 revision says of a server that publishes nothing.
    fn assumed_at(origin: &str) -> Self {
        Self {
            issuer: origin.into(),
            authorization_endpoint: format!("{origin}/authorize"),
            token_endpoint: format!("{origin}/token"),
            registration_endpoint: Some(format!("{origin}/register")),
            scopes_supported: Vec::new(),
            code_challenge_methods_supported: Some(vec!["S256".into()]),
            token_endpoint_auth_methods_supported: Vec::new(),
            client_id_metadata_document_supported: false,
            authorization_response_iss_parameter_supported: false,
            is_assumed: true,
        }
    }

    /// Whether `name` means this issuer. A bare origin means the same with a last slash.
    fn is_named(&self, name: &str) -> bool {
        let bare = |name: &str| Url::parse(name).ok().filter(|url| url.path() == "/");
        self.answers_as(name) || bare(name).is_some_and(|url| Some(url) == bare(&self.issuer))
    }

    /// Whether `name` is its own, to the letter, or that of one of its tenants.
    pub fn answers_as(&self, name: &str) -> bool {
        let (own, other) = (self.issuer.split('/'), name.split('/'));
        // The first three parts are the scheme and the host.
        let is_same = |(position, (own, other))| own == other || (position >= 3 && own == ANY_TENANT);
        own.clone().count() == other.clone().count() && own.zip(other).enumerate().all(is_same)
    }

    pub fn offers_method(&self, method: &str) -> bool {
        self.token_endpoint_auth_methods_supported.iter().any(|offered| offered == method)
    }

    /// Whether a client's secret goes in the request's body, and not in its `Authorization` header.
    pub fn takes_secret_in_body(&self) -> bool {
        self.offers_method("client_secret_post") && !self.offers_method("client_secret_basic")
    }
}

fn lies_under(address: &Url, base: &Url) -> bool {
    address.origin() == base.origin()
        && format!("{}/", split_origin(address).1).starts_with(&format!("{}/", split_origin(base).1))
}

/// Returns the origin, and the path without a last slash.
fn split_origin(url: &Url) -> (String, &str) {
    (url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}
