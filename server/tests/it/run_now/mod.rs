//! Commands and tasks on real agents, and their results grouped.

mod commands;
#[cfg(feature = "lab")]
mod published;
mod rights;
#[cfg(feature = "lab")]
mod ssh;
mod tasks;

use serde_json::{Value, json};

use crate::harness::agent::Agent;
use crate::harness::{Client, Site};

const EVERY_NODE: &str = "name ~ '.'";

/// Starts an agent with these options, and waits until it is online.
async fn node(site: &Site, name: &str, options: &[&str]) -> Agent {
    site.issue(name);
    let agent = site.agent(name, options);
    site.until_presence(name, "online").await;
    agent
}

fn on_all(parameters: Value) -> Value {
    json!({ "only": EVERY_NODE, "parameters": parameters })
}

/// Runs a built-in workflow on every node, and returns the execution's path with its groups of results.
async fn run(api: &Client, workflow: &str, parameters: Value, wanted: &str) -> (String, Vec<Value>) {
    let execution = api.start_saved(workflow, on_all(parameters)).await;
    api.until_state(&execution, wanted).await;
    let groups = api.ok(&format!("{execution}/outcomes")).await["items"].as_array().unwrap().clone();
    (execution, groups)
}

/// Returns the first step of a built-in workflow's preview on every node.
async fn preview(api: &Client, workflow: &str, parameters: Value) -> Value {
    let (status, preview) = api.post(&format!("workflows/{workflow}/preview"), on_all(parameters)).await;
    assert_eq!(status, 200, "{preview:#}");
    preview["steps"][0].clone()
}

/// Writes a module whose task `probe` has a shell implementation that needs a file of another module.
fn write_module(site: &Site) {
    let metadata = json!({
        "parameters": { "word": { "type": "Enum[hello, bye]" }, "times": { "type": "Integer[1]", "default": 1 } },
        "input_method": "environment",
        "implementations": [
            { "name": "windows.ps1", "requirements": ["powershell"] },
            { "name": "linux.sh", "requirements": ["shell"], "files": ["helper/files/"] },
        ],
    });
    site.write("modules/probe/tasks/init.json", &metadata.to_string());
    site.write("modules/probe/tasks/windows.ps1", "");
    site.write("modules/probe/tasks/windows.json", r#"{ "private": true }"#);
    site.write("modules/probe/tasks/linux.json", r#"{ "private": true }"#);
    let script = "#!/bin/sh\r\n. \"$PT__installdir/helper/files/deep/say.sh\"\r\nsay\r\n";
    site.write("modules/probe/tasks/linux.sh", script);
    let say = r#"say() { echo "{\"said\": \"$PT_word\", \"times\": $PT_times, \"task\": \"$PT__task\"}"; }"#;
    site.write("modules/helper/files/deep/say.sh", say);
}
