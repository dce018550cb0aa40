//! A restore brings back no access by surprise.

use reqwest::Method;
use serde_json::{Value, json};

use crate::backup::lose_data;
use crate::harness::access::PASSWORD;
use crate::harness::agent::Agent;
use crate::harness::ca::with_token;
use crate::harness::{BINARY, Client, Site, column, until};

const CRL_REMINDER: &str = "Certificates that were revoked since the backup";
const NEW_PASSWORD: &str = "chosen after the restore";

on_both_databases!(
    users_and_tokens_are_refused_until_the_admin_with_the_link_confirms_them,
    a_presented_crl_revokes_again_what_was_revoked_after_the_backup,
);

fn back_up(site: &Site) {
    assert!(site.command(&["backup", "backup"]).status.success());
}

/// Restores the backup into a new database of the same kind, and starts the server. Gives what `restore` printed.
async fn restore(site: &mut Site, arguments: &[&str]) -> String {
    #[cfg(feature = "lab")]
    if site.database_url.is_some() {
        site.database_url = Some(thenward_store::testing::new_postgres_database().await);
    }
    lose_data(site, site.database_url.clone());
    let (is_restored, said) = site.command_output(&[&["restore", "backup"], arguments].concat());
    assert!(is_restored, "{said}");
    site.start_again().await;
    said
}

/// Posts a form, and gives the status and the text of the answer.
async fn submit(client: &Client, action: &str, fields: &[(&str, &str)]) -> (u16, String) {
    let (status, body) = client.send(client.form(action, fields)).await;
    (status, body.to_string())
}

async fn served_crl(site: &Site) -> String {
    site.anonymous().page("/puppet-ca/v1/certificate_revocation_list/ca").await
}

fn read_crl(site: &Site, pem: &str) -> thenward_pki::OwnCrl {
    thenward_pki::OwnCrl::read(&thenward_pki::Key::read(&site.read("data/ca.key"), None).unwrap(), pem).unwrap()
}

async fn revoke(site: &Site, name: &str) {
    assert_eq!(site.api.post(&format!("certificates/{name}/revoke"), json!({})).await.0, 200);
}

/// Whether the banner asks for a CRL. It asserts that the doctor agrees.
async fn asks_for_crl(site: &Site, admin: &Client) -> bool {
    let has_banner = admin.page("/").await.contains("Present a newer CRL");
    assert_eq!(site.command_output(&["doctor"]).1.contains(CRL_REMINDER), has_banner);
    has_banner
}

fn id_of(suspended: &Value, kind: &str, name: &str) -> String {
    let mut items = suspended["items"].as_array().unwrap().iter();
    items.find(|item| item["kind"] == kind && item["name"] == name).unwrap()["id"].as_str().unwrap().to_owned()
}

