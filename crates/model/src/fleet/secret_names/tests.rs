use serde_json::json;

use super::*;
use crate::core::event::{EventKind, NewEvent};
use crate::fleet::facts::FactChange;
use crate::fleet::role::Role;

fn path(text: &str) -> FactPath {
    FactPath::parse_bare(text).unwrap()
}

fn configured(hidden_names: &[&str], shown_paths: &[&str]) -> Result<SecretNames, String> {
    let owned = |texts: &[&str]| texts.iter().map(|text| (*text).to_owned()).collect::<Vec<_>>();
    SecretNames::new(&owned(hidden_names), &owned(shown_paths))
}

fn hidden(names: &SecretNames, mut value: Value) -> Value {
    names.hide_in(value.as_object_mut().unwrap());
    value
}

#[test]
fn a_name_is_secret_in_any_case_or_style() {
    let secret = "password DB_PASSWORD rootPassword2 passwd SecretAccessKey x-auth-token security-credentials \
                  private_key PrivateKey apiKey API-KEY AccessKeyId db_pass smtpPass bindpw ec2_userdata user-data \
                  customData mysql::server::root_password proxy_password secretary_password http_proxy_pass \
                  user_data_base64 secret_array token_issued database_password jwt ci_JWT ssl_key";
    for name in secret.split_whitespace() {
        assert!(SecretNames::default().is_secret_name(name), "{name}");
    }
}

#[test]
fn a_name_that_only_resembles_one_is_not_secret() {
    let plain = "key keyboard sshrsakey public_key bypass passenger compass tokenizer secretary user_database data \
                 ssl_keysize tls_key_length";
    for name in plain.split_whitespace() {
        assert!(!SecretNames::default().is_secret_name(name), "{name}");
    }
    for text in ["ssh.rsa.key", "packages.passwd.version", "mountpoints.\"/run/secrets\".size"] {
        assert!(!SecretNames::default().is_secret(&path(text)), "{text}");
    }
}

#[test]
fn secrets_are_hidden_at_any_depth_with_all_that_is_inside_them() {
    let facts = json!({ "users": [{ "name": "a", "password": 1 }], "tokens": { "abc": true }, "secret": null });
    let expected = json!({ "users": [{ "name": "a", "password": HIDDEN }], "tokens": HIDDEN, "secret": null });
    let names = SecretNames::default();
    assert_eq!(hidden(&names, facts), expected);
    assert_eq!(names.shown_fact(&path("tokens.abc"), &json!(true)), None);
    assert_eq!(names.shown_path(&path("tokens.abc")), path("tokens"));
}

#[test]
fn the_config_adds_names_and_exempts_paths() {
    let names = configured(&["Community"], &["policy.password", "vault.*.ttl"]).unwrap();
    let facts = json!({
        "snmp_community": "a",
        "policy": { "password": { "length": 8, "secret": "b" } },
        "vault": { "token": { "ttl": 60, "id": "c" } },
    });
    let expected = json!({
        "snmp_community": HIDDEN,
        "policy": { "password": { "length": 8, "secret": HIDDEN } },
        "vault": { "token": { "ttl": 60, "id": HIDDEN } },
    });
    assert_eq!(hidden(&names, facts), expected);
    assert!(names.is_secret(&path("vault.token.id")) && !names.is_secret(&path("vault.token.ttl")));
}

#[test]
fn a_config_that_would_hide_nothing_or_everything_is_refused() {
    for name in ["", "_", "*_pin", "db.pin"] {
        assert!(configured(&[name], &[]).unwrap_err().contains("is not a name"), "{name}");
    }
    assert!(configured(&[], &["a..b"]).unwrap_err().contains("is not a path"));
}

#[test]
fn history_hides_secrets_even_in_a_map_that_was_cut() {
    let change = |path: &str, after: &str| FactChange { path: path.into(), before: None, after: Some(after.into()) };
    let mut changes = vec![
        change("db", r#"{"host":"a","password":"hunt…"#),
        change("os", r#"{"motto":"no password"}"#),
        change("tokens.a", "1"),
        change("tokens.b", "2"),
    ];
    SecretNames::default().hide_in_changes(&mut changes);
    assert_eq!(changes, [change("db", HIDDEN), change("os", r#"{"motto":"no password"}"#), change("tokens", HIDDEN)]);
}

#[test]
fn an_event_loses_its_values_once() {
    let event = NewEvent::new(EventKind::FactChanged, "On a, db.password changed from “” to “x”").on_node("a");
    let mut event = event.with("fact", "db.password").with("from", "").with("to", "x");
    assert!(SecretNames::default().hide_in_event(&mut event));
    assert_eq!(event.message, "On a, db.password changed");
    assert_eq!(json!(event.details), json!({ "fact": "db.password", "from": "", "to": HIDDEN }));
    assert!(!SecretNames::default().hide_in_event(&mut event));
}

#[test]
fn one_of_our_tokens_in_a_role_is_masked_whatever_its_name() {
    let options = json!({ "options": [format!("--join thw_{}", "a".repeat(48))] });
    let mut role = Role { parameters: options.as_object().unwrap().clone(), ..Role::default() };
    SecretNames::default().hide_role_parameters(&mut role);
    assert_eq!(role.parameters["options"], json!(["--join thw_(hidden)"]));
    assert!(holds_placeholder(&role.parameters["options"]));
    assert!(!holds_placeholder(&json!("The file is (hidden) by default")));
}

#[test]
fn the_names_of_software_are_shown_and_the_settings_among_them_are_not() {
    let software = json!({
        "packages": { "passwd": "1:4.13", "libsecret-1-0": "0.20", "libsecret": "0.20", "python3-jwt": "2.6" },
        "services": { "systemd-ask-password-wall": { "ensure": "stopped" }, "yppasswdd": "running" },
        "systemd": { "units": { "systemd-ask-password-console.path": "static" } },
    });
    assert_eq!(hidden(&SecretNames::default(), software.clone()), software);
    for key in ["db_password", "apiKey", "\"api-token\"", "secrets.db", "jwt", "mysql.passwd", "yppasswdd.token"] {
        assert!(SecretNames::default().is_secret(&path(&format!("services.{key}"))), "{key}");
    }
    assert!(configured(&["community"], &[]).unwrap().is_secret(&path("services.community")));
}

#[test]
fn history_obeys_exempt_paths_inside_a_map() {
    let change = |path: &str, after: &str| FactChange { path: path.into(), before: None, after: Some(after.into()) };
    let mounts = change("mountpoints", r#"{"/run/secrets":{"size":1}}"#);
    let mut changes = vec![mounts.clone(), change("vault", r#"{"token":"a","token_ttl":60}"#)];
    configured(&[], &["vault.token_ttl"]).unwrap().hide_in_changes(&mut changes);
    assert_eq!(changes, [mounts, change("vault", r#"{"token":"(hidden)","token_ttl":60}"#)]);
}
