//! Tests `thenward apply`, which keeps definitions in files.

use std::process::Command;

use serde_json::json;

use crate::harness::compiler::facts;
use crate::harness::{BINARY, Site, column};

const FILES: [(&str, &str); 9] = [
    ("roles.yaml", "base: { classes: [common] }\n"),
    ("roles/web.yaml", "match: name ~ '^web'\nparameters: { db_password: hunter2 }\n"),
    ("traits/pci.yml", "match: role = 'web'\nclasses: [auditd]\n"),
    ("workflows/all.yaml", "steps:\n  web: { workflow: web }\n"),
    ("workflows/web.yaml", "# The shop.\r\nsteps:\r\n  run: { nodes: role = 'web', do: converge }\r\n"),
    ("checks/port.yaml", "nodes: role = 'web'\ncheck: { tcp: 80 }\n"),
    ("groups/web.yaml", "role: web\nprovider: lab\nmax: 3\n"),
    ("destinations/chat.yaml", "url: http://127.0.0.1:9/hunter2\n"),
    ("signing-policy.yaml", "\u{feff}rules: []\n"),
];

on_both_databases!(
    every_kind_is_planned_applied_and_pruned,
    nothing_is_changed_unless_everything_can_be,
    an_edit_made_elsewhere_is_not_overwritten,
);

async fn prepare(site: &mut Site) {
    site.with_cloud("").await;
    site.compiler().submit(facts("web1", 1, json!({}))).await;
    for (path, text) in FILES {
        write(site, path, text);
    }
}

fn write(site: &Site, path: &str, text: &str) {
    let path = site.path("git").join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
}

#[track_caller]
fn apply(site: &Site, options: &[&str], code: i32, words: &[&str]) -> String {
    let (actual, output) = site.ask(&site.api, &[&["apply", "git"], options].concat());
    assert!(actual == code && words.iter().all(|words| output.contains(words)), "{actual}: {output}");
    output
}

async fn last_event(site: &Site) -> serde_json::Value {
    site.api.ok("events?newest=true&limit=1&type=workflow.saved").await["items"][0]["id"].clone()
}

async fn every_kind_is_planned_applied_and_pruned(mut site: Site) {
    prepare(&mut site).await;
    let plan = apply(&site, &["--preview"], 0, &["create trait pci", "+# The shop.", "web1 moves", "Plan: 9 changes"]);
    assert!(!plan.contains("hunter2"), "{plan}");
    assert_eq!(site.api.ok("workflows").await["total"], 0);
    assert_eq!(site.api.ok("nodes/web1/classification").await["classes"], json!({}));

    site.define("roles/by_hand", "{}").await;
    apply(&site, &[], 0, &["Applied 9 changes"]);
    assert_eq!(site.api.ok("nodes/web1/classification").await["classes"], json!({ "common": {}, "auditd": {} }));
    assert_eq!(column(&site.api.ok("applied").await["items"], "state"), ["as_applied"; 9]);
    let before = site.api.ok("audit").await["total"].take();
    apply(&site, &[], 0, &["Plan: 0 changes, 9 unchanged"]);
    assert_eq!(site.api.ok("audit").await["total"], before);

    for path in ["workflows/web.yaml", "checks/port.yaml", "groups/web.yaml", "destinations/chat.yaml"] {
        std::fs::remove_file(site.path("git").join(path)).unwrap();
    }
    apply(&site, &[], 0, &["The check port no longer has a file"]);
    apply(&site, &["--prune"], 1, &["The workflow all would break"]);
    std::fs::remove_file(site.path("git/workflows/all.yaml")).unwrap();
    apply(&site, &["--prune"], 0, &["delete group web", "Applied 5 changes"]);
    for list in ["workflows", "checks", "groups", "destinations"] {
        assert_eq!(site.api.ok(list).await["total"], 0, "{list}");
    }
    assert_eq!(column(&site.api.ok("roles").await["items"], "name"), ["base", "by_hand", "web"]);
}

async fn nothing_is_changed_unless_everything_can_be(mut site: Site) {
    prepare(&mut site).await;
    write(&site, "checks/bad.yaml", "nodes: role =\ncheck: { tcp: 80 }");
    write(&site, "traits/bad.yaml", "mach: x");
    apply(&site, &[], 1, &["2 problems", "checks/bad.yaml: ", "traits/bad.yaml: "]);
    for path in ["checks/bad.yaml", "traits/bad.yaml"] {
        std::fs::remove_file(site.path("git").join(path)).unwrap();
    }

    // Only the transaction finds this problem, after it has stored other files.
    write(&site, "groups/web2.yaml", FILES[6].1);
    let files = json!({ "groups/a.yaml": FILES[6].1, "groups/b.yaml": FILES[6].1, "roles/web.yaml": "{}" });
    assert_eq!(site.api.post("apply", json!({ "files": files })).await.0, 400);
    apply(&site, &[], 1, &["groups/web2.yaml: The group web already has that role"]);
    assert!(last_event(&site).await.is_null());

    let mut request = json!({ "files": { "roles/db.yaml": "match: name ~ '^db'" }, "preview": true });
    request["digest"] = site.api.post("apply", request.clone()).await.1["digest"].take();
    request["preview"] = false.into();
    site.compiler().submit(facts("db1", 1, json!({}))).await;
    assert_eq!(site.api.post("apply", request).await.0, 409);
}

async fn an_edit_made_elsewhere_is_not_overwritten(mut site: Site) {
    prepare(&mut site).await;
    site.define("roles/base", "classes: [older]").await;
    apply(&site, &[], 1, &["The role base was not created from a file"]);
    site.define("roles/base", "classes: [common]").await;
    apply(&site, &[], 0, &["Applied 8 changes"]);

    let edited = "steps:\n  run: { nodes: role = 'db', do: converge }\n";
    site.api.save("web", edited).await;
    assert_eq!(site.api.delete("checks/port").await.0, 204);
    let before = last_event(&site).await;
    apply(&site, &[], 1, &["The workflow web has been edited since", "The check port has been deleted since"]);
    assert_eq!(last_event(&site).await, before);
    assert!(site.api.page("/applied").await.contains("2 definitions changed here"));

    write(&site, "workflows/web.yaml", edited);
    assert!(!apply(&site, &[], 1, &["The check port"]).contains("The workflow web"));
    apply(&site, &["--force"], 0, &["Applied 1 change"]);
    assert_eq!(column(&site.api.ok("applied").await["items"], "state"), ["as_applied"; 9]);
}

#[tokio::test]
async fn a_destinations_secret_may_come_from_the_environment() {
    let site = Site::start().await;
    write(&site, "destinations/chat.yaml", "url: { env: CHAT_URL }\n");
    apply(&site, &[], 1, &["The variable CHAT_URL is not set"]);

    let mut command = Command::new(BINARY);
    command.arg("apply").arg(site.path("git")).env("CHAT_URL", "http://127.0.0.1:9/hook");
    command.env("THENWARD_SERVER", &site.api.url).env("THENWARD_TOKEN", site.api.token.as_ref().unwrap());
    assert!(command.output().unwrap().status.success());
    assert_eq!(site.api.ok("destinations/chat").await["origin"], "http://127.0.0.1:9");
}
