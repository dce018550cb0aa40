//! Gets tokens from the provider, for a code or a refresh token, and learns from them who someone is.

use anyhow::{Context, anyhow, ensure};
use openidconnect::core::{CoreErrorResponseType, CoreGenderClaim, CoreTokenResponse};
use openidconnect::{
    AuthorizationCode, Nonce, OAuth2TokenResponse, PkceCodeVerifier, RefreshToken, RequestTokenError,
    StandardErrorResponse, SubjectIdentifier, TokenResponse, UserInfoClaims,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use thenward_model::JsonObject;
use thenward_services::{ExternalIdentity, OidcProvider, Standing};

use super::claims::{Claims, payload_of};
use super::{Attempt, Client, Provider, describe_failure, send};

#[derive(Debug, Serialize, Deserialize)]
struct OtherClaims {
    #[serde(flatten)]
    all: JsonObject,
}

impl openidconnect::AdditionalClaims for OtherClaims {}

type TokenError = RequestTokenError<std::io::Error, StandardErrorResponse<CoreErrorResponseType>>;

impl Provider {
    /// Exchanges the provider's code for the user's name and rights.
    pub async fn redeem(&self, code: String, attempt: &Attempt) -> anyhow::Result<ExternalIdentity> {
        let client = self.client(self.discover().await?);
        let http = |request| send(self.http.clone(), request);
        let exchange = client.exchange_code(AuthorizationCode::new(code))?;
        let verifier = PkceCodeVerifier::new(attempt.verifier.clone());
        let tokens = exchange.set_pkce_verifier(verifier).request_async(&http).await.map_err(explain_refusal)?;
        let id_token = tokens.id_token().context("The provider sent no ID token")?;
        let subject = id_token.claims(&client.id_token_verifier(), &attempt.nonce)?.subject().clone();

        let claims = self.read_claims(&client, &tokens, &subject, &[self.name_claim(), self.groups_claim()]).await?;
        let with_scopes = |why| format!("{why}. The scopes were: openid {}", attempt.scopes.join(" "));
        let name = claims.get(self.name_claim()).and_then(Value::as_str).filter(|name| !name.trim().is_empty());
        let name = name.ok_or_else(|| anyhow!(with_scopes(claims.explain_missing(self.name_claim(), "name_claim"))))?;
        let standing = match claims.standing(self.groups_claim(), &self.settings.groups) {
            Standing::Doubtful(why) => Standing::Doubtful(with_scopes(why)),
            other => other,
        };
        Ok(ExternalIdentity {
            subject: format!("{}{}", self.subject_prefix(), subject.as_str()),
            name: name.to_owned(),
            standing,
            refresh_token: tokens.refresh_token().map(|token| token.secret().clone()),
        })
    }

    async fn refresh(&self, subject: &str, refresh_token: &mut String) -> anyhow::Result<Standing> {
        // A token from another issuer must not be sent to this one.
        let Some(subject) = subject.strip_prefix(&self.subject_prefix()) else { return Ok(Standing::SignedOut) };
        let subject = SubjectIdentifier::new(subject.to_owned());
        let client = self.client(self.discover().await?);
        let http = |request| send(self.http.clone(), request);
        let old_token = RefreshToken::new(refresh_token.clone());
        let tokens = match client.exchange_refresh_token(&old_token)?.request_async(&http).await {
            Err(RequestTokenError::ServerResponse(answer))
                if *answer.error() == CoreErrorResponseType::InvalidGrant =>
            {
                return Ok(Standing::SignedOut);
            }
            other => other.map_err(explain_refusal)?,
        };
        if let Some(new_token) = tokens.refresh_token() {
            refresh_token.clone_from(new_token.secret());
        }
        if let Some(id_token) = tokens.id_token() {
            let claims = id_token.claims(&client.id_token_verifier(), accept_any_nonce)?;
            ensure!(*claims.subject() == subject, "The provider sent an ID token for someone else");
        }

        let claims = self.read_claims(&client, &tokens, &subject, &[self.groups_claim()]).await?;
        Ok(match claims.standing(self.groups_claim(), &self.settings.groups) {
            // A refresh need not give an ID token, which may be the only place that has the groups.
            Standing::Doubtful(why) if tokens.id_token().is_none() => Standing::Unknown(why),
            other => other,
        })
    }

    /// Collects claims until all that are `wanted` are there. The caller must have verified any ID token.
    async fn read_claims(
        &self,
        client: &Client,
        tokens: &CoreTokenResponse,
        subject: &SubjectIdentifier,
        wanted: &[&str],
    ) -> anyhow::Result<Claims> {
        let mut claims = Claims::default();
        if let Some(id_token) = tokens.id_token() {
            claims.add(payload_of(&id_token.to_string()).context("The provider's ID token cannot be read")?);
        }
        if wanted.iter().any(|name| claims.get(name).is_none())
            && let Ok(request) = client.user_info(tokens.access_token().clone(), Some(subject.clone()))
        {
            let http = |request| send(self.http.clone(), request);
            let more: UserInfoClaims<OtherClaims, CoreGenderClaim> = request.request_async(&http).await?;
            claims.add(serde_json::from_value(serde_json::to_value(more)?)?);
        }
        claims.add_access_token(tokens.access_token().secret(), self.issuer.as_str(), subject.as_str());
        Ok(claims)
    }

    /// What a stored subject starts with, since the provider's own means nothing without the provider's name.
    fn subject_prefix(&self) -> String {
        format!("{} ", self.issuer.as_str())
    }
}

#[async_trait::async_trait]
impl OidcProvider for Provider {
    async fn standing(&self, subject: &str, refresh_token: &mut String) -> Standing {
        self.refresh(subject, refresh_token).await.unwrap_or_else(|error| Standing::Unknown(describe_failure(&error)))
    }
}

/// Names the settings to check, if the provider has refused Thenward itself.
fn explain_refusal(error: TokenError) -> anyhow::Error {
    use CoreErrorResponseType::{InvalidClient, UnauthorizedClient};
    match error {
        RequestTokenError::ServerResponse(answer) if matches!(answer.error(), InvalidClient | UnauthorizedClient) => {
            anyhow!("It refused the client ({answer}). Check “client_id” and “client_secret” under [oidc]")
        }
        other => anyhow::Error::new(other).context("It gave no tokens"),
    }
}

/// A nonce ties an ID token to a browser, and no browser takes part in a refresh.
fn accept_any_nonce(_: Option<&Nonce>) -> Result<(), String> {
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_of_the_client_names_its_settings() {
        for (code, names_settings) in
            [("invalid_client", true), ("unauthorized_client", true), ("invalid_scope", false)]
        {
            let answer = serde_json::from_value(serde_json::json!({ "error": code })).unwrap();
            let text = describe_failure(&explain_refusal(RequestTokenError::ServerResponse(answer)));
            assert!(text.contains(code), "{text}");
            assert_eq!(text.contains("client_secret"), names_settings, "{text}");
        }
    }

    #[test]
    fn a_time_or_a_boolean_that_is_given_as_text_does_not_stop_a_sign_in() {
        let given = br#"{ "sub": "1", "updated_at": "2026-03-02T17:42:15.861Z", "email_verified": "true" }"#;
        let claims = UserInfoClaims::<OtherClaims, CoreGenderClaim>::from_json::<std::io::Error>(given, None).unwrap();
        assert_eq!(claims.email_verified(), Some(true));
        assert_eq!(claims.updated_at().map(|at| at.timestamp()), Some(1772473335));
    }
}
