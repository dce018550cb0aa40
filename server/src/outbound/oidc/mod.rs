//! An OpenID Connect provider: the code flow with PKCE, and refresh tokens for checking groups again.

mod claims;
mod discovery;
mod tokens;

use std::time::Duration;

use anyhow::{Context, ensure};
use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreProviderMetadata};
use openidconnect::{
    ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest, HttpResponse,
    IssuerUrl, Nonce, PkceCodeChallenge, RedirectUrl, Scope,
};
use serde::{Deserialize, Serialize};
use thenward_model::core::text::shorten;

use super::http::{self, TlsFiles};
use super::proxy::Outbound;
use crate::config::read_text;
use crate::config::web::Oidc;

pub const CALLBACK_PATH: &str = "/oidc/callback";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: usize = 1 << 20;
/// The parameters of the provider's URL that the config file may not set, because the flow depends on them.
const OWN_PARAMETERS: [&str; 9] = [
    "client_id",
    "code_challenge",
    "code_challenge_method",
    "nonce",
    "redirect_uri",
    "response_mode",
    "response_type",
    "scope",
    "state",
];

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
pub struct Attempt {
    pub state: String,
    /// The page to show afterwards.
    pub next: String,
    /// The scopes that were asked for, beside `openid`.
    #[serde(default)]
    pub scopes: Vec<String>,
    nonce: Nonce,
    verifier: String,
}

impl Provider {
    /// Checks the settings. It sends nothing to the provider, so that the server can start while the provider is down.
    ///
    /// `url` is where people reach the pages.
    pub fn new(settings: Oidc, outbound: &Outbound, url: &str) -> anyhow::Result<Self> {
        let issuer = IssuerUrl::new(settings.issuer.clone()).ok().filter(|issuer| {
            issuer.url().scheme() == "https"
                || matches!(issuer.url().host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
        });
        for name in settings.parameters.keys() {
            ensure!(!OWN_PARAMETERS.contains(&name.as_str()), "Under [oidc], “parameters” cannot set {name}");
        }
        let secret_in_file = settings.client_secret_file.as_deref().map(read_text).transpose()?;
        let secret = settings.client_secret.clone().or(secret_in_file);
        let files = TlsFiles { ca: settings.ca_file.as_deref(), ..TlsFiles::default() };
        Ok(Self {
            issuer: issuer.context("Under [oidc], issuer must be an https URL")?,
            secret: secret.map(|secret| ClientSecret::new(secret.trim().to_owned())),
            callback: RedirectUrl::new(format!("{url}{CALLBACK_PATH}"))?,
            http: http::client_through(outbound, files, REQUEST_TIMEOUT)?,
            settings,
        })
    }

    pub fn label(&self) -> &str {
        self.settings.label.as_deref().unwrap_or("single sign-on")
    }

    /// Makes the provider's URL for a new sign-in. Without `scopes`, it asks for the config file's or the default ones.
    pub async fn begin(&self, next: &str, scopes: Option<Vec<String>>) -> anyhow::Result<(reqwest::Url, Attempt)> {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let metadata = self.discover().await?;
        let scopes = scopes.or_else(|| self.settings.scopes.clone());
        let mut scopes = scopes.unwrap_or_else(|| discovery::default_scopes(&metadata, self.uses_email()));
        scopes.retain(|scope| scope != "openid");
        let client = self.client(metadata);
        let mut request = client
            .authorize_url(CoreAuthenticationFlow::AuthorizationCode, CsrfToken::new_random, Nonce::new_random)
            .add_scopes(scopes.iter().cloned().map(Scope::new))
            .set_pkce_challenge(challenge);
        for (name, value) in &self.settings.parameters {
            request = request.add_extra_param(name.as_str(), value.as_str());
        }
        let (url, state, nonce) = request.url();
        let next = shorten(next, 2000);
        Ok((url, Attempt { state: state.into_secret(), next, scopes, nonce, verifier: verifier.into_secret() }))
    }

    /// Gives the scopes to try once the provider has refused an attempt's. Those of the config file are never changed.
    pub fn fewer_scopes(&self, refused: &Attempt) -> Option<Vec<String>> {
        discovery::without_last_optional(&refused.scopes).filter(|_| self.settings.scopes.is_none())
    }

    fn name_claim(&self) -> &str {
        self.settings.name_claim.as_deref().unwrap_or("preferred_username")
    }

    fn groups_claim(&self) -> &str {
        self.settings.groups_claim.as_deref().unwrap_or("groups")
    }

    fn uses_email(&self) -> bool {
        [self.name_claim(), self.groups_claim()].contains(&"email")
    }

    /// Fetches the provider's metadata and keys. That happens for each use, so a rotation of keys needs no care.
    async fn discover(&self) -> anyhow::Result<CoreProviderMetadata> {
        let http = |request| send(self.http.clone(), request);
        Ok(CoreProviderMetadata::discover_async(self.issuer.clone(), &http).await?)
    }

    fn client(&self, metadata: CoreProviderMetadata) -> Client {
        let auth_type = discovery::auth_type(&metadata);
        let client_id = ClientId::new(self.settings.client_id.clone());
        let client = CoreClient::from_provider_metadata(metadata, client_id, self.secret.clone());
        client.set_redirect_uri(self.callback.clone()).set_auth_type(auth_type)
    }
}

/// Makes a sentence of what went wrong in talking to the provider.
pub fn describe_failure(error: &anyhow::Error) -> String {
    shorten(&format!("The OIDC provider cannot be used: {error:#}"), 700)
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
