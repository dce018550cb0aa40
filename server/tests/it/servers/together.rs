//! Tests two servers that share jobs, events and automation, and take over from each other.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use super::pair;
use crate::harness::ca::with_token;
use crate::harness::cluster::{psql, urls};
use crate::harness::compiler::{failing, report};
use crate::harness::receiver::Receiver;
use crate::harness::{Client, Site, column, until};

#[tokio::test]
async fn jobs_output_events_and_revocations_cross_servers() {
    let (first, second) = pair().await;
    second.gated_task();
    let _agent = second.node("db1").await;
    let mut stream = first.api.stream().await;
    let execution = first.api.start("steps: { a: { nodes: role = 'db', do: { task: gated } } }").await;
    until("output streams", async || (first.api.output(&execution, 0).await == "before\n").then_some(())).await;
    second.touch("go");
    while !String::from_utf8_lossy(&stream.chunk().await.unwrap().unwrap()).contains("job.succeeded") {}
    assert_eq!((first.view_of(&second).await["agents"].take(), second.read("runs")), (json!(1), "db1\n".into()));

    first.api.post("certificates/db1/revoke", json!({})).await;
    first.until_presence("db1", "offline").await;
    let mut browser = first.user("ops", json!({ "access": "viewer" })).await;
    browser.url = second.api.url.clone();
    let mut stream = browser.stream().await;
    first.api.delete("users/ops").await;
    while stream.chunk().await.unwrap().is_some() {}
    assert_eq!(browser.get("me").await.0, 401);
}

#[tokio::test]
async fn automation_acts_once_and_goes_on_when_the_server_on_duty_dies() {
    let (mut first, second) = pair().await;
    let third = first.another().await;
    let receiver = Receiver::start(&[]).await;
    first.define("destinations/pager", &json!({ "url": receiver.url, "events": ["run.failed"] }).to_string()).await;
    first
        .api
        .save("react", "{ steps: { a: { wait: 1ms } }, triggers: { event: run.failed, debounce: 0, rate: 100/1s } }")
        .await;
    second.system();
    let _agent = second.node("web1").await;
    first
        .define(
            "checks/tomcat",
            "{ nodes: role = 'web', check: { service: tomcat }, interval: 1s, fails: 1, passes: 1 }",
        )
        .await;

    for (round, site) in [&first, &second, &third].into_iter().enumerate() {
        site.compiler().submit(report(&format!("db{round}"), 0, failing("No space left"))).await;
        third.api.until_runs("react", round + 1).await;
    }
    second.touch("web1.tomcat.stopped");
    third.api.until_events("check.failing", 1).await;
    receiver.until_it_has(3).await;
    until("each is on record", async || {
        (column(&third.api.ok("deliveries").await["items"], "state") == ["delivered"; 3]).then_some(())
    })
    .await;

    first.server.kill();
    second.compiler().submit(report("db3", 0, failing("No space left"))).await;
    std::fs::remove_file(second.path("web1.tomcat.stopped")).unwrap();
    let servers = format!("--server={},{}", first.api.url, second.api.url);
    assert!(second.ask(&second.api, &["enc", &servers, "--cache=enc", "web1"]).1.starts_with("---\n"));
    third.api.until_runs("react", 4).await;
    third.api.until_events("check.passing", 1).await;
    third.api.until_events_are_read().await;
    assert_eq!((receiver.until_it_has(4).await.len(), third.api.executions_of("react").await.len()), (4, 4));
    assert_eq!(
        (third.api.event_messages("check.failing").await.len(), third.view_of(&first).await["state"].take()),
        (1, json!("lost"))
    );
}

#[tokio::test]
async fn a_metric_that_is_posted_to_any_server_scales_a_group_once() {
    let mut first = Site::start_on(Some(thenward_store::testing::new_postgres_database().await)).await;
    first.with_cloud("").await;
    let second = first.another().await;
    second
        .define(
            "groups/web",
            "{ role: web, provider: lab, min: 1, max: 2, rules: [{ metric: queue, above: 10, window: 2s, \
             cooldown: 1s }] }",
        )
        .await;
    until("it has grown, and both servers say so", async || {
        second.api.post("groups/web/metrics", json!({ "queue": 50 })).await;
        second.api.ok("groups/web").await["status"]
            .as_str()
            .unwrap()
            .contains("the group is at its maximum size")
            .then_some(())
    })
    .await;
    assert_eq!((second.until_machines("web", 2).await.len(), first.instances(), second.instances()), (2, 2, 0));
}

