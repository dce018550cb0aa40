use serde_json::json;

use super::Lab;
use crate::harness::until;

/// Gives the host the local repository as its only one, and installs `lab-app` 1 with the library that it needs.
const SETUP: &str = "
    rm -rf /etc/apt/sources.list* /var/lib/apt/lists/* /var/lib/dpkg/info/* /var/lib/apt/extended_states
    dpkg-query --status dpkg | grep -E '^(Package|Status|Version|Architecture|Maintainer):' >/run/status
    cp /run/status /var/lib/dpkg/status
    for suite in stable stable-security; do
        echo deb [trusted=yes] file:/var/local/repository $suite main >>/etc/apt/sources.list
    done
    deb stable lab-app 1 '' lab-library
    for name in library held other; do deb stable lab-$name 1; done
    deb stable-security lab-tls 1
    apt-get update
    apt-get --yes install lab-app lab-held lab-other lab-tls
    apt-mark hold lab-held
";

#[tokio::test]
async fn apt_installs_only_what_it_is_asked_for_and_says_what_changed() {
    let updates = "
        deb stable lab-app 2 '' 'lab-library (>= 2), lab-new'
        for name in library held other new; do deb stable lab-$name 2; done
        deb stable-security lab-tls 1:2~a
        apt-get update";
    let lab = Lab::start(7, &format!("{SETUP}{updates}")).await;
    let all = ["lab-app 2 false", "lab-library 2 false", "lab-other 2 false", "lab-tls 1:2~a true"];
    let known = lab.until_pending(&all).await;
    assert_eq!(json!([known["held"], known["summary"]["needs_reboot"]]), json!([["lab-held"], false]));
    assert!(known["summary"]["refreshed_at"].is_string(), "{known}");

    let would = lab.noop(json!({ "packages": "lab-app" })).await;
    assert_eq!(would, ["lab-app 1 2", "lab-library 1 2", "lab-new none 2", "Would change 3 packages"]);
    assert_eq!(lab.patch(json!({ "security": true })).await, ["lab-tls 1 1:2~a", "Changed 1 package. Held: lab-held"]);
    // An exclusion also keeps back what needs the excluded version.
    let excluding = lab.patch(json!({ "exclude": ["lab-lib*"] })).await;
    assert_eq!(excluding, ["lab-other 1 2", "Changed 1 package. Kept back: lab-app. Held: lab-held"]);
    let absent = lab.patch(json!({ "packages": ["lab-new", "lab-held"] })).await;
    assert_eq!(absent, ["Nothing to install. Held: lab-held. Not installed: lab-new"]);

    // Another program has the lock until the file is gone.
    lab.run(
        "touch /run/busy; deb stable lab-slow 1 'touch /run/began; while [ -e /run/busy ]; do sleep 0.1; done'
        setsid dpkg --install /var/local/repository/pool/stable/lab-slow_1.deb >/dev/null 2>&1 &
        until [ -e /run/began ]; do sleep 0.1; done",
    );
    let waiting = lab.start_patch(json!({}), false).await;
    until("it waits", async || lab.site.api.output(&waiting, 0).await.contains("manager's lock").then_some(())).await;
    lab.run("rm /run/busy");
    assert_eq!(lab.result(&waiting, "succeeded").await[..3], ["lab-app 1 2", "lab-library 1 2", "lab-new none 2"]);
    assert_eq!(lab.run("apt-mark showauto"), "lab-library\nlab-new\n");
    lab.until_pending(&[]).await;
}

#[tokio::test]
async fn a_fault_of_apt_fails_the_node_with_its_reason() {
    let lab = Lab::start(8, &format!("{SETUP}deb stable lab-other 2")).await;
    lab.run("mv /var/local/repository /var/local/gone");
    lab.expect_failure(&["The repositories cannot be read", "File not found"]).await;

    lab.run("mv /var/local/gone /var/local/repository; mount -t tmpfs -o size=16k full /usr/share/lab-other");
    lab.expect_failure(&["The updates were not all installed", "No space left on device"]).await;

    lab.run("umount /usr/share/lab-other; deb stable lab-other 3 'read answer; exit 7'");
    lab.expect_failure(&["lab-other", "exit status 7"]).await;
    lab.expect_failure(&["Nothing was installed", "lab-other is half-configured"]).await;

    let step = json!({ "nodes": "name = 'web1'", "do": { "patch": { "packages": "$(touch /run/ran)" } } });
    let (status, refusal) = lab.site.api.put("workflows/w", json!({ "steps": { "a": step } }).to_string()).await;
    assert!(status == 422 && refusal.to_string().contains("package"), "{status} {refusal}");
}
