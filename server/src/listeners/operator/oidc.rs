//! Signing in through an OpenID Connect provider: the code flow, with PKCE.

use std::time::Duration;

use anyhow::{Context, anyhow};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect, Response};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreGenderClaim, CoreProviderMetadata,
};
use openidconnect::{
    AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet,
    HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl,
    Scope, TokenResponse, UserInfoClaims,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use thenward_app::Failure;
use thenward_model::JsonObject;
use thenward_model::core::text::shorten;
use thenward_services::{Error, OidcIdentity};
use tower_sessions::Expiry;

use super::auth::{Credentials, begin_session};
use super::{ASSETS, ApiError, Site, SiteState};
use crate::config::read_text;
use crate::config::web::Oidc;
use crate::outbound::http::{self, TlsFiles};

pub const START_PATH: &str = "/oidc/start";
pub const CALLBACK_PATH: &str = "/oidc/callback";
/// The key under which a session keeps its [`Attempt`].
const ATTEMPT_KEY: &str = "oidc";
const SIGN_IN_TIMEOUT: time::Duration = time::Duration::minutes(15);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: usize = 1 << 20;

type Client =
    CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>;

pub struct Provider {
    settings: Oidc,
    issuer: IssuerUrl,
    secret: Option<ClientSecret>,
    callback: RedirectUrl,
    http: reqwest::Client,
}

/// A sign-in that has begun. It is kept in the session, so that only the same browser can finish it.
#[derive(Serialize, Deserialize)]
struct Attempt {
    state: String,
    nonce: Nonce,
    verifier: String,
    next: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Parameters {
    next: String,
    state: String,
    code: String,
    error: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct OtherClaims {
    #[serde(flatten)]
    all: JsonObject,
}

impl openidconnect::AdditionalClaims for OtherClaims {}

/// Sends the browser to the provider.
pub async fn start(State(site): SiteState, credentials: Credentials, Query(given): Query<Parameters>) -> Response {
    redirect_or_error_page(async {
        let provider = admit_attempt(&site, &credentials)?;
        let session = &credentials.session;
        let (url, attempt) = provider.begin(thenward_app::own_page(&given.next)).await.map_err(provider_error)?;
        session.insert(ATTEMPT_KEY, attempt).await?;
        if session.id().is_none() {
            session.set_expiry(Some(Expiry::OnInactivity(SIGN_IN_TIMEOUT)));
        }
        Ok(Redirect::to(url.as_str()))
    })
    .await
}

/// Signs in the browser that the provider has sent back.
pub async fn finish(State(site): SiteState, credentials: Credentials, Query(given): Query<Parameters>) -> Response {
    redirect_or_error_page(async {
        let provider = admit_attempt(&site, &credentials)?;
        let session = &credentials.session;
        let attempt = session.get::<Attempt>(ATTEMPT_KEY).await?.filter(|attempt| attempt.state == given.state);
        let attempt = attempt
            .ok_or(Error::Unauthenticated("This browser did not start that sign-in, or took too long. Try again"))?;
        session.remove_value(ATTEMPT_KEY).await?;
        if let Some(error) = given.error {
            return Err(Error::Forbidden(format!("The provider did not sign you in: {}", shorten(&error, 100))).into());
        }
        let identity = provider.redeem(given.code, &attempt).await.map_err(provider_error)?;
        let ticket = site.services.sessions.sign_in_by_oidc(credentials.address, identity).await?;
        begin_session(session, ticket).await?;
        Ok(Redirect::to(&attempt.next))
    })
    .await
}

impl Provider {
    /// Checks the settings. It sends nothing to the provider, so that the server can start while the provider is down.
    pub fn new(settings: Oidc, url: &str) -> anyhow::Result<Self> {
        let issuer = IssuerUrl::new(settings.issuer.clone()).ok().filter(|issuer| {
            issuer.url().scheme() == "https"
                || matches!(issuer.url().host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
        });
        let secret_in_file = settings.client_secret_file.as_deref().map(read_text).transpose()?;
        let secret = settings.client_secret.clone().or(secret_in_file);
        let files = TlsFiles { ca: settings.ca_file.as_deref(), ..TlsFiles::default() };
        Ok(Self {
            issuer: issuer.context("Under [oidc], issuer must be an https URL")?,
            secret: secret.map(|secret| ClientSecret::new(secret.trim().to_owned())),
            callback: RedirectUrl::new(format!("{url}{CALLBACK_PATH}"))?,
            http: http::client(files, REQUEST_TIMEOUT)?,
            settings,
        })
    }

    pub fn label(&self) -> &str {
        self.settings.label.as_deref().unwrap_or("single sign-on")
    }

    /// Makes the provider's URL for a new sign-in. `next` is the page to show afterwards.
    async fn begin(&self, next: &str) -> anyhow::Result<(reqwest::Url, Attempt)> {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let metadata = self.discover().await?;
        let scopes = self.settings.scopes.clone().unwrap_or_else(|| default_scopes(&metadata));
        let (url, state, nonce) = self
            .client(metadata)
            .authorize_url(CoreAuthenticationFlow::AuthorizationCode, CsrfToken::new_random, Nonce::new_random)
            .add_scopes(scopes.into_iter().filter(|scope| scope != "openid").map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        let next = shorten(next, 2000);
        Ok((url, Attempt { state: state.into_secret(), nonce, verifier: verifier.into_secret(), next }))
    }

    /// Exchanges the provider's code for the user's name and rights.
    async fn redeem(&self, code: String, attempt: &Attempt) -> anyhow::Result<OidcIdentity> {
        let client = self.client(self.discover().await?);
        let http = |request| send(self.http.clone(), request);
        let exchange = client.exchange_code(AuthorizationCode::new(code))?;
        let tokens =
            exchange.set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier.clone())).request_async(&http).await?;
        let id_token = tokens.id_token().context("It gave no ID token")?;
        let subject = id_token.claims(&client.id_token_verifier(), &attempt.nonce)?.subject().clone();
        // The token's signature has just been checked, so its payload can be read for claims of any name.
        let payload =
            id_token.to_string().split('.').nth(1).map(|part| BASE64_URL_SAFE_NO_PAD.decode(part)).transpose()?;
        let mut claims: JsonObject = serde_json::from_slice(&payload.unwrap_or_default())?;

        let name_claim = self.settings.name_claim.as_deref().unwrap_or("preferred_username");
        let groups_claim = self.settings.groups_claim.as_deref().unwrap_or("groups");
        if [name_claim, groups_claim].iter().any(|name| claim(&claims, name).is_none())
            && let Ok(request) = client.user_info(tokens.access_token().clone(), Some(subject.clone()))
        {
            let more: UserInfoClaims<OtherClaims, CoreGenderClaim> = request.request_async(&http).await?;
            let mut merged: JsonObject = serde_json::from_value(serde_json::to_value(more)?)?;
            // Where both have a claim, the ID token's is kept.
            merged.extend(claims);
            claims = merged;
        }
        let name =
            claim(&claims, name_claim).and_then(Value::as_str).with_context(|| format!("It gave no “{name_claim}”"))?;
        let groups = groups_in(&claims, groups_claim)?;
        let group = self.settings.groups.iter().find(|group| groups.iter().any(|name| *name == *group.name));
        let subject = format!("{} {}", self.issuer.as_str(), subject.as_str());
        Ok(OidcIdentity { subject, name: name.to_owned(), rights: group.map(|group| group.rights.clone()) })
    }

    /// Fetches the provider's metadata and keys. That happens for each sign-in, so a rotation of keys needs no care.
    async fn discover(&self) -> anyhow::Result<CoreProviderMetadata> {
        let metadata =
            CoreProviderMetadata::discover_async(self.issuer.clone(), &|request| send(self.http.clone(), request))
                .await?;
        Ok(metadata)
    }

    fn client(&self, metadata: CoreProviderMetadata) -> Client {
        let auth_type = auth_type(&metadata);
        let client = CoreClient::from_provider_metadata(
            metadata,
            ClientId::new(self.settings.client_id.clone()),
            self.secret.clone(),
        );
        client.set_redirect_uri(self.callback.clone()).set_auth_type(auth_type)
    }
}

/// Chooses where the client secret goes: in a header, which is Discovery's default, unless the provider takes it only
/// in the body.
fn auth_type(metadata: &CoreProviderMetadata) -> AuthType {
    let takes = |method: CoreClientAuthMethod| {
        metadata.token_endpoint_auth_methods_supported().is_some_and(|all| all.contains(&method))
    };
    if takes(CoreClientAuthMethod::ClientSecretPost) && !takes(CoreClientAuthMethod::ClientSecretBasic) {
        AuthType::RequestBody
    } else {
        AuthType::BasicAuth
    }
}

/// The scopes to ask for if the config file names none.
///
/// `groups` is not a standard scope, and Keycloak, Entra ID and Google refuse a sign-in that asks for a scope that they
/// lack.
fn default_scopes(metadata: &CoreProviderMetadata) -> Vec<String> {
    let has_groups = metadata.scopes_supported().is_none_or(|all| all.iter().any(|scope| scope.as_str() == "groups"));
    ["profile"].into_iter().chain(has_groups.then_some("groups")).map(str::to_owned).collect()
}

async fn send(http: reqwest::Client, request: HttpRequest) -> std::io::Result<HttpResponse> {
    let unreachable = |error| std::io::Error::other(http::root_cause(error));
    let mut response = http.execute(request.try_into().map_err(unreachable)?).await.map_err(unreachable)?;
    let mut answer = HttpResponse::default();
    *answer.status_mut() = response.status();
    *answer.headers_mut() = response.headers().clone();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        answer.body_mut().extend(chunk);
        if answer.body().len() > MAX_ANSWER_BYTES {
            return Err(std::io::Error::other(format!("its answer is larger than {} MiB", MAX_ANSWER_BYTES >> 20)));
        }
    }
    Ok(answer)
}

/// Finds a claim by its whole name, which may be a URL, or else by a path such as `realm_access.roles`.
fn claim<'a>(claims: &'a JsonObject, name: &str) -> Option<&'a Value> {
    claims
        .get(name)
        .or_else(|| name.split_once('.').and_then(|(first, rest)| claim(claims.get(first)?.as_object()?, rest)))
}

