//! The authorization-code flow with PKCE, through the user's browser.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use hyper::{Method, StatusCode};
use oauth2::{AuthUrl, AuthorizationCode, CsrfToken, PkceCodeChallenge, RedirectUrl, Scope};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use toolweir_net::server::{HttpServer, text_response};
use toolweir_policy::config::OauthConfig;
use url::Url;

use crate::account::Account;
use crate::discovery::{IssuerMetadata, discover};
use crate::error::{IssuerFault, Result, SetupFault, SystemFault};
use crate::requests::SignInClient;
use crate::stored::TokenPlace;
use crate::tokens::IssuedTokens;

const BROWSER_TIMEOUT: Duration = Duration::from_secs(300);
/// Where the browser is sent back to, on any free port, unless the user says otherwise.
pub const USUAL_REDIRECT: &str = "http://127.0.0.1/callback";

/// What the user has said about a login, in the config or with options. The rest is discovered.
#[derive(Default)]
pub struct LoginOptions {
    /// The id of a client that the user has registered, or the address of a client metadata document.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub scopes: Vec<String>,
    /// The port of the redirect address.
    pub port: Option<u16>,
    /// The redirect address, without its port.
    pub redirect: Option<Url>,
    /// The server's settings, for what no option can say.
    pub settings: OauthConfig,
}

/// Signs in and stores the tokens. `show` is given the address that the user must open in a browser.
pub async fn login(
    account: &Account,
    options: LoginOptions,
    show: impl FnOnce(&Url) -> io::Result<()>,
) -> Result<TokenPlace> {
    let (http, record) = (SignInClient::for_server(&account.server).await, account.load().await?);
    http.check_address(account.server.as_str()).map_err(|_| SetupFault::Unencrypted)?;
    let found = discover(&http, &account.server, &record.challenge, &options.settings).await?;
    let issuer = &found.issuer;
    check_pkce(issuer, &options.settings)?;
    let earlier = record.tokens.filter(|tokens| tokens.issuer == issuer.issuer);

    let port = options.port.or(earlier.as_ref().map(|tokens| tokens.redirect_port)).unwrap_or(0);
    let port_taken = |cause| SetupFault::PortTaken { port, cause };
    let listener = TcpListener::bind(("127.0.0.1", port)).await.map_err(port_taken)?;
    let redirect_port = listener.local_addr().map_err(port_taken)?.port();
    let unusual = options.redirect.as_ref().map(Url::to_string).or_else(|| earlier.as_ref()?.redirect.clone());
    let unusual = unusual.filter(|redirect| redirect != USUAL_REDIRECT);
    let redirect = with_port(unusual.as_deref().unwrap_or(USUAL_REDIRECT), redirect_port)?;
    let scopes = choose_scopes([&options.scopes, &record.challenge.scopes, &found.scopes], earlier.as_ref(), issuer);
    // A registered client is good only for the redirect address that it was registered with.
    let earlier = earlier.filter(|tokens| tokens.redirect_port == redirect_port && tokens.redirect == unusual);
    let registered = choose_client(&http, issuer, options, earlier, redirect.as_str()).await?;
    let token_endpoint = http.check_address(&issuer.token_endpoint)?.into();
    let mut tokens = IssuedTokens {
        issuer: issuer.issuer.clone(),
        token_endpoint,
        resource: found.resource.clone(),
        redirect_port,
        redirect: unusual,
        scopes,
        granted_scopes: None,
        refresh_token: None,
        ..registered
    };

    let client = tokens
        .client()?
        .set_auth_uri(AuthUrl::from_url(http.check_address(&issuer.authorization_endpoint)?))
        .set_redirect_uri(RedirectUrl::from_url(redirect));
    let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
    let mut request = client.authorize_url(CsrfToken::new_random).set_pkce_challenge(challenge);
    if let Some((name, resource)) = tokens.resource_parameter() {
        request = request.add_extra_param(name, resource);
    }
    let (address, state) = request.add_scopes(tokens.scopes.iter().cloned().map(Scope::new)).url();
    show(&address).map_err(SystemFault::CannotShowAddress)?;
    let code = read_code(issuer, wait_for_browser(listener, state.into_secret()).await?)?;
    let mut request = client.exchange_code(AuthorizationCode::new(code)).set_pkce_verifier(verifier);
    if let Some((name, resource)) = tokens.resource_parameter() {
        request = request.add_extra_param(name, resource);
    }
    tokens.update(&request.request_async(&|request| http.send_for_oauth2(request)).await?);
    account.store(tokens).await
}

/// A challenge is sent either way, but an issuer that does not know PKCE ignores it.
fn check_pkce(issuer: &IssuerMetadata, settings: &OauthConfig) -> Result<(), IssuerFault> {
    match issuer.code_challenge_methods_supported.as_deref().unwrap_or_default() {
        [] if settings.danger_assume_pkce => Ok(()),
        [] => Err(IssuerFault::UnlistedPkce(issuer.issuer.clone())),
        methods if methods.iter().any(|method| method == "S256") => Ok(()),
        _ => Err(IssuerFault::NoPkce(issuer.issuer.clone())),
    }
}

