//! Tests `thenward inventory` with the real `ansible-inventory`.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::compiler::facts;
use crate::harness::{BINARY, Site};

#[tokio::test]
async fn ansible_reads_the_nodes_by_role_and_trait_and_runs_no_template_of_a_node() {
    let site = Site::start().await;
    for (node, role) in [("web1", "web"), ("web2", "web"), ("db1", "db::main"), ("odd1", "{{ 6 * 7 }}")] {
        site.compiler().submit(facts(node, 1, json!({ "role": role }))).await;
    }
    site.define("traits/patch-1", "match: name in ['web1', 'db1']").await;
    let script = site.script("inventory", &format!("exec {BINARY} inventory \"$@\""));
    let run = |program: &str, arguments: &[&str]| {
        let venv = std::env::var("PEERS_VENV").expect("`make test` sets PEERS_VENV");
        let mut command = Command::new(format!("{venv}/bin/{program}"));
        command.arg("--inventory").arg(&script).args(arguments);
        command.env("ANSIBLE_HOME", site.path("ansible")).env("LC_ALL", "C.UTF-8").env("PYTHONWARNINGS", "ignore");
        command.env("THENWARD_SERVER", &site.api.url).env("THENWARD_TOKEN", site.api.token.as_ref().unwrap());
        let output = command.output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };

    let inventory: Value = serde_json::from_str(&run("ansible-inventory", &["--list"])).unwrap();
    assert_eq!(inventory["role_web"]["hosts"], json!(["web1", "web2"]));
    assert_eq!(inventory["role_db__main"]["hosts"], json!(["db1"]));
    assert_eq!(inventory["trait_patch_1"]["hosts"], json!(["db1", "web1"]));
    assert_eq!(inventory["_meta"]["hostvars"].as_object().unwrap().len(), 4);
    let printed = run("ansible", &["odd1", "--module-name", "debug", "--args", "var=thenward_role"]);
    assert!(printed.contains("odd1 | SUCCESS") && !printed.contains("42"), "{printed}");

    site.define("traits/patch_1", "match: name = 'web2'").await;
    let (code, said) = site.ask(&site.api, &["inventory"]);
    assert!(code == 1 && said.contains("would both be the group trait_patch_1"), "{said}");
}
