//! A remote server's address and credentials. Neither ever goes to another origin.

use std::io::ErrorKind;

use hyper::body::{Bytes, Incoming};
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, Response, StatusCode};
use toolweir_net::{HttpClient, header};
use toolweir_oauth::{Account, Challenge};
use toolweir_sandbox::LaunchError;
use toolweir_secrets::RemoteAddress;
use url::Url;

use crate::upstream::StartError;
use crate::upstream::link::{LinkError, Listener, ServerEvent};
use crate::upstream::process::Start;

/// The most times that one request is sent, counting redirects and a refreshed token.
const ATTEMPTS: usize = 4;

pub struct Endpoint {
    url: Url,
    headers: HeaderMap,
    pub secrets: Vec<String>,
    /// None if the config has an `Authorization` header of its own.
    account: Option<Account>,
    client: HttpClient,
    listener: Listener,
    /// What follows `toolweir login` for this server and caller.
    login_arguments: String,
}

impl Endpoint {
    pub async fn new(start: &Start<'_>) -> Result<Self, StartError> {
        let RemoteAddress { url, headers: pairs, secrets, client_credentials } =
            RemoteAddress::read(&start.server.settings).await.map_err(LaunchError::from)?;
        let mut headers = HeaderMap::new();
        for (name, value) in pairs {
            let pair = name.parse::<HeaderName>().ok().zip(value.parse::<HeaderValue>().ok());
            let (name, value) = pair.ok_or(StartError::BadHeader(name))?;
            headers.insert(name, value);
        }
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let account = (!headers.contains_key(AUTHORIZATION)).then(|| {
            Account::of(start.machine.places(), start.principal, start.server, &url)
                .with_client_credentials(client_credentials)
        });
        // The user has approved this very address, wherever it leads.
        Ok(Self {
            url,
            headers,
            secrets,
            account,
            client: HttpClient::new(|_| true),
            listener: start.listener.clone(),
            login_arguments: match start.principal.token_name() {
                Some(token) => format!("{} --token {token}", start.server.name),
                None => start.server.name.clone(),
            },
        })
    }

    pub fn on_own_origin(&self, address: &str) -> Result<Url, LinkError> {
        self.url.join(address).ok().filter(|url| url.origin() == self.url.origin()).ok_or(LinkError::Elsewhere)
    }

    /// Sends a request with the credentials. It is sent again only after a redirect or a 401, which both say that it was
    /// not acted on.
    pub async fn send(
        &self,
        method: Method,
        to: Option<&Url>,
        own_headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Incoming>, LinkError> {
        let (mut moved, mut is_refreshed) = (None, false);
        for _ in 0..ATTEMPTS {
            let token = match &self.account {
                Some(account) => account.token(|secret| (self.listener)(ServerEvent::Secrets(vec![secret]))).await,
                None => None,
            };
            let mut headers = HeaderMap::with_capacity(own_headers.len() + self.headers.len() + 4);
            for (name, value) in own_headers.iter().chain(&self.headers) {
                headers.insert(name, value.clone());
            }
            headers.extend(
                token.as_ref().and_then(|token| Some((AUTHORIZATION, format!("Bearer {token}").parse().ok()?))),
            );
            let url = moved.as_ref().or(to).unwrap_or(&self.url);
            let answer =
                self.client.send(method.clone(), url, headers, body.clone()).await.map_err(|error| {
                    match error.kind() {
                        ErrorKind::NotConnected => LinkError::Unreachable(error.to_string()),
                        _ => LinkError::Cut,
                    }
                })?;
            let challenge = || Challenge::read(answer.headers());
            match (answer.status(), &self.account) {
                (StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT, _) => {
                    moved = Some(self.on_own_origin(header(answer.headers(), "location").unwrap_or_default())?)
                }
                (StatusCode::UNAUTHORIZED, Some(account))
                    if !is_refreshed && Box::pin(account.renew(token.as_deref())).await =>
                {
                    is_refreshed = true
                }
                (status, Some(account))
                    if status == StatusCode::UNAUTHORIZED
                        || (status == StatusCode::FORBIDDEN && challenge().needs_scope) =>
                {
                    Box::pin(account.remember_challenge(challenge())).await;
                    let error =
                        if account.has_client_credentials() { LinkError::NoToken } else { LinkError::NeedsLogin };
                    return Err(error(self.login_arguments.clone()));
                }
                (StatusCode::UNAUTHORIZED, None) => return Err(LinkError::Rejected),
                _ => return Ok(answer),
            }
        }
        Err(LinkError::Status(StatusCode::LOOP_DETECTED.as_u16()))
    }
}
