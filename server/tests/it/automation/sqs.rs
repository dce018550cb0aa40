//! Auto Scaling's notices, through SNS and SQS on moto.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::{HeaderMap, StatusCode};
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::compiler::facts;
use crate::harness::{Client, Process, Site, append_to, free_port, receiver, until};

const LAUNCH: &str = include_str!("../../fixtures/aws/launch.json");
const TERMINATE: &str = include_str!("../../fixtures/aws/terminate.json");
const TEST: &str = include_str!("../../fixtures/aws/test_notification.json");
const HOOK: &str = include_str!("../../fixtures/aws/lifecycle_hook.json");
const TOPIC: &str = "arn:aws:sns:us-east-1:123456789012:fleet";
const QUEUE_PATH: &str = "/123456789012/fleet";

struct Moto {
    client: Client,
    _process: Process,
}

impl Moto {
    async fn start(site: &Site) -> Self {
        let (port, python) = (free_port(), std::env::var("PEERS_VENV").expect("`make test` sets PEERS_VENV"));
        let mut command = Command::new(format!("{python}/bin/moto_server"));
        command.args(["-H", "127.0.0.1", "-p", &port.to_string()]).env("AWS_EC2_METADATA_DISABLED", "true");
        let process = Process(command.stderr(append_to(&site.path("moto.log"))).spawn().unwrap());
        let moto = Self { client: Client::new(port, None), _process: process };
        until("moto answers", async || moto.client.request(Method::GET, "/moto-api/").send().await.ok()).await;
        moto.sqs("CreateQueue", json!({ "QueueName": "fleet", "Attributes": { "VisibilityTimeout": "2" } })).await;
        moto.sns(&[("Action", "CreateTopic"), ("Name", "fleet")]).await;
        let queue = TOPIC.replace("sns", "sqs");
        moto.sns(&[("Action", "Subscribe"), ("TopicArn", TOPIC), ("Protocol", "sqs"), ("Endpoint", &queue)]).await;
        moto
    }

    /// Moto tells services apart by a signature's scope, and checks no more of it.
    fn request(&self, service: &str) -> reqwest::RequestBuilder {
        let scope = format!("AWS4-HMAC-SHA256 Credential=dummy/20260101/us-east-1/{service}/aws4_request, Signature=0");
        self.client.request(Method::POST, "/").header("authorization", scope)
    }

    async fn sns(&self, fields: &[(&str, &str)]) {
        let (status, body) = self.client.send(self.request("sns").form(fields)).await;
        assert_eq!(status, 200, "{body}");
    }

    async fn sqs(&self, action: &str, fields: Value) -> Value {
        let request = self.request("sqs").header("x-amz-target", format!("AmazonSQS.{action}"));
        let (status, body) = self
            .client
            .send(request.header("content-type", "application/x-amz-json-1.0").body(fields.to_string()))
            .await;
        assert_eq!(status, 200, "{body}");
        body
    }

    /// SNS makes the envelope.
    async fn publish(&self, fixture: &str) {
        let envelope: Value = serde_json::from_str(fixture).unwrap_or_default();
        let message = envelope["Message"].as_str().unwrap_or(fixture);
        self.sns(&[("Action", "Publish"), ("TopicArn", TOPIC), ("Message", message)]).await;
    }

    async fn messages_held(&self) -> u32 {
        let names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"];
        let asked = json!({ "QueueUrl": format!("{}{QUEUE_PATH}", self.client.url), "AttributeNames": names });
        let answer = self.sqs("GetQueueAttributes", asked).await;
        names.iter().map(|name| answer["Attributes"][name].as_str().unwrap().parse::<u32>().unwrap()).sum()
    }

    async fn until_empty(&self) {
        until("the queue is empty", async || (self.messages_held().await == 0).then_some(())).await;
    }
}

/// Passes everything on to moto, but for the next deletion once `trap` is set. That one never returns.
async fn relay(moto: Client, trap: Arc<AtomicBool>) -> u16 {
    let pass_on = move |headers: HeaderMap, body: String| async move {
        if headers["x-amz-target"] == "AmazonSQS.DeleteMessage" && trap.swap(false, Ordering::SeqCst) {
            std::future::pending::<()>().await;
        }
        let answer = moto.request(Method::POST, "/").headers(headers).body(body).send().await.unwrap();
        (StatusCode::from_u16(answer.status().as_u16()).unwrap(), answer.bytes().await.unwrap())
    };
    receiver::serve(axum::Router::new().fallback(pass_on)).await
}

#[tokio::test]
async fn notices_drive_join_and_leave_once_each_though_the_server_is_killed_before_it_deletes_them() {
    let (mut site, trap) = (Site::start().await, Arc::new(AtomicBool::new(false)));
    let moto = Moto::start(&site).await;
    let port = relay(moto.client.clone(), trap.clone()).await;
    site.write("keys", "[default]\naws_access_key_id = dummy\naws_secret_access_key = a-dummy-secret\n");
    let queue =
        format!("url = \"http://127.0.0.1:{port}{QUEUE_PATH}\"\nregion = \"us-east-1\"\ncredentials_file = \"keys\"");
    site.configure(&format!("[queues.fleet]\n{queue}")).await;
    for (workflow, event) in [("join", "machine.matched"), ("leave", "machine.terminated")] {
        site.api
            .save(workflow, &format!("steps: {{ end: {{ wait: 1ms }} }}\ntriggers: {{ event: {event}, debounce: 0 }}"))
            .await;
    }
    let publish_and_crash = async |site: &mut Site, fixture| {
        trap.store(true, Ordering::SeqCst);
        moto.publish(fixture).await;
        until("it tries to delete", async || (!trap.load(Ordering::SeqCst)).then_some(())).await;
        site.server.kill();
        assert_eq!(moto.messages_held().await, 1);
        site.start_again().await;
        moto.until_empty().await;
    };

    publish_and_crash(&mut site, LAUNCH).await;
    site.issue("web1");
    site.compiler().submit(facts("web1", 0, json!({ "ec2_metadata": { "instance-id": "i-0a1b2c3d4e5f60718" } }))).await;
    assert_eq!(site.api.until_runs("join", 1).await[0]["parameters"]["nodes"], json!(["web1"]));

    publish_and_crash(&mut site, TERMINATE).await;
    site.api.until_told("node.decommissioned", 1).await;
    for harmless in [TEST, HOOK, LAUNCH, "not JSON at all"] {
        moto.publish(harmless).await;
    }
    moto.until_empty().await;
    site.api.until_settled().await;
    assert_eq!(site.api.until_runs("leave", 1).await[0]["parameters"]["nodes"], json!(["web1"]));
    let machine = site.api.ok("events?type=machine.*,source.refused").await;
    let expected = ["machine.launched", "machine.matched", "machine.terminated", "source.refused"];
    assert_eq!(crate::harness::column(&machine["items"], "type"), expected);
    assert_eq!(site.api.certificate("web1").await["state"], "revoked");
    assert!(!site.has_leaked("a-dummy-secret").await);
}