async fn users_and_tokens_are_refused_until_the_admin_with_the_link_confirms_them(mut site: Site) {
    site.user("ann", json!({ "access": "admin" })).await;
    let bob = site.user("bob", json!({ "access": "admin" })).await;
    let made = bob.post("tokens", json!({ "name": "ci", "rights": { "access": "viewer" } })).await.1;
    let ci = Client::new(site.ports.0, made["token"].as_str().map(str::to_owned));
    site.user("cem", json!({ "access": "viewer" })).await;
    let enrolment = site.api.enrolment_token(json!({ "uses": 2 })).await;
    let chef = site.api.post("chef-tokens", json!({})).await.1["token"].as_str().unwrap().to_owned();
    back_up(&site);
    let said = restore(&mut site, &[]).await;
    let sign_in = async |name, password| {
        submit(&Client::new(site.ports.0, None), "sign-in", &[("name", name), ("password", password)]).await
    };
    let report = async || {
        let fleet = site.anonymous();
        let request = fleet.request(Method::POST, "/data-collector/v0").header("x-data-collector-token", &chef);
        let (status, body) = fleet.send(request.json(&json!({ "message_type": "action" }))).await;
        (status, body.to_string())
    };

    let (status, refusal) = ci.get("me").await;
    for (status, text) in [(status, refusal.to_string()), sign_in("ann", PASSWORD).await, report().await] {
        assert!([401, 403].contains(&status) && text.contains("suspended since a backup was restored"), "{text}");
    }
    assert!(site.command_output(&["doctor"]).1.contains("3 users, 2 API tokens, 1 enrolment token, 1 Chef token"));

    let link = said.lines().find(|line| line.starts_with(&format!("{}/restore?", site.api.url))).unwrap();
    let secret = link.rsplit('=').next().unwrap();
    let ann = Client::new(site.ports.0, None);
    let use_link = async |secret, name| {
        submit(&ann, "use-restore-link", &[("secret", secret), ("name", name), ("password", NEW_PASSWORD)]).await.0
    };
    assert_eq!([use_link("guess", "ann").await, use_link(secret, "cem").await], [403, 409]);
    assert_eq!(use_link(secret, "ci").await, 409);
    assert_eq!([use_link(secret, "ann").await, use_link(secret, "bob").await], [303, 403]);
    assert_eq!([sign_in("ann", PASSWORD).await.0, sign_in("ann", NEW_PASSWORD).await.0], [401, 303]);
    let page = ann.page("/access/suspended").await;
    assert!(page.contains("The user bob") && page.contains("owned by bob") && !page.contains(" checked"));
    assert!(page.contains("The backup was made at") && !page.contains("Decide what comes back"));
    let overview = ann.page("/").await;
    assert!(overview.contains("Decide what comes back") && overview.contains("paused, because a backup was restored"));

    let suspended = ann.ok("suspended").await;
    let [bob_id, ci_id, cem_id, admin_id] =
        [("user", "bob"), ("api_token", "ci"), ("user", "cem"), ("api_token", "admin")]
            .map(|(kind, name)| id_of(&suspended, kind, name));
    let (status, refusal) = ann.post("suspended/confirm", json!({ "items": [ci_id] })).await;
    assert!(status == 409 && refusal.to_string().contains("belongs to the user bob"), "{refusal}");
    let ticks = [("decision", "confirm"), ("ticked", &bob_id), ("ticked", &ci_id), ("ticked", &admin_id)];
    assert_eq!(submit(&ann, "decide-suspended", &ticks).await.0, 303);
    assert_eq!([ci.get("me").await.0, sign_in("bob", PASSWORD).await.0, report().await.0], [200, 303, 401]);
    let verdict = site.enrol("web1", with_token(&enrolment)).await;
    assert!(verdict.starts_with("requested") && verdict.contains("suspended"), "{verdict}");

    assert_eq!(ann.post("suspended/remove", json!({ "items": [cem_id, bob_id] })).await.0, 409);
    assert!(site.command_output(&["suspended", "remove", &cem_id]).0);
    assert_eq!(column(&ann.ok("users").await["items"], "name"), ["ann", "bob"]);
    for kind in ["enrolment_token", "chef_token"] {
        assert_eq!(submit(&ann, "decide-suspended", &[("decision", "confirm"), ("all", kind)]).await.0, 303);
    }
    assert!(site.enrol("web2", with_token(&enrolment)).await.starts_with("signed") && report().await.0 < 300);
    assert!(!ann.page("/").await.contains("Decide what comes back"));
    assert_eq!(ann.ok("audit?action=suspension.lifted").await["total"], 5);

    assert!(asks_for_crl(&site, &ann).await);
    assert_eq!(submit(&ann, "declare-no-crl", &[]).await.0, 303);
    assert!(!asks_for_crl(&site, &ann).await && site.command_output(&["cert", "recover", "--none"]).0);
    assert_eq!(ann.ok("audit?action=ca.no_newer_crl").await["total"], 1);
}

async fn a_presented_crl_revokes_again_what_was_revoked_after_the_backup(mut site: Site) {
    let _agent = site.node("web1").await;
    site.write("old.pem", &served_crl(&site).await);
    back_up(&site);
    let late = site.client_as("late1");
    revoke(&site, "web1").await;
    revoke(&site, "late1").await;
    let newer = served_crl(&site).await;
    site.write("crl.pem", &newer);
    let said = restore(&mut site, &["--crl", "old.pem"]).await;
    assert!(said.contains("The CRL predates the backup") && said.contains("Warning: certificates"), "{said}");
    site.api = site.client("admin");
    site.write("own.pem", &served_crl(&site).await);
    assert!(site.command_output(&["cert", "recover", "own.pem"]).1.contains("signed after the restore"));
    assert!(asks_for_crl(&site, &site.api).await);
    let number = read_crl(&site, &served_crl(&site).await).number;
    assert!(number > read_crl(&site, &newer).number);

    // The revoked node gets back in, and renews its certificate to have a serial that the CRL does not list.
    site.until_presence("web1", "online").await;
    let identity = site.read("web1/key.pem") + &site.read("web1/cert.pem");
    let web1 = Client::secure(site.fleet_url(), &site.read("data/ca.pem"), Some(identity));
    assert_eq!(web1.ca(Method::POST, "certificate_renewal", "").await.0, 200);

    let foreign = thenward_pki::Authority::generate(chrono::Utc::now()).unwrap();
    let foreign = foreign.revocation_lists(&[], chrono::Utc::now(), 1).unwrap();
    let (status, refusal) = submit(&site.api, "present-crl", &[("crl", &foreign)]).await;
    assert!(status == 400 && refusal.contains("this CA did not sign it"), "{refusal}");
    let said = site.command_output(&["cert", "recover", "crl.pem"]).1;
    assert_eq!(said, "Revoked again: web1, and 1 certificate signed after the backup\n");
    site.until_presence("web1", "offline").await;
    assert!(!asks_for_crl(&site, &site.api).await);
    assert_eq!(column(&site.api.ok("certificates?name=web1").await["items"], "state"), ["revoked", "revoked"]);
    assert!(late.connect_as("late1").await.1.to_string().contains("is revoked"));
    let served = read_crl(&site, &served_crl(&site).await);
    assert!(served.revocations.len() == 3 && served.number > number, "{served:?}");

    assert_eq!(submit(&site.api, "present-crl", &[("crl", &newer)]).await.0, 303);
    assert_eq!(site.api.ok("audit?action=ca.crl_presented").await["total"], 1);
}

