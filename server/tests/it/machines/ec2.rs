//! EC2, on moto.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use crate::harness::moto::{Moto, SECRET, Trap};
use crate::harness::{Site, until};

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start).unwrap().1.split_once(end).unwrap().0
}

async fn running(moto: &Moto) -> String {
    moto.ask(
        "ec2",
        &[("Action", "DescribeInstances"), ("Filter.1.Name", "instance-state-name"), ("Filter.1.Value.1", "running")],
    )
    .await
}

#[tokio::test]
async fn a_kill_around_the_call_leaves_neither_a_duplicate_nor_an_orphan() {
    let mut site = Site::start().await;
    let moto = Moto::start(&site).await;
    let provider = concat!(
        "kind = 'ec2'\n",
        "region = 'us-east-1'\n",
        "image = 'ami-12c6146b'\n",
        "instance_type = 't3.small'\n",
        "credentials_file = 'keys'\n",
        "settles_in = '2s'",
    );
    site.configure(&format!(
        "[providers.east]\n{provider}\nendpoint = {:?}\nroles.db.instance_type = 'r5.large'",
        moto.relay
    ))
    .await;
    let launch = [("Action", "RunInstances"), ("ImageId", "ami-12c6146b"), ("MinCount", "1"), ("MaxCount", "1")];
    let stranger = between(&moto.ask("ec2", &launch).await, "<instanceId>", "<").to_owned();

    let mut agents = Vec::new();
    for (number, role, is_done_anyway) in [(1, "web", true), (2, "db", false)] {
        let start = async |site: &Site| {
            drop(site.api.start(&format!("steps: {{ it: {{ provision: east, role: {role} }} }}")).await)
        };
        moto.crash_at(&mut site, Trap { action: "RunInstances", is_done_anyway }, start).await;
        site.start_again().await;
        let booting = async || site.api.ok("machines?state=booting").await["items"].get(0).cloned();
        let machine = until("it is found, or made", booting).await;

        // The test simulates the instance's boot: it starts an agent with the name and the token from the user-data.
        let asked = [
            ("Action", "DescribeInstanceAttribute"),
            ("Attribute", "userData"),
            ("InstanceId", machine["instance"].as_str().unwrap()),
        ];
        let user_data =
            String::from_utf8(BASE64.decode(between(&moto.ask("ec2", &asked).await, "<value>", "<")).unwrap()).unwrap();
        let [name, token] = ["NAME='", "TOKEN='"].map(|key| between(&user_data, key, "'"));
        agents.push(site.agent(name, &["--token", token]));
        site.api.until_state(&format!("executions/{number}"), "succeeded").await;
        assert_eq!(running(&moto).await.matches("<instanceId>").count(), 1 + number);
        assert!(!site.has_leaked(token).await);
    }
    assert!(running(&moto).await.contains("r5.large"));

    let start = async |site: &Site| drop(site.api.start("steps: { it: { destroy: name is not null } }").await);
    moto.crash_at(&mut site, Trap { action: "TerminateInstances", is_done_anyway: true }, start).await;
    site.start_again().await;
    site.api.until_state("executions/3", "succeeded").await;
    let left = running(&moto).await;
    assert!(left.matches("<instanceId>").count() == 1 && left.contains(&stranger), "{left}");
    assert!(!site.has_leaked(SECRET).await);
}