#[tokio::test]
async fn a_drained_server_hands_over_its_agents_and_its_duty_in_the_middle_of_a_job() {
    let mut first = Site::start_on(Some(thenward_store::testing::new_postgres_database().await)).await;
    first.configure("").await;
    let name = first.view_of(&first).await["name"].as_str().unwrap().to_owned();
    assert_eq!(first.api.post(&format!("servers/{name}/drain"), json!({})).await.0, 409);
    let mut second = first.another().await;
    second.server.kill();
    first.gated_task();
    first.issue("db1");
    let _agent = first.agent_of(&urls([&first, &second]), "db1", &[]);
    first.until_presence("db1", "online").await;
    second.start_again().await;
    let execution = first.api.start("steps: { a: { nodes: name = 'db1', do: { task: gated } } }").await;
    first.until_file_has("runs", "db1").await;

    let (code, said) = first.ask(&first.api, &["servers", "drain", &name]);
    assert!(code == 0 && said.contains("draining"), "{said}");
    assert_eq!((first.api.get("/healthz").await.0, first.client_as("db1").connect_as("db1").await.0), (503, 503));
    assert!(second.api.page("/servers").await.contains("safe to stop"));
    first.compiler().submit(report("web1", 0, json!({}))).await;
    first.server.signal(Signal::TERM);
    second.until_sees(&first, "state", "stopped").await;
    second.until_sees(&second, "is_on_duty", true).await;
    first.touch("go");
    second.api.until_state(&execution, "succeeded").await;
    assert_eq!((first.read("runs"), second.api.event_messages("node.offline").await), ("db1\n".into(), vec![]));

    first.start_again().await;
    assert_eq!(column(&second.api.ok("servers").await["items"], "state"), ["active", "active"]);

    for (action, state) in [("drain-server", "draining"), ("resume-server", "active")] {
        second.api.form(action, &[("name", &name)]).send().await.unwrap();
        second.until_sees(&first, "state", state).await;
    }
}

#[tokio::test]
async fn deadlines_go_by_the_database_s_clock() {
    let (first, mut second) = pair().await;
    let library = std::fs::read_dir("/usr/lib")
        .unwrap()
        .map(|it| it.unwrap().path().join("faketime/libfaketimeMT.so.1"))
        .find(|it| it.exists());
    let preload = ("LD_PRELOAD", library.expect("libfaketime is installed").display().to_string());
    second.variables = vec![preload, ("FAKETIME", "+3h".into()), ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into())];
    second.start_again().await;
    let date = second.api.request(Method::GET, "/healthz").send().await.unwrap().headers()["date"]
        .to_str()
        .unwrap()
        .to_owned();
    assert!(
        chrono::DateTime::parse_from_rfc2822(&date).unwrap().to_utc() - chrono::Utc::now()
            > chrono::TimeDelta::hours(2)
    );

    let token = first.api.enrolment_token(json!({ "expires_in": "1h" })).await;
    assert!(second.enrol("web1", with_token(&token)).await.starts_with("signed"));
    let long = first.api.start("steps: { a: { wait: 1h } }").await;
    second.api.save("short", "steps: { a: { wait: 2s } }").await;
    let short = second.api.start_saved("short", json!({})).await;
    let at: chrono::DateTime<chrono::Utc> =
        serde_json::from_value(second.api.until_state(&short, "succeeded").await["finished_at"].take()).unwrap();
    assert!(at < chrono::Utc::now());
    assert_eq!(
        json!([first.api.ok(&long).await["state"], second.view_of(&first).await["state"]]),
        json!(["running", "active"])
    );
}

#[tokio::test]
async fn no_token_gets_another_server_s_name_and_a_difference_in_settings_is_shown() {
    let (first, mut second) = pair().await;
    assert!(!first.api.page("/servers").await.contains("These servers differ"));
    second.options = vec!["--server-name=second.lab.test", "--max-runs=5"];
    second.start_again().await;
    // By the time that the server has drained, it has read the list of servers again.
    let name = first.view_of(&first).await["name"].take();
    assert_eq!(first.ask(&second.api, &["servers", "drain", name.as_str().unwrap()]).0, 0);
    let token = first.api.enrolment_token(json!({})).await;
    assert!(first.enrol("second.lab.test", with_token(&token)).await.starts_with("requested"));
    assert!(
        first.api.page("/servers").await.contains("These servers differ")
            && first.command_output(&["doctor"]).1.contains("differ in their compilers")
    );
}

#[tokio::test]
async fn a_database_that_has_gone_back_stops_the_server() {
    let mut site = Site::start_on(Some(thenward_store::testing::new_postgres_database().await)).await;
    psql(site.database_url.as_ref().unwrap(), "UPDATE writer SET revision = -1000");
    assert!(!until("it stops", async || site.server.0.try_wait().unwrap()).await.success());
    assert!(site.read("server.log").contains("has lost committed writes"));
}

#[tokio::test]
async fn an_agent_and_a_database_from_the_future_are_refused_by_name() {
    let (mut first, _second) = pair().await;
    let offer = async |agent: &Client, versions: &str| {
        let headers = [
            ("connection", "upgrade"),
            ("upgrade", "websocket"),
            ("sec-websocket-version", "13"),
            ("sec-websocket-key", "a2V5"),
            ("thenward-protocol", versions),
        ];
        headers
            .into_iter()
            .fold(agent.request(Method::GET, "/agent/v1/db1"), |request, (name, value)| request.header(name, value))
            .send()
            .await
            .unwrap()
    };
    assert_eq!(offer(&first.client_as("db1"), "1, 7").await.headers()["thenward-protocol"], "1");
    let refusal = offer(&first.client_as("db1"), "7").await.text().await.unwrap();
    assert_eq!(refusal, "This server speaks protocol 1, and the agent 7. Upgrade the older of the two");

    psql(
        first.database_url.as_ref().unwrap(),
        "INSERT INTO _sqlx_migrations VALUES (9999, 'later', now(), true, '', 0)",
    );
    assert!(!until("it stops", async || first.server.0.try_wait().unwrap()).await.success());
    assert!(first.read("server.log").contains("is from a newer release"));
}
