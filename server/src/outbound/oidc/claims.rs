//! Reads a person's name and groups from what the provider says of them.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::Value;
use thenward_model::JsonObject;
use thenward_model::core::text::shorten;
use thenward_services::Standing;

use crate::config::web::Group;

/// The claims of the ID token, the userinfo endpoint and the access token. The first to have a claim is believed.
#[derive(Default)]
pub struct Claims(Vec<JsonObject>);

impl Claims {
    pub fn add(&mut self, claims: JsonObject) {
        self.0.push(claims);
    }

    /// Adds the claims of an access token, if it is a JWT from that issuer about that subject.
    ///
    /// Its signature is not checked. It has come straight from the provider, as the userinfo endpoint's answer does.
    pub fn add_access_token(&mut self, token: &str, issuer: &str, subject: &str) {
        let says = |claims: &JsonObject, name, value| claims.get(name).and_then(Value::as_str) == Some(value);
        self.0.extend(payload_of(token).filter(|claims| says(claims, "iss", issuer) && says(claims, "sub", subject)));
    }

    /// Finds a claim. An address that the provider has not verified is left out, since anyone may have typed it.
    pub fn get(&self, name: &str) -> Option<&Value> {
        if name == "email" && self.has_unverified_email() {
            return None;
        }
        self.0.iter().find_map(|claims| find(claims, name)).filter(|value| !value.is_null())
    }

    /// Gives the rights of the first of `groups` that the claim lists.
    ///
    /// A claim that is absent is not taken for an empty one, since the cause may be a missing scope or mapper.
    pub fn standing(&self, claim: &str, groups: &[Group]) -> Standing {
        let listed = match self.get(claim) {
            Some(Value::Array(names)) => names.as_slice(),
            Some(name) => std::slice::from_ref(name),
            None => return Standing::Doubtful(self.explain_missing(claim, "groups_claim")),
        };
        // Providers keep an address in the case in which it was typed.
        let is_same = |one: &str, other: &str| one == other || (claim == "email" && one.eq_ignore_ascii_case(other));
        let is_listed = |group: &&Group| listed.iter().filter_map(Value::as_str).any(|name| is_same(name, &group.name));
        groups.iter().find(is_listed).map_or(Standing::NoAccess, |group| Standing::Member(group.rights.clone()))
    }

    /// Says why a claim may be absent, and what to do. `key` is the setting that names the claim.
    pub fn explain_missing(&self, claim: &str, key: &str) -> String {
        if claim == "email" && self.has_unverified_email() {
            return "The OIDC provider has not verified the address in “email”".into();
        }
        // For a user in over 200 groups, Entra ID says only where they can be fetched.
        if self.get("_claim_names").is_some_and(|names| names.get(claim).is_some()) {
            return format!(
                "The OIDC provider left “{claim}” out, as it may for a user in many groups. Have it send only this \
                 application's groups"
            );
        }
        let mut sent: Vec<_> = self.0.iter().flat_map(JsonObject::keys).map(String::as_str).collect();
        sent.sort_unstable();
        sent.dedup();
        format!(
            "The OIDC provider sent no claim “{claim}”. It may need a scope or a mapper, or {key} under [oidc] may \
             need to be one of those that it sent: {}",
            shorten(&sent.join(", "), 300)
        )
    }

    fn has_unverified_email(&self) -> bool {
        self.get("email_verified").is_some_and(|verified| *verified == false || *verified == "false")
    }
}

/// Decodes the claims of a JWT, without checking anything.
pub fn payload_of(token: &str) -> Option<JsonObject> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
}

/// Finds a claim by its whole name, which may be a URL, or else by a path such as `realm_access.roles`.
fn find<'a>(claims: &'a JsonObject, name: &str) -> Option<&'a Value> {
    let by_path = || name.split_once('.').and_then(|(first, rest)| find(claims.get(first)?.as_object()?, rest));
    claims.get(name).or_else(by_path)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use thenward_model::core::rights::Access;

    use super::*;

    fn claims(value: Value) -> Claims {
        Claims(vec![serde_json::from_value(value).unwrap()])
    }

    fn standing(claims: &Claims, claim: &str, group: &str) -> Standing {
        claims.standing(claim, &[Group { name: group.into(), rights: Access::Admin.into() }])
    }

    fn admin() -> Standing {
        Standing::Member(Access::Admin.into())
    }

    #[test]
    fn only_a_claim_that_was_sent_can_take_access_away() {
        let of = |value| standing(&claims(value), "groups", "ops");
        assert_eq!(of(json!({ "groups": ["a", "ops"] })), admin());
        assert_eq!(of(json!({ "groups": "ops" })), admin());
        assert_eq!(of(json!({ "groups": [] })), Standing::NoAccess);
        assert!(matches!(of(json!({ "roles": [] })), Standing::Doubtful(why) if why.ends_with("it sent: roles")));
        let elsewhere = of(json!({ "_claim_names": { "groups": "src1" } }));
        assert!(matches!(elsewhere, Standing::Doubtful(why) if why.contains("many groups")));
    }

    #[test]
    fn an_access_token_counts_only_if_it_is_about_the_same_person() {
        let payload = json!({ "iss": "https://id.test", "sub": "1", "realm_access": { "roles": ["ops"] } });
        let token = format!("header.{}.signature", BASE64_URL_SAFE_NO_PAD.encode(payload.to_string()));
        let counts = |token: &str, issuer, subject| {
            let mut claims = Claims::default();
            claims.add_access_token(token, issuer, subject);
            standing(&claims, "realm_access.roles", "ops") == admin()
        };
        assert!(counts(&token, "https://id.test", "1"));
        assert!(!counts(&token, "https://id.test", "2"));
        assert!(!counts(&token, "https://other.test", "1"));
        assert!(!counts("opaque", "https://id.test", "1"));
    }

    #[test]
    fn an_address_gives_access_only_once_it_is_verified() {
        let of = |verified: Value| {
            standing(&claims(json!({ "email": "Ann@a.test", "email_verified": verified })), "email", "ann@a.test")
        };
        assert_eq!(of(json!(true)), admin());
        for unverified in [json!(false), json!("false")] {
            assert!(matches!(of(unverified), Standing::Doubtful(why) if why.contains("not verified")));
        }
    }
}
