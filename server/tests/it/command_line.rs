//! `thenward workflow`.

use std::process::Command;

use crate::harness::{BINARY, Site};

/// The exit code, and what was printed on both streams.
fn workflow(site: &Site, arguments: &[&str]) -> (i32, String) {
    let mut command = Command::new(BINARY);
    command.arg("workflow").args(arguments).current_dir(site.path("")).env("code", "3");
    let output = command
        .env("THENWARD_SERVER", &site.api.url)
        .env("THENWARD_TOKEN", site.api.token.as_ref().unwrap())
        .output()
        .unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[tokio::test]
async fn files_are_checked_applied_and_run() {
    let site = Site::start().await;
    site.task("leave", "exit $PT_code");
    let _agent = site.node("app1").await;
    let base = "parameters: { code: { default: 0 } }\nsteps:\n  a: { nodes: role = 'app', do: { task: leave, with: { code: '{{ parameters.code }}' } } }\n";
    for (file, text) in
        [("base.yaml", base), ("derived.yaml", "# Ours\nextends: base\n"), ("bad.yaml", "steps:\n  a: { wiat: 1m }\n")]
    {
        std::fs::write(site.path(file), text).unwrap();
    }
    let problem = (1, "bad.yaml:2:8: Unknown key “wiat”. Did you mean “wait”?\n".to_owned());
    assert_eq!(
        (workflow(&site, &["check", "bad.yaml"]), workflow(&site, &["apply", "bad.yaml"])),
        (problem.clone(), problem)
    );
    assert_eq!(workflow(&site, &["check", "derived.yaml", "base.yaml"]), (0, String::new()));
    for _ in 0..2 {
        assert_eq!(
            workflow(&site, &["apply", "derived.yaml", "base.yaml"]),
            (0, "base is at version 1\nderived is at version 1\n".into())
        );
    }
    assert_eq!(workflow(&site, &["export", "derived"]).1, "# Ours\nextends: base\n");

    assert_eq!(workflow(&site, &["run", "derived", "--wait"]).0, 0);
    let (code, said) = workflow(&site, &["run", "derived", "--wait", "--param", "code"]);
    assert!(
        code == 1 && said.starts_with("2\n") && said.contains("a: failed. app1: The task leave exited with 3"),
        "{said}"
    );
}
