//! Tests what the audit log records, and how long it is kept.

use reqwest::Method;
use serde_json::json;

use crate::harness::ca::{CsrOptions, request};
use crate::harness::{Client, Site, column, until};

on_both_databases!(each_change_is_recorded_with_who_where_before_and_after);

async fn each_change_is_recorded_with_who_where_before_and_after(site: Site) {
    let ops = site.user("ops", json!({ "access": "admin" })).await;
    let _agent = site.node("web1").await;
    site.anonymous().ask("new1", &request("new1", CsrOptions::default())).await;
    ops.put("roles/web", "classes: [nginx]").await;
    ops.put("roles/web", "classes: [apache]").await;
    ops.put("nodes/web1/pin", r#"{ "role": "db" }"#).await;
    ops.approve("new1").await;
    ops.post("certificates/new1/revoke", json!({})).await;
    ops.save("w", "parameters: { key: { type: secret } }\nsteps: { a: { wait: 1h } }").await;
    let execution = ops.start_saved("w", json!({ "parameters": { "key": "hunter2" } })).await;
    ops.post(&format!("{execution}/cancel"), json!({})).await;
    ops.delete("workflows/w").await;
    ops.put(
        "destinations/chat",
        r#"{ "url": "http://127.0.0.1:9/hunter2", "authorization": "hunter2", "events": ["ca.*"] }"#,
    )
    .await;
    let enrolment = ops.enrolment_token(json!({})).await;
    ops.put("signing-policy", "rules: []").await;
    ops.put("checks/up", "{ nodes: role = 'x', check: { tcp: 9 } }").await;
    ops.post("automation/pause", json!({})).await;
    ops.post("nodes/web1/decommission", json!({ "reason": "Sold" })).await;
    assert_eq!(ops.delete("roles/none").await.0, 404);

    let mut entries = site.api.ok("audit?actor=ops").await["items"].take();
    entries.as_array_mut().unwrap().reverse();
    let actions = "session.started role.saved role.saved node.pinned certificate.signed certificate.revoked \
        workflow.saved execution.started execution.cancelled workflow.deleted destination.saved \
        token.created policy.changed check.saved automation.paused node.decommissioned \
        certificate.revoked";
    assert_eq!(column(&entries, "action").join(" "), actions);
    let edit = &entries[2];
    assert_eq!([&edit["actor_kind"], &edit["address"], &edit["target"]], ["user", "127.0.0.1", "web"]);
    assert!(edit["before"].to_string().contains("nginx") && edit["after"].to_string().contains("apache"), "{edit}");
    assert_eq!([&entries[8]["before"]["state"], &entries[8]["after"]["state"]], ["running", "cancelled"]);

    let csv = site.api.page("audit.csv").await;
    assert!(
        csv.contains(",command line,command_line,,token.created,admin,")
            && !csv.contains("hunter2")
            && !csv.contains(&enrolment),
        "{csv}"
    );
    for (filter, total) in [
        ("search=NGINX", 2),
        ("action=execution.*", 2),
        ("action=role", 0),
        ("search=%25", 0),
        ("to=2000-01-01T00:00:00Z", 0),
    ] {
        assert_eq!(site.api.ok(&format!("audit?{filter}")).await["total"], total, "{filter}");
    }
}

#[tokio::test]
async fn a_compiler_s_decisions_and_failed_sign_ins_are_recorded() {
    let site = Site::start().await;
    let compiler = site.compiler();
    let stranger = Client::new(site.ports.0, None);
    site.anonymous().ask("new1", &request("new1", CsrOptions::default())).await;
    compiler.ca(Method::PUT, "certificate_status/new1", r#"{ "desired_state": "signed" }"#).await;
    stranger.send(stranger.form("sign-in", &[("name", "hunter2"), ("password", "x"), ("next", "/")])).await;
    let entries = site.api.ok("audit?limit=2").await["items"].take();
    let fields = ["action", "actor_kind", "target", "address"].map(|field| column(&entries, field).join(", "));
    assert_eq!(
        fields,
        [
            "session.refused, certificate.signed",
            "stranger, certificate",
            "(no such user), new1",
            "127.0.0.1, 127.0.0.1"
        ]
    );
}

#[tokio::test]
async fn the_audit_log_outlives_ordinary_retention_and_has_its_own() {
    let mut site = Site::start().await;
    site.configure("[retention]\nruns = \"1s\"").await;
    let compiler = site.compiler();
    for age in [9, 5] {
        compiler.submit(crate::harness::compiler::report("web1", age, json!({}))).await;
    }
    until("a run is forgotten", async || (site.api.ok("nodes/web1/runs").await["total"] == 1).then_some(())).await;
    assert_eq!(site.api.ok("audit").await["total"], 2);
    site.configure("[retention]\nruns = \"1s\"\naudit = \"1s\"").await;
    until("it is forgotten", async || (site.api.ok("audit").await["total"] == 0).then_some(())).await;
}
