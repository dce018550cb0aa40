//! What follows from a provider's metadata: which scopes to ask for, and where the client secret goes.

use openidconnect::AuthType;
use openidconnect::core::{CoreClientAuthMethod, CoreProviderMetadata};

/// The default scopes that a sign-in can do without. They come last in the list.
const OPTIONAL_SCOPES: [&str; 2] = ["groups", "offline_access"];

/// Chooses where the client secret goes: in a header, which is Discovery's default, unless the provider takes it only
/// in the body.
pub fn auth_type(metadata: &CoreProviderMetadata) -> AuthType {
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
/// lack. Most providers give a refresh token only for `offline_access`. Keycloak gives one anyway, and fails a user who
/// asks for that scope without the role of the same name.
pub fn default_scopes(metadata: &CoreProviderMetadata, uses_email: bool) -> Vec<String> {
    let lists = |wanted| metadata.scopes_supported().map(|all| all.iter().any(|scope| scope.as_str() == wanted));
    let is_keycloak = metadata.authorization_endpoint().url().path().contains("/protocol/openid-connect/");
    let candidates = [
        ("profile", true),
        ("email", uses_email),
        ("groups", lists("groups") != Some(false)),
        ("offline_access", lists("offline_access") == Some(true) && !is_keycloak),
    ];
    candidates.into_iter().filter(|(_, is_wanted)| *is_wanted).map(|(scope, _)| scope.to_owned()).collect()
}

/// Drops one optional scope from the default ones, since a provider may list a scope that it refuses to this client.
pub fn without_last_optional(scopes: &[String]) -> Option<Vec<String>> {
    let (last, others) = scopes.split_last()?;
    OPTIONAL_SCOPES.contains(&last.as_str()).then(|| others.to_vec())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn metadata(changes: &[(&str, Value)]) -> CoreProviderMetadata {
        let mut document = json!({
            "issuer": "https://id.example.test",
            "authorization_endpoint": "https://id.example.test/auth",
            "jwks_uri": "https://id.example.test/keys",
            "response_types_supported": ["code"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["RS256"],
        });
        for (key, value) in changes {
            document[key] = value.clone();
        }
        serde_json::from_str(&document.to_string()).unwrap()
    }

    #[test]
    fn a_scope_is_not_asked_of_a_provider_that_lacks_it() {
        let asked = |listed: Value| default_scopes(&metadata(&[("scopes_supported", listed)]), false);
        assert_eq!(asked(json!(["openid", "email", "profile"])), ["profile"]);
        assert_eq!(asked(json!(["offline_access", "groups", "profile"])), ["profile", "groups", "offline_access"]);
        assert_eq!(asked(Value::Null), ["profile", "groups"]);
    }

    #[test]
    fn keycloak_is_not_asked_for_offline_access() {
        let keycloak = metadata(&[
            ("scopes_supported", json!(["profile", "email", "offline_access"])),
            ("authorization_endpoint", json!("https://id.example.test/realms/ops/protocol/openid-connect/auth")),
        ]);
        assert_eq!(default_scopes(&keycloak, true), ["profile", "email"]);
    }

    #[test]
    fn only_optional_scopes_are_given_up() {
        let all = ["profile", "groups", "offline_access"].map(String::from).to_vec();
        let tried = std::iter::successors(Some(all), |scopes| without_last_optional(scopes));
        let tried: Vec<_> = tried.map(|scopes| scopes.join(" ")).collect();
        assert_eq!(tried, ["profile groups offline_access", "profile groups", "profile"]);
    }

    #[test]
    fn the_secret_goes_in_the_body_only_if_the_provider_takes_no_header() {
        let chosen = |listed: Value| auth_type(&metadata(&[("token_endpoint_auth_methods_supported", listed)]));
        assert!(matches!(chosen(json!(["client_secret_post", "private_key_jwt"])), AuthType::RequestBody));
        assert!(matches!(chosen(json!(["client_secret_post", "client_secret_basic"])), AuthType::BasicAuth));
        assert!(matches!(chosen(Value::Null), AuthType::BasicAuth));
    }
}
