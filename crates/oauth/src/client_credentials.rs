//! The client credentials grant, by which a job gets a token with no browser. Such a token is never stored.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use oauth2::Scope;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use toolweir_policy::config::OauthConfig;
use toolweir_store::random_hex;
use url::Url;

use crate::challenge::Challenge;
use crate::discovery::discover;
use crate::error::{Result, SetupFault};
use crate::requests::SignInClient;
use crate::tokens::{IssuedTokens, now};

const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const ASSERTION_SECONDS: i64 = 300;

/// Asks the issuer in `settings`, whose variables have been filled in, for a token that is good for `server`.
pub(crate) async fn request_token(server: &Url, settings: &OauthConfig) -> Result<IssuedTokens> {
    let http = SignInClient::for_server(server).await;
    http.check_address(server.as_str()).map_err(|_| SetupFault::Unencrypted)?;
    let found = discover(&http, server, &Challenge::default(), settings).await?;
    let mut tokens = IssuedTokens {
        token_endpoint: found.issuer.token_endpoint.clone(),
        resource: found.resource,
        client_id: settings.client_id.clone().unwrap_or_default(),
        client_secret: settings.client_secret.clone(),
        sends_secret_in_body: found.issuer.takes_secret_in_body(),
        ..IssuedTokens::default()
    };
    let mut parameters = Vec::from_iter(tokens.resource_parameter());
    if let Some(key) = &settings.private_key {
        let (client, issuer, now) = (&tokens.client_id, &found.issuer.issuer, now());
        let claims = json!({
            "iss": client, "sub": client, "aud": issuer, "iat": now, "exp": now + ASSERTION_SECONDS, "jti": random_hex(16),
        });
        let assertion = sign(key, &claims).ok_or(SetupFault::BadPrivateKey)?;
        parameters.extend([("client_assertion_type", ASSERTION_TYPE.into()), ("client_assertion", assertion)]);
    }
    // The server receives the token, so it has no say in the scopes.
    let (client, scopes) = (tokens.client()?, &settings.scopes);
    let request = client.exchange_client_credentials().add_scopes(scopes.iter().cloned().map(Scope::new));
    let request = parameters.into_iter().fold(request, |request, (name, value)| request.add_extra_param(name, value));
    tokens.update(&request.request_async(&|request| http.send_for_oauth2(request)).await?);
    Ok(tokens)
}

/// A JWT of these `claims`, signed with an RSA or a P-256 key (RFC 7523).
fn sign(pem: &str, claims: &Value) -> Option<String> {
    let (key, random) = (PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()?, SystemRandom::new());
    let (der, encode) = (key.secret_der(), |part: &Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    let message = |algorithm| format!("{}.{}", encode(&json!({"alg": algorithm, "typ": "JWT"})), encode(claims));
    let (message, signature) = match RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der)) {
        Ok(key) => {
            let (message, mut signature) = (message("RS256"), vec![0; key.public().modulus_len()]);
            key.sign(&RSA_PKCS1_SHA256, &random, message.as_bytes(), &mut signature).ok()?;
            (message, signature)
        }
        Err(_) => {
            let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, der, &random).ok()?;
            let message = message("ES256");
            let signature = key.sign(&random, message.as_bytes()).ok()?.as_ref().to_vec();
            (message, signature)
        }
    };
    Some(format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}