#[tokio::test]
async fn restore_takes_a_crl_and_user_recover_lets_an_admin_in() {
    let mut site = Site::start().await;
    site.user("ann", json!({ "access": "admin" })).await;
    site.issue("web1");
    back_up(&site);
    revoke(&site, "web1").await;
    site.write("crl.pem", &served_crl(&site).await);
    site.write("other.pem", &site.read("data/ca.pem"));

    site.server.kill();
    let (is_restored, said) = site.command_output(&["restore", "backup", "--crl", "other.pem"]);
    assert!(!is_restored && said.contains("it holds no CRL in PEM form"), "{said}");
    let said = restore(&mut site, &["--crl", "crl.pem"]).await;
    assert!(said.contains("Revoked again: web1") && !said.contains("Warning"), "{said}");
    let ann = site.follow_link(&site.command_output(&["user", "recover", "ann"]).1).await;
    assert_eq!(ann.certificate("web1").await["state"], "revoked");
}

#[tokio::test]
async fn a_new_user_or_service_account_cannot_take_the_name_of_a_token_that_is_not_revoked() {
    let site = Site::start().await;
    let rights = json!({ "access": "viewer" });
    let token = site.api.post("tokens", json!({ "name": "CI", "rights": rights })).await.1;
    let put = async |path| site.api.send(site.api.request(Method::PUT, path).json(&rights)).await;
    for path in ["/api/v1/users/ci", "/api/v1/service-accounts/ci"] {
        let (status, refusal) = put(path).await;
        assert!(status == 409 && refusal.to_string().contains("is an API token's name"), "{refusal}");
    }
    assert!(site.command_output(&["user", "recover", "ci"]).1.contains("is an API token's name"));
    assert_eq!(site.api.post(&format!("tokens/{}/revoke", token["id"]), json!({})).await.0, 200);
    assert_eq!(put("/api/v1/users/ci").await.0, 201);
}

/// Starts an agent whose Puppet is a script that only says where its files are.
fn agent_with_puppet(site: &Site, name: &str) -> Agent {
    let config = json!({
        "localcacert": site.path("puppet-ca.pem"),
        "hostcrl": site.path("puppet-crl.pem"),
        "hostcert": site.path(&format!("{name}/cert.pem")),
        "hostprivkey": site.path(&format!("{name}/key.pem")),
        "agent_catalog_run_lockfile": site.path("run.lock"),
        "agent_disabled_lockfile": site.path("disabled.lock"),
        "ca_server": "localhost",
        "ca_port": site.ports.1,
    });
    let puppet = site.script("puppet", &format!("[ $1 = config ] && echo '{config}' || echo '{{}}'"));
    let mut command = site.agent_command(BINARY, name);
    command.arg("--puppet").arg(puppet);
    Agent::start(command)
}

#[tokio::test]
async fn an_agent_offers_its_crl_and_never_replaces_it_with_one_that_lacks_a_revocation() {
    let mut site = Site::start().await;
    for name in ["db1", "web1", "web2"] {
        site.issue(name);
    }
    site.write("puppet-ca.pem", &site.read("data/ca.pem"));
    back_up(&site);
    revoke(&site, "web1").await;
    site.write("puppet-crl.pem", &served_crl(&site).await);
    revoke(&site, "web2").await;
    let newest = served_crl(&site).await;
    restore(&mut site, &[]).await;
    site.api = site.client("admin");

    let _agent = agent_with_puppet(&site, "db1");
    let is_revoked = async |name| site.api.certificate(name).await["state"] == "revoked";
    until("the agent has offered its CRL", async || is_revoked("web1").await.then_some(())).await;
    assert!(!is_revoked("web2").await && asks_for_crl(&site, &site.api).await);

    site.write("puppet-crl.pem", &newest);
    site.until_presence("db1", "online").await;
    site.api.run("steps: { a: { nodes: name = 'db1', do: refresh-crl } }", "succeeded").await;
    let held = read_crl(&site, &site.read("puppet-crl.pem"));
    assert!(is_revoked("web2").await && held.revocations.len() == 2 && held.number > read_crl(&site, &newest).number);
    assert_eq!(column(&site.api.ok("audit?action=ca.crl_presented").await["items"], "actor"), ["db1", "db1"]);
}