/// Reads the user's groups from the claim `name`.
///
/// For a user in over 200 groups, Entra ID says only where they can be fetched. That must not be taken for being in
/// none.
fn groups_in<'a>(claims: &'a JsonObject, name: &str) -> anyhow::Result<&'a [Value]> {
    let is_elsewhere = claims.get("_claim_names").is_some_and(|names| names.get(name).is_some());
    match claim(claims, name) {
        Some(Value::Array(groups)) => Ok(groups.as_slice()),
        Some(group) => Ok(std::slice::from_ref(group)),
        None if is_elsewhere => Err(anyhow!(
            "It left “{name}” out, as it may for a user in many groups. Have it send only this application's groups"
        )),
        None => Ok(&[]),
    }
}

/// Gives the provider, if there is one and the caller's address is within its rate limit.
fn admit_attempt<'a>(site: &'a Site, credentials: &Credentials) -> Result<&'a Provider, ApiError> {
    let provider =
        site.oidc.as_ref().ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "The config file has no [oidc]"))?;
    site.services.sessions.throttle_oidc(credentials.address)?;
    Ok(provider)
}

fn provider_error(error: anyhow::Error) -> Error {
    let why = shorten(&format!("The OIDC provider cannot be used: {error:#}"), 400);
    tracing::warn!("{why}");
    Error::Upstream(why)
}

