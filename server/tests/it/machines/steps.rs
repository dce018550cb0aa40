//! Tests the workflow steps that provision and destroy machines.

use serde_json::json;

use crate::harness::{Site, column, until};

on_both_databases!(machines_are_made_signed_used_and_destroyed);

async fn reason(site: &Site, step: &str) -> String {
    site.api.run(&format!("steps: {{ it: {{ {step} }} }}"), "failed").await.1["steps"][0]["reason"]
        .as_str()
        .unwrap()
        .to_owned()
}

async fn machines_are_made_signed_used_and_destroyed(mut site: Site) {
    site.with_cloud("domain = \"Lab.Test\"").await;
    site.define("roles/web", "protected: true").await;
    let file = concat!(
        "parameters: { where: { default: lab } }\n",
        "steps:\n",
        "  make: { provision: '{{ parameters.where }}', role: web, total: 2 }\n",
        "  run: { after: make, nodes: role = 'web', do: converge }",
    );
    site.api.save("w", file).await;
    let preview = site.api.post("workflows/w/preview", json!({})).await.1;
    assert_eq!(preview["frozen"], json!({}), "{preview:#}");
    site.api.until_state(&site.api.start_saved("w", json!({ "noop": true })).await, "failed").await;
    for _ in 0..2 {
        site.api.until_state(&site.api.start_saved("w", json!({})).await, "succeeded").await;
    }
    let names = site.until_machines("web", 2).await;
    assert!(names[0].starts_with("web-") && names[0].ends_with(".lab.test"), "{names:?}");
    assert_eq!((site.instances(), site.read("log").matches("converge").count()), (2, 4));
    assert_eq!(column(&site.api.ok("nodes").await["items"], "role_source"), ["certificate"; 2]);
    assert!(!site.has_leaked(&site.read(&format!("{}/key.pem", names[0]))).await && !site.has_leaked("thn-").await);

    let _stranger = site.node("other1").await;
    assert_eq!(
        reason(&site, "destroy: name is not null").await,
        "Thenward did not provision other1, so no machine is destroyed"
    );
    site.write("refusal", "The machine is protected");
    let (execution, failed) = site.api.run("steps: { it: { destroy: role = 'web' } }", "failed").await;
    assert!(failed["reason"].as_str().unwrap().ends_with("The machine is protected"));
    std::fs::remove_file(site.path("refusal")).unwrap();
    site.until_machines("web", 0).await;
    site.api.post(&format!("{execution}/resume"), json!({})).await;
    site.api.until_state(&execution, "succeeded").await;
    assert_eq!((site.instances(), site.api.certificate(&names[0]).await["state"].take()), (0, json!("revoked")));
    assert_eq!(column(&site.api.ok("nodes").await["items"], "name"), ["other1"]);
}

#[tokio::test]
async fn a_refusal_is_on_the_step_in_the_provider_s_words_and_a_resume_asks_again() {
    let mut site = Site::start().await;
    site.with_cloud("").await;
    assert_eq!(reason(&site, "provision: mars, role: web").await, "The config file has no [providers.mars] section");
    site.write("refusal", "Quota exceeded for cores");
    assert!(reason(&site, "provision: lab, role: web").await.ends_with(": Quota exceeded for cores"));
    std::fs::remove_file(site.path("refusal")).unwrap();
    site.api.post("executions/2/resume", json!({})).await;
    site.api.until_state("executions/2", "succeeded").await;
    site.until_machines("web", 1).await;
    for (step, problem) in
        [("role: web, count: 9999", "from 0 to 500"), ("role: a b", "not a valid role"), ("count: 1", "needs a “role”")]
    {
        let (status, body) =
            site.api.put("workflows/bad", format!("steps: {{ it: {{ provision: lab, {step} }} }}")).await;
        assert!(status == 422 && body.to_string().contains(problem), "{body}");
    }
}

#[tokio::test]
async fn a_machine_that_never_enrols_is_reported_and_destroyed_only_if_asked() {
    let mut site = Site::start().await;
    site.with_cloud("").await;
    site.touch("dud");
    site.write("cloud/other", "{\"id\": \"theirs\", \"mark\": \"thenward-of-another-server\"}\n");
    assert!(
        reason(&site, "provision: lab, role: kept, within: 2s").await.ends_with("did not enrol in time, and is kept")
    );
    assert!(
        reason(&site, "provision: lab, role: web, within: 2s, overdue: destroy").await.ends_with("and is destroyed")
    );
    site.until_machines("web", 0).await;
    assert_eq!((site.instances(), site.api.event_messages("machine.overdue").await.len()), (2, 2));
    assert!(!column(&site.api.ok("enrolment-tokens").await["items"], "state").contains(&"active"));

    let kept = site.api.ok("machines?state=stranded").await["items"][0].take();
    let path = format!("machines/{}", kept["name"].as_str().unwrap());
    assert_eq!([site.client("viewer").delete(&path).await.0, site.api.delete(&path).await.0], [403, 202]);
    site.until_machines("kept", 0).await;

    // A machine that reappears after it was thought gone is destroyed too. A machine whose mark is not on record never
    // is.
    site.write(
        &format!("cloud/{}", kept["mark"].as_str().unwrap()),
        &format!("{}\n", json!({ "id": "late", "mark": kept["mark"] })),
    );
    until("it is swept up", async || (site.instances() == 1).then_some(())).await;
    assert!(site.path("cloud/other").exists());
}

#[tokio::test]
async fn a_fault_in_a_provider_s_settings_is_named_and_quotes_no_secret() {
    let site = Site::start().await;
    site.write("openrc", "OS_USERNAME=ops\nOS_PASSWORD=hunter2\n");
    for (table, fault) in [
        ("kind = 'azure'", "“kind” must be"),
        ("kind = 'ec2'\nimage = 'a'", "it needs “region”"),
        ("kind = 'ec2'\nregion = 'r'\nimage = 'a'\ninstance_typ = 'b'", "unknown field `instance_typ`"),
        (
            concat!(
                "kind = 'openstack'\n",
                "endpoint = 'http://127.0.0.1:1'\n",
                "credentials_file = 'openrc'\n",
                "image = 'a'\n",
                "flavor = 'b'",
            ),
            "has no OS_PROJECT_NAME",
        ),
        ("kind = 'hosts'\nhosts = []", "there is no [ssh.default]"),
    ] {
        site.write("bad.toml", &format!("[providers.east]\n{table}"));
        let arguments =
            ["serve", "--config=bad.toml", "--listen=127.0.0.1:0", "--fleet-listen=127.0.0.1:0", "--data=other"];
        let output = std::process::Command::new(crate::harness::BINARY)
            .args(arguments)
            .current_dir(site.path(""))
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(said.contains("Under [providers.east]") && said.contains(fault) && !said.contains("hunter2"), "{said}");
    }
}
