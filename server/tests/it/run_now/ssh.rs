use serde_json::json;

use super::{run, write_module};
use crate::harness::Site;
use crate::harness::hosts::Hosts;

#[tokio::test]
async fn tasks_are_sent_with_their_files_and_a_login_must_allow_commands() {
    let mut site = Site::start().await;
    let hosts = Hosts::up(&site, 6, 2);
    write_module(&site);
    let login = "key_file = 'hosts/key'\nno_puppet = true\nno_patching = true\nmodulepath = ['modules']";
    site.configure(&format!("[ssh.open]\n{login}\nallow_commands = true\n[ssh.closed]\n{login}\n")).await;
    for (host, name, login) in [(1, "web1", "open"), (2, "web2", "closed")] {
        hosts.add(&site, host, name, login).await;
        site.until_presence(name, "online").await;
    }
    let (_, groups) = run(&site.api, "task", json!({ "task": "probe", "with.word": "bye" }), "succeeded").await;
    assert_eq!(json!([groups[0]["nodes"], groups[0]["result"]["said"]]), json!([["web1", "web2"], "bye"]));

    // These are the names of the runner's own variables.
    let with = json!({ "path": "/a b", "line": "*\n\\n", "seconds": "x", "files": "/etc", "IFS": "e" });
    let script = "#!/bin/bash\nprintf '%s|' \"$path\" \"$line\" \"$seconds\" \"$files\" \"$HOME\" >&2";
    let (_, groups) = run(&site.api, "command", json!({ "command": script, "with": with }), "failed").await;
    assert!(groups[0]["reason"].as_str().unwrap().contains("does not allow commands"), "{groups:#?}");
    assert_eq!(json!([groups[1]["nodes"], groups[1]["output"]]), json!([["web1"], "/a b|*\n\\n|x|/etc|/root|"]));
    assert_eq!(hosts.run(1, "test -d /etc && find /var/lib/thenward-ssh -name files"), "");
}
