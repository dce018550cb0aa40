//! Plants marked secrets by every way in, and looks for them by every way out, as each kind of user.

mod planting;
mod reading;

use std::collections::BTreeSet;

use serde_json::json;
use thenward_store::scrub::SCRUBBED_COLUMNS;

use self::planting::{Audience, Plantation};
use self::reading::{Found, database, open_store};
use crate::harness::compiler::facts;
use crate::harness::receiver::Receiver;
use crate::harness::{Client, Site, until};

on_both_databases!(what_an_earlier_version_stored_is_masked_and_blocked_facts_are_removed);

/// A prefix that is none of ours, so that ingest stores the token as it would have before it masked any.
const FOREIGN_PREFIX: &str = "xyz-";

#[tokio::test]
async fn only_those_entitled_find_a_secret_and_nobody_finds_a_token_of_ours() {
    let mut site = Site::start().await;
    let receiver = Receiver::start(&[]).await;
    let mut plantation = Plantation::with_prefix("thn-");
    plantation.by_import(&mut site).await;
    let hook = site.define("destinations/all", &json!({ "url": receiver.url, "events": ["*"] }).to_string()).await;
    plantation.real_tokens(&site, hook["secret"].as_str().unwrap()).await;
    plantation.encoded_tokens(&site).await;
    let _agent = plantation.by_every_way(&site).await;
    plantation.in_requests(&site).await;

    let mut readers = vec![("a stranger", Audience::Viewers, Client::new(site.ports.0, None))];
    for (name, audience, rights) in [
        ("viewer", Audience::Viewers, json!({ "access": "viewer" })),
        ("signer", Audience::Viewers, json!({ "access": "signer" })),
        ("approver", Audience::Viewers, json!({ "access": "approver" })),
        // A role or a workflow belongs to no node, so a limit to other nodes does not hide what is written in it.
        ("elsewhere", Audience::AnyOperator, json!({ "access": "operator", "nodes": "name = 'other'" })),
        ("of-workflows", Audience::Operators, json!({ "access": "operator", "workflows": ["leak"] })),
        ("operator", Audience::Operators, json!({ "access": "operator" })),
        ("an-admin", Audience::Operators, json!({ "access": "admin" })),
    ] {
        readers.push((name, audience, site.user(name, rights).await));
    }
    site.define("views/the-last-event", "{}").await;
    let webhooks = until("every webhook is sent", async || {
        let bodies: String = receiver.all().into_iter().map(|request| request.body).collect();
        bodies.contains("the-last-event").then_some(bodies)
    });
    let webhooks = webhooks.await;

    let paths = reading::every_path(&site.api).await;
    let answers = readers.iter().map(|(_, _, client)| reading::operator_listener(client, &paths));
    let answers = futures_util::future::join_all(answers).await;
    let mut faults = BTreeSet::new();
    for ((name, audience, _), found) in readers.iter().zip(&answers) {
        faults.extend(plantation.leaks(name, *audience, found));
    }
    let logs: Found = vec![("the log".into(), site.read("server.log")), ("webhooks".into(), webhooks)];
    faults.extend(plantation.leaks("anyone", Audience::Viewers, &logs));
    faults.extend(plantation.leaks("a stranger", Audience::Viewers, &reading::public_ca(&site.anonymous()).await));
    faults.extend(plantation.leaks("a compiler", Audience::Operators, &reading::fleet_listener(&site).await));
    let stored = database(&site).await;
    faults.extend(plantation.leaks("a thief", Audience::Operators, &stored));

    // The search means something only if each secret did arrive, and an admin's reading reaches it.
    faults.extend(plantation.missing(answers.last().unwrap(), &stored));
    assert!(faults.is_empty(), "\n{}", Vec::from_iter(faults).join("\n"));
}

