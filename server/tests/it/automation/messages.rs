//! Tests the messages for people: chat, Teams and mail, and which destination gets which.

use serde_json::{Value, json};

use crate::harness::compiler::{failing, report};
use crate::harness::receiver::Receiver;
use crate::harness::{Site, until};

async fn until_failing(site: &Site, wanted: Value) {
    let is_so = async || (site.api.ok("overview").await["failing_destinations"] == wanted).then_some(());
    until(&format!("{wanted} are failing"), is_so).await;
}

#[tokio::test]
async fn each_destination_gets_its_own_events_and_a_burst_as_one_message() {
    let site = Site::start().await;
    let (teams, chat) = (Receiver::start(&[]).await, Receiver::start(&[404]).await);
    let destinations = [
        ("teams", json!({ "url": teams.url, "format": "teams", "events": ["execution.failed"], "roles": ["web"] })),
        ("chat", json!({ "url": chat.url, "format": "chat", "events": ["run.failed"] })),
    ];
    for (name, destination) in destinations {
        site.define(&format!("destinations/{name}"), &destination.to_string()).await;
    }
    site.task("break", "echo It broke >&2; exit 1");
    let _agents = site.nodes(["db1", "web1"]).await;
    for node in ["db1", "web1"] {
        site.api.run(&format!("steps: {{ a: {{ nodes: name = '{node}', do: {{ task: break }} }} }}"), "failed").await;
    }
    for number in 0..30 {
        site.compiler().submit(report(&format!("app{number}"), 0, failing("No space left"))).await;
    }

    let card = &teams.until_it_has(1).await[0].body;
    assert!(card.contains("w #2 failed") && card.contains("web1") && !card.contains("db1"), "{card}");
    assert!(card.contains(&format!("{}/executions/2", site.api.url)), "{card}");
    let text = &chat.until_it_has(1).await[0].body;
    assert!(text.contains("/nodes/app0/runs/") && text.contains("And 20 more."), "{text}");

    // A delivery that is given up is no longer waiting, and must still show.
    until_failing(&site, json!(["chat"])).await;
    site.api.post("destinations/chat/test", json!({})).await;
    until_failing(&site, json!([])).await;
}

#[cfg(feature = "lab")]
#[tokio::test]
async fn mail_reaches_an_smtp_server_over_starttls_and_text_stays_out_of_its_headers() {
    use std::process::Command;

    use crate::harness::{Process, append_to, free_port, site_ca};

    let mut site = Site::start().await;
    let (root, ca) = site_ca::authorities();
    site.write("smtp.pem", &site_ca::identity(&root, "localhost", 3));
    site.write("trusted.pem", &root.pem());
    site.write("other.pem", &ca.pem());
    let port = free_port();
    let mut smtp = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/lab/smtp"));
    smtp.args([&port.to_string(), "smtp.pem", "mail"]).current_dir(site.path(""));
    let _smtp = Process(smtp.stderr(append_to(&site.path("smtp.log"))).spawn().unwrap());
    until("it listens", async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.ok()).await;
    let config = |ca| format!("[mail]\nhost = 'localhost'\nport = {port}\nfrom = 'T <t@lab.test>'\nca_file = '{ca}'");

    site.configure(&config("other.pem")).await;
    let mut destination = json!({ "url": "mailto:a@lab.test\nb", "format": "mail", "events": ["approval.requested"] });
    assert_eq!(site.api.put("destinations/mail", destination.to_string()).await.0, 400);
    destination["url"] = "mailto:ops@lab.test, lead@lab.test".into();
    site.define("destinations/mail", &destination.to_string()).await;
    site.api.start(r#"steps: { go: { approval: "Patch?\r\nBcc: x@lab.test" } }"#).await;
    until_failing(&site, json!(["mail"])).await;
    assert!(site.api.ok("deliveries").await["items"][0]["outcome"].as_str().unwrap().contains("certificate"));

    site.configure(&config("trusted.pem")).await;
    until_failing(&site, json!([])).await;
    let files: Vec<_> = std::fs::read_dir(site.path("mail/new")).unwrap().collect();
    let [Ok(file)] = &files[..] else { panic!("{files:?}") };
    let mail = std::fs::read_to_string(file.path()).unwrap().replace("=\n", "");
    let (headers, text) = mail.split_once("\n\n").unwrap();
    assert!(headers.contains("X-RcptTo: ops@lab.test, lead@lab.test") && !mail.contains("\nBcc"), "{mail}");
    assert!(text.contains(&format!("Approve or refuse: {}/executions/1", site.api.url)), "{mail}");
}
