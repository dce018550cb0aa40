//! The module in `puppet/`, applied by real Puppet to scratch folders.

use std::process::Command;

use serde_json::json;

use crate::harness::Site;
use crate::harness::compiler::report;
use crate::operations::diagnosis;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Applies a manifest, and returns Puppet's detailed exit code and what it printed.
fn apply(site: &Site, manifest: &str, options: &[&str]) -> (i32, String) {
    let mut puppet = Command::new(format!("{ROOT}/scripts/lab/puppet"));
    puppet.args([
        "apply",
        "--detailed-exitcodes",
        "--certname=web1",
        "--modulepath",
        &format!("{ROOT}/puppet"),
        "--execute",
        manifest,
    ]);
    let output = puppet.args(options).env("LAB_NODE_HOME", site.path("home")).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

#[tokio::test]
async fn it_wires_a_puppet_server_and_sets_an_agent_up() {
    let site = Site::start().await;
    site.compiler().submit(report("web1", 0, json!({ "producer_timestamp": chrono::Utc::now() }))).await;
    site.write("confdir/puppet.conf", "[main]\n# Ours\nenvironment = test\n");
    site.task("drain", "true");
    site.write("agent/tasks/stale.sh", "");
    site.write("agent/environment", "THENWARD_TOKEN=hunter2\n");
    let url = site.fleet_url();
    let folder = site.folder.path().display();
    let agent = format!(
        "server => '{url}', config_dir => '{folder}/agent', tasks_dir => '{folder}/agent/tasks', \
         tasks => ['{folder}/tasks']"
    );
    let manifest = format!(
        "class {{ 'thenward::puppet_server': server => '{url}', confdir => '{folder}/confdir', \
             terminus_package => false, service => false }}
         class {{ 'thenward::agent': {agent}, options => ['--fact', 'rack=a'], \
             manage_package => false, manage_service => false }}"
    );
    for expected in [2, 0] {
        let (code, said) = apply(&site, &manifest, &["--show_diff"]);
        assert_eq!(code, expected, "{said}");
        assert!(!said.contains("hunter2"), "{said}");
    }
    assert!(
        diagnosis(&site, "confdir").0 && site.read("confdir/puppet.conf").contains("# Ours"),
        "{:?}",
        diagnosis(&site, "confdir")
    );
    assert!(site.read("confdir/puppet.conf").contains("reports = store,puppetdb"), "the site's processors stay");
    assert!(site.path("agent/tasks/drain.sh").exists() && !site.path("agent/tasks/stale.sh").exists());
    let environment = site.read("agent/environment");
    let unit = include_str!("../../../packaging/thenward-agent.service");
    assert!(environment.lines().all(|line| unit.contains(line.split('=').next().unwrap())), "{environment}");
    assert!(
        environment.contains("NAME=web1\n") && environment.contains("/agent/tasks --fact rack=a\n"),
        "{environment}"
    );

    // This machine's own packages and services are only looked at.
    let (code, said) = apply(
        &site,
        &format!("class {{ 'thenward::agent': {agent}, package_source => '/tmp/agent.deb' }}"),
        &["--noop", "--color=false"],
    );
    assert!(code != 1 && said.contains("Package[thenward-agent]/ensure"), "{said}");
}
