//! Auto Scaling's notices, through SNS and SQS on moto.

use serde_json::{Value, json};

use crate::harness::compiler::facts;
use crate::harness::moto::{Moto, SECRET, Trap};
use crate::harness::{Site, column, until};

const LAUNCH: &str = include_str!("../../fixtures/aws/launch.json");
const TERMINATE: &str = include_str!("../../fixtures/aws/terminate.json");
const TEST: &str = include_str!("../../fixtures/aws/test_notification.json");
const HOOK: &str = include_str!("../../fixtures/aws/lifecycle_hook.json");
const TOPIC: &str = "arn:aws:sns:us-east-1:123456789012:fleet";
const QUEUE_PATH: &str = "/123456789012/fleet";

async fn sqs(moto: &Moto, action: &str, fields: Value) -> Value {
    let request = moto.request("sqs").header("x-amz-target", format!("AmazonSQS.{action}"));
    let (status, body) =
        moto.client.send(request.header("content-type", "application/x-amz-json-1.0").body(fields.to_string())).await;
    assert_eq!(status, 200, "{body}");
    body
}

/// Publishes a fixture's message through SNS, which adds the envelope.
async fn publish(moto: &Moto, fixture: &str) {
    let envelope: Value = serde_json::from_str(fixture).unwrap_or_default();
    let message = envelope["Message"].as_str().unwrap_or(fixture);
    moto.ask("sns", &[("Action", "Publish"), ("TopicArn", TOPIC), ("Message", message)]).await;
}

async fn messages_counted(moto: &Moto) -> u32 {
    let names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"];
    let asked = json!({ "QueueUrl": format!("{}{QUEUE_PATH}", moto.client.url), "AttributeNames": names });
    let answer = sqs(moto, "GetQueueAttributes", asked).await;
    names.iter().map(|name| answer["Attributes"][name].as_str().unwrap().parse::<u32>().unwrap()).sum()
}

/// Counts the queue's messages, repeating until two readings agree. Moto takes its two counts one after the other, so a
/// message that is moving between them can be in both or in neither.
async fn messages_held(moto: &Moto) -> u32 {
    until("two counts agree", async || {
        let first = messages_counted(moto).await;
        (messages_counted(moto).await == first).then_some(first)
    })
    .await
}

async fn until_empty(moto: &Moto) {
    until("the queue is empty", async || (messages_held(moto).await == 0).then_some(())).await;
}

async fn publish_and_crash(site: &mut Site, moto: &Moto, fixture: &str) {
    moto.crash_at(site, Trap { action: "DeleteMessage", is_done_anyway: false }, async |_| {
        publish(moto, fixture).await
    })
    .await;
    assert_eq!(messages_held(moto).await, 1);
    site.start_again().await;
    until_empty(moto).await;
}

#[tokio::test]
async fn notices_drive_join_and_leave_once_each_though_the_server_is_killed_before_it_deletes_them() {
    let mut site = Site::start().await;
    let moto = Moto::start(&site).await;
    let queue = TOPIC.replace("sns", "sqs");
    sqs(&moto, "CreateQueue", json!({ "QueueName": "fleet", "Attributes": { "VisibilityTimeout": "2" } })).await;
    moto.ask("sns", &[("Action", "CreateTopic"), ("Name", "fleet")]).await;
    moto.ask("sns", &[("Action", "Subscribe"), ("TopicArn", TOPIC), ("Protocol", "sqs"), ("Endpoint", &queue)]).await;
    let url = format!("{}{QUEUE_PATH}", moto.relay);
    site.configure(&format!("[queues.fleet]\nurl = {url:?}\nregion = \"us-east-1\"\ncredentials_file = \"keys\""))
        .await;
    for (workflow, event) in [("join", "machine.matched"), ("leave", "machine.terminated")] {
        site.api
            .save(workflow, &format!("steps: {{ end: {{ wait: 1ms }} }}\ntriggers: {{ event: {event}, debounce: 0 }}"))
            .await;
    }

    publish_and_crash(&mut site, &moto, LAUNCH).await;
    site.issue("web1");
    site.compiler().submit(facts("web1", 0, json!({ "ec2_metadata": { "instance-id": "i-0a1b2c3d4e5f60718" } }))).await;
    assert_eq!(site.api.until_runs("join", 1).await[0]["parameters"]["nodes"], json!(["web1"]));

    publish_and_crash(&mut site, &moto, TERMINATE).await;
    site.api.until_events("node.decommissioned", 1).await;
    for harmless in [TEST, HOOK, LAUNCH, "not JSON at all"] {
        publish(&moto, harmless).await;
    }
    until_empty(&moto).await;
    site.api.until_settled().await;
    assert_eq!(site.api.until_runs("leave", 1).await[0]["parameters"]["nodes"], json!(["web1"]));
    let machine = site.api.ok("events?type=machine.*,source.refused").await;
    assert_eq!(
        column(&machine["items"], "type"),
        ["machine.launched", "machine.matched", "machine.terminated", "source.refused"]
    );
    assert_eq!(site.api.certificate("web1").await["state"], "revoked");
    assert!(!site.has_leaked(SECRET).await);
}
