//! The authorization-code flow with PKCE, through the user's browser.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use hyper::{Method, StatusCode};
use oauth2::{AuthUrl, AuthorizationCode, CsrfToken, PkceCodeChallenge, RedirectUrl, Scope};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use toolweir_net::server::{Site, plain};
use url::Url;

use crate::Account;
use crate::discovery::{Issuer, discover};
use crate::grant::Grant;
use crate::web::Web;

const BROWSER_PATIENCE: Duration = Duration::from_secs(300);
pub const USUAL_REDIRECT: &str = "http://127.0.0.1/callback";

#[derive(Default)]
pub struct Wishes {
    /// One that was registered by hand, or the address of a client metadata document.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub scopes: Vec<String>,
    pub port: Option<u16>,
    /// The redirect address, without its port.
    pub redirect: Option<Url>,
    pub resource: Option<String>,
}

/// `show` gets the address for the browser. Returns whether the tokens went into the keyring.
pub async fn login(account: &Account, wishes: Wishes, show: impl FnOnce(&Url) -> Result<()>) -> Result<bool> {
    let (web, record) = (Web::around(&account.server).await, account.load()?);
    web.checked(account.server.as_str()).context("a token would travel unencrypted")?;
    let mut found = discover(&web, &account.server, &record.challenge).await?;
    found.resource = wishes.resource.clone().unwrap_or(found.resource);
    let issuer = &found.issuer;
    let earlier = record.grant.filter(|grant| grant.issuer == issuer.issuer);

    let port = wishes.port.or(earlier.as_ref().map(|grant| grant.redirect_port)).unwrap_or(0);
    let listener = TcpListener::bind(("127.0.0.1", port))
        .await
        .with_context(|| format!("cannot listen on port {port} for the browser. Choose another with --port"))?;
    let redirect_port = listener.local_addr()?.port();
    let unusual = wishes.redirect.as_ref().map(Url::to_string).or_else(|| earlier.as_ref()?.redirect.clone());
    let unusual = unusual.filter(|redirect| redirect != USUAL_REDIRECT);
    let mut redirect = Url::parse(unusual.as_deref().unwrap_or(USUAL_REDIRECT))?;
    redirect.set_port(Some(redirect_port)).ok().context("the redirect address has no host")?;
    let asked = [wishes.scopes.clone(), record.challenge.scopes, found.scopes]
        .into_iter()
        .find(|scopes| !scopes.is_empty())
        .unwrap_or_default();
    let mut scopes = [earlier.as_ref().map(|grant| grant.scopes.clone()).unwrap_or_default(), asked].concat();
    scopes.extend(issuer.scopes_supported.iter().find(|scope| *scope == "offline_access").cloned());
    scopes.sort();
    scopes.dedup();
    let earlier = earlier.filter(|grant| grant.redirect_port == redirect_port && grant.redirect == unusual);
    let registered = identify(&web, issuer, wishes, earlier, redirect.as_str()).await?;
    let token_endpoint = web.checked(&issuer.token_endpoint)?.into();
    let mut grant = Grant {
        issuer: issuer.issuer.clone(),
        token_endpoint,
        resource: found.resource.clone(),
        redirect_port,
        redirect: unusual,
        scopes,
        refresh_token: None,
        ..registered
    };

    let client = grant
        .client()?
        .set_auth_uri(AuthUrl::from_url(web.checked(&issuer.authorization_endpoint)?))
        .set_redirect_uri(RedirectUrl::from_url(redirect));
    let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
    let request = client
        .authorize_url(CsrfToken::new_random)
        .set_pkce_challenge(challenge)
        .add_extra_param("resource", &found.resource);
    let (address, state) = request.add_scopes(grant.scopes.iter().cloned().map(Scope::new)).url();
    show(&address)?;
    let code = code_in(issuer, callback(listener, state.into_secret()).await?)?;
    let request = client
        .exchange_code(AuthorizationCode::new(code))
        .set_pkce_verifier(verifier)
        .add_extra_param("resource", &found.resource);
    grant.take(&request.request_async(&|request| web.call(request)).await.context("the issuer gave no token")?);
    account.store(grant).await
}

/// A grant that has only the client's id and secret.
async fn identify(web: &Web, issuer: &Issuer, wishes: Wishes, earlier: Option<Grant>, redirect: &str) -> Result<Grant> {
    let offers = |method: &&str| issuer.token_endpoint_auth_methods_supported.iter().any(|offered| offered == method);
    let is_usable = |id: &String| !id.starts_with("https://") || issuer.client_id_metadata_document_supported;
    if let Some(client_id) = wishes.client_id.filter(is_usable) {
        let sends_secret_in_body = offers(&"client_secret_post") && !offers(&"client_secret_basic");
        return Ok(Grant { client_id, client_secret: wishes.client_secret, sends_secret_in_body, ..Grant::default() });
    } else if let Some(earlier) = earlier {
        return Ok(earlier);
    }
    let endpoint = issuer
        .registration_endpoint
        .as_ref()
        .context("the issuer does not register clients by itself. Register one with it, and give --client-id")?;
    let method = ["none", "client_secret_basic", "client_secret_post"].into_iter().find(offers).unwrap_or("none");
    let wish = json!({
        "client_name": "Toolweir", "application_type": "native", "redirect_uris": [redirect], "response_types": ["code"],
        "grant_types": ["authorization_code", "refresh_token"], "token_endpoint_auth_method": method,
    });
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    let answer = web
        .send(Method::POST, endpoint, headers, wish.to_string().into())
        .await
        .with_context(|| format!("cannot register at {endpoint}"))?;
    let client: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
    let method = client["token_endpoint_auth_method"].as_str().unwrap_or(method);
    Ok(Grant {
        client_id: client["client_id"]
            .as_str()
            .with_context(|| {
                format!("the issuer refused to register a client ({}). Give --client-id", answer.status())
            })?
            .into(),
        client_secret: client["client_secret"].as_str().filter(|_| method != "none").map(Into::into),
        sends_secret_in_body: method == "client_secret_post",
        ..Grant::default()
    })
}

/// The query of the one request that has our `state`. Any other gets an error and changes nothing.
async fn callback(listener: TcpListener, state: String) -> Result<HashMap<String, String>> {
    let (sender, mut received) = watch::channel(None);
    let handler = async move |request: hyper::Request<_>| {
        let query: HashMap<String, String> =
            url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).into_owned().collect();
        if query.get("state") != Some(&state) {
            return plain(StatusCode::BAD_REQUEST, "This is not the sign-in that Toolweir is waiting for.");
        }
        sender.send_replace(Some(query));
        plain(StatusCode::OK, "You can close this page and go back to the terminal.")
    };
    let stop = async { _ = tokio::time::timeout(BROWSER_PATIENCE, received.changed()).await };
    Site { listener, tls: None, hosts: Vec::new() }.serve(handler, stop).await;
    received.borrow().clone().context("the browser did not come back within five minutes")
}

/// Who answered is settled first: even an error from another issuer is not to be believed.
fn code_in(issuer: &Issuer, mut query: HashMap<String, String>) -> Result<String> {
    let is_ours =
        query.get("iss").map_or(!issuer.authorization_response_iss_parameter_supported, |name| *name == issuer.issuer);
    ensure!(is_ours, "the answer does not come from the issuer {}", issuer.issuer);
    match query.remove("code") {
        Some(code) => Ok(code),
        None => bail!(
            "the issuer refused: {}",
            query.get("error_description").or(query.get("error")).map_or("it gave no reason", String::as_str)
        ),
    }
}