async fn what_an_earlier_version_stored_is_masked_and_blocked_facts_are_removed(mut site: Site) {
    site.configure("[events]\nfacts = [\"site.notes\", \"site.rack\"]").await;
    let receiver = Receiver::start(&[]).await;
    for format in ["json", "chat"] {
        let destination = json!({ "url": receiver.url, "format": format, "events": ["fact.changed"] });
        site.define(&format!("destinations/{format}"), &destination.to_string()).await;
    }
    let mut plantation = Plantation::with_prefix(FOREIGN_PREFIX);
    drop(plantation.by_every_way(&site).await);
    let with_notes = |age, notes| facts("noted", age, json!({ "site": { "notes": notes, "rack": age } }));
    site.compiler().submit(with_notes(3, "blocked-first")).await;
    site.compiler().submit(with_notes(2, "blocked-second")).await;
    // The chat gets both events as one message.
    receiver.until_it_has(3).await;
    site.server.kill();
    turn_into_our_tokens(&site).await;

    site.configure("[secrets]\nblocked_facts = [\"s?te.note*\", \"*.*.pin\"]").await;
    site.compiler().submit(with_notes(1, "blocked-third")).await;
    let store = open_store(&site).await;
    until("the scrub has ended", async || {
        store.read().setting::<serde_json::Value>("scrubbed").await.unwrap()?.get("fact.changed").cloned()
    })
    .await;

    let mut stored = database(&site).await;
    // No earlier version stored blocks. Its catalogs are masked as they are converted, which `conversion` tests.
    stored.retain(|(column, _)| !column.starts_with("catalog_blocks."));
    assert_eq!(plantation.leaks("a thief", Audience::Operators, &stored), [""; 0]);
    let has_blocked_fact = stored.iter().filter(|(_, text)| text.contains("blocked-"));
    assert_eq!(has_blocked_fact.map(|(column, _)| column.as_str()).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(site.api.ok("nodes/noted").await["facts"]["site"], json!({ "rack": 1 }));
    assert_eq!(site.api.ok("nodes/noted/fact-changes").await["total"], 2);
    assert_eq!(site.api.ok("nodes?q=facts.motd ~ 'hidden'").await["total"], 2);

    let events = site.api.ok("events?type=fact.*").await.to_string();
    assert!(events.contains("site.rack changed from “3” to “2”"), "{events}");
    assert!(events.contains("1 record of history and 1 event. blocked_facts has s?te.note*"), "{events}");
    let webhooks = stored.iter().filter(|(column, _)| column.contains("deliveries"));
    let webhooks: String = webhooks.map(|(_, text)| text.as_str()).collect();
    assert!(webhooks.contains("On noted, site.notes changed"), "{webhooks}");
    assert_eq!(site.api.ok("facts?search=site.").await["items"], json!(["site.rack"]));
    let page = site.api.ok("/nodes?q=facts.site.notes != 'x'").await.to_string();
    assert!(page.contains("facts.site.notes is blocked by blocked_facts"), "{page}");
    site.define("roles/noted", "match: facts.site.notes != 'x' and name = 'none'").await;
    let findings = site.command_output(&["doctor", "--config=config.toml"]).1;
    assert!(findings.contains("The role noted may have a mistake. facts.site.notes is blocked"), "{findings}");
}

/// Gives the stored tokens our prefix. One in a column that is never scrubbed stays as it is, and is found later.
async fn turn_into_our_tokens(site: &Site) {
    let store = open_store(site).await;
    let mut write = store.write().await.unwrap();
    for column in SCRUBBED_COLUMNS {
        let mut after = None;
        while let Some(batch) = write.scrub_batch(&column, after).await.unwrap() {
            for value in batch.values.iter().filter(|value| value.text.contains(FOREIGN_PREFIX)) {
                write.scrub_put(&column, value, Some(&value.text.replace(FOREIGN_PREFIX, "thn-"))).await.unwrap();
            }
            after = Some(batch.last_key);
        }
    }
    write.commit().await.unwrap();
    store.execute_for_test("DELETE FROM settings WHERE name = 'scrubbed'").await.unwrap();
}

#[tokio::test]
async fn an_agent_removes_its_token_from_the_disk_once_it_has_a_certificate() {
    let site = Site::start().await;
    let token = site.api.enrolment_token(json!({ "uses": 5 })).await;
    // These two files are beside the CA's, as they are after a bootstrap and in the package.
    site.write("data/token", &token);
    site.write("data/environment", &format!("THENWARD_AGENT_NAME=web1\nTHENWARD_TOKEN={token}\n"));
    let _agent = site.agent("web1", &["--token", &token]);
    site.until_presence("web1", "online").await;

    assert!(!site.path("data/token").exists() && !site.path("web1/web1.csr").exists());
    assert_eq!(site.read("data/environment"), "THENWARD_AGENT_NAME=web1\n");
}