async fn redirect_or_error_page(step: impl Future<Output = Result<Redirect, ApiError>>) -> Response {
    match step.await {
        Ok(redirect) => redirect.into_response(),
        Err(ApiError { status, detail, .. }) => {
            let page = thenward_app::refused_sign_in_document(ASSETS, &Failure::new(status.as_u16(), detail));
            (status, Html(page)).into_response()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn metadata(key: &str, value: Value) -> CoreProviderMetadata {
        let mut document = json!({
            "issuer": "https://id.example.test",
            "authorization_endpoint": "https://id.example.test/auth",
            "jwks_uri": "https://id.example.test/keys",
            "response_types_supported": ["code"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["RS256"],
        });
        document[key] = value;
        serde_json::from_str(&document.to_string()).unwrap()
    }

    #[test]
    fn the_groups_scope_is_not_asked_of_a_provider_that_lacks_it() {
        let asked = |listed: Value| default_scopes(&metadata("scopes_supported", listed));
        assert_eq!(asked(json!(["openid", "email", "profile"])), ["profile"]);
        assert_eq!(asked(json!(["openid", "groups", "profile"])), ["profile", "groups"]);
        assert_eq!(asked(Value::Null), ["profile", "groups"]);
    }

    #[test]
    fn a_time_or_a_boolean_that_is_given_as_text_does_not_stop_a_sign_in() {
        let given = br#"{ "sub": "1", "updated_at": "2026-03-02T17:42:15.861Z", "email_verified": "true" }"#;
        let claims = UserInfoClaims::<OtherClaims, CoreGenderClaim>::from_json::<std::io::Error>(given, None).unwrap();
        assert_eq!(claims.email_verified(), Some(true));
        assert_eq!(claims.updated_at().map(|at| at.timestamp()), Some(1772473335));
    }

    #[test]
    fn the_secret_goes_in_the_body_only_if_the_provider_takes_no_header() {
        let chosen = |listed: Value| auth_type(&metadata("token_endpoint_auth_methods_supported", listed));
        assert!(matches!(chosen(json!(["client_secret_post", "private_key_jwt"])), AuthType::RequestBody));
        assert!(matches!(chosen(json!(["client_secret_post", "client_secret_basic"])), AuthType::BasicAuth));
        assert!(matches!(chosen(Value::Null), AuthType::BasicAuth));
    }

    #[test]
    fn groups_that_are_held_elsewhere_are_not_taken_for_none() {
        let count = |claims: Value| groups_in(claims.as_object().unwrap(), "groups").map(<[Value]>::len).ok();
        assert_eq!(count(json!({ "groups": ["a", "b"] })), Some(2));
        assert_eq!(count(json!({ "groups": "a" })), Some(1));
        assert_eq!(count(json!({ "_claim_names": { "address": "src1" } })), Some(0));
        assert_eq!(count(json!({ "_claim_names": { "groups": "src1" } })), None);
    }
}