/// Asks for the first of the `wanted` lists that is not empty, and for all that the earlier login had. It adds
/// `offline_access` where the issuer knows it, since some give no refresh token without it.
fn choose_scopes(wanted: [&[String]; 3], earlier: Option<&IssuedTokens>, issuer: &IssuerMetadata) -> Vec<String> {
    let wanted = wanted.into_iter().find(|scopes| !scopes.is_empty()).unwrap_or_default();
    let earlier = earlier.into_iter().flat_map(|tokens| &tokens.scopes);
    let offline = issuer.scopes_supported.iter().filter(|scope| *scope == "offline_access");
    let scopes: BTreeSet<_> = wanted.iter().chain(earlier).chain(offline).collect();
    scopes.into_iter().cloned().collect()
}

fn with_port(redirect: &str, port: u16) -> Result<Url, SetupFault> {
    let bad = || SetupFault::BadRedirect(redirect.into());
    let mut url = Url::parse(redirect).map_err(|_| bad())?;
    url.set_port(Some(port)).map_err(|()| bad())?;
    Ok(url)
}

/// Chooses the OAuth client: the user's own, else that of the earlier login, else a newly registered one. Only the
/// client's fields of the result count.
async fn choose_client(
    http: &SignInClient,
    issuer: &IssuerMetadata,
    options: LoginOptions,
    earlier: Option<IssuedTokens>,
    redirect: &str,
) -> Result<IssuedTokens> {
    let offers = |method: &&str| issuer.offers_method(method);
    let is_usable = |id: &String| !id.starts_with("https://") || issuer.client_id_metadata_document_supported;
    if let Some(client_id) = options.client_id.filter(is_usable) {
        return Ok(IssuedTokens {
            client_id,
            client_secret: options.client_secret,
            sends_secret_in_body: issuer.takes_secret_in_body(),
            ..IssuedTokens::default()
        });
    } else if let Some(earlier) = earlier {
        return Ok(earlier);
    }
    let endpoint = issuer.registration_endpoint.as_ref().ok_or(SetupFault::NeedsClientId)?;
    let method = ["none", "client_secret_basic", "client_secret_post"].into_iter().find(offers).unwrap_or("none");
    let registration = json!({
        "client_name": "Toolweir", "application_type": "native", "redirect_uris": [redirect], "response_types": ["code"],
        "grant_types": ["authorization_code", "refresh_token"], "token_endpoint_auth_method": method,
    });
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    let answer = http.send(Method::POST, endpoint, headers, registration.to_string().into()).await?;
    let client: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
    let method = client["token_endpoint_auth_method"].as_str().unwrap_or(method);
    let refusal = match issuer.is_assumed {
        true => IssuerFault::NoMetadata(issuer.issuer.clone()),
        false => IssuerFault::RegistrationRefused(answer.status()),
    };
    Ok(IssuedTokens {
        client_id: client["client_id"].as_str().ok_or(refusal)?.into(),
        client_secret: client["client_secret"].as_str().filter(|_| method != "none").map(Into::into),
        sends_secret_in_body: method == "client_secret_post",
        ..IssuedTokens::default()
    })
}

/// Returns the query of the one request that has our `state`. Any other request gets an error and changes nothing.
async fn wait_for_browser(listener: TcpListener, state: String) -> Result<HashMap<String, String>> {
    let (sender, mut received) = watch::channel(None);
    let handler = async move |request: hyper::Request<_>| {
        let query: HashMap<String, String> =
            url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).into_owned().collect();
        if query.get("state") != Some(&state) {
            return text_response(StatusCode::BAD_REQUEST, "This is not the sign-in that Toolweir is waiting for.");
        }
        sender.send_replace(Some(query));
        text_response(StatusCode::OK, "You can close this page and go back to the terminal.")
    };
    let stop = async { _ = tokio::time::timeout(BROWSER_TIMEOUT, received.changed()).await };
    HttpServer { listener, tls: None, hosts: Vec::new() }.serve(handler, stop).await;
    received.borrow().clone().ok_or(SetupFault::BrowserTimedOut.into())
}

/// Returns the authorization code in the browser's query. Who answered is checked first (RFC 9207), because
/// even an error from another issuer is not to be believed.
fn read_code(issuer: &IssuerMetadata, mut query: HashMap<String, String>) -> Result<String> {
    let is_ours =
        query.get("iss").map_or(!issuer.authorization_response_iss_parameter_supported, |name| issuer.answers_as(name));
    if !is_ours {
        return Err(IssuerFault::AnswerFromOtherIssuer(issuer.issuer.clone()).into());
    }
    query.remove("code").ok_or_else(|| {
        let words = Vec::from_iter(["error", "error_description"].into_iter().filter_map(|key| query.remove(key)));
        let reason = if words.is_empty() { "it gave no reason".into() } else { words.join(": ") };
        IssuerFault::of_refusal(reason, IssuerFault::Denied).into()
    })
}
