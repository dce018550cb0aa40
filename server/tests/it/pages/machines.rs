//! The pages and forms for machines, hosts, groups and health checks, and the API routes behind them.

use reqwest::Method;
use serde_json::json;

use crate::harness::{Site, free_port, until};

type Pairs = Vec<(String, String)>;

const GROUP: &str = r#"# The shop's servers.
role: web
provider: lab
max: 3 # The quota.
rules:
  # Orders that wait.
  - { metric: queue, above: 10.50, window: 90s }
  - { metric: requests, above: 80, below: 20 } # From the balancer.
ready: { http: "http://localhost:8080/", interval: 2s }
drain:
  - task: drain # It takes a minute.
approval: true
"#;
const CHECK: &str = "# Ours.
nodes: role = 'web'
check: { service: tomcat, passes: 2 }
heal:
  budget: 2 # Few.
  ladder: [{ restart: tomcat }, converge]
";

async fn site_with_cloud() -> Site {
    let mut site = Site::start().await;
    site.with_cloud("[ssh.default]").await;
    site
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

fn unescape(html: &str) -> String {
    html.replace("&quot;", "\"").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

/// Gives the fields that a browser would send for a page's first form for `action`, with `changes` typed in.
async fn filled(site: &Site, path: &str, action: &str, changes: &[(&str, &str)]) -> Pairs {
    let page = site.api.page(path).await;
    let form = between(&page, &format!("action=\"/actions/{action}\""), "</form>").expect(action);
    let mut fields = Pairs::new();
    for (position, _) in form.match_indices('<') {
        let rest = &form[position..];
        let tag = rest.split_once('>').unwrap().0;
        let value = match tag.split(' ').next().unwrap() {
            "<input" if tag.contains("\"checkbox\"") && !tag.contains(" checked") => continue,
            "<input" => between(tag, " value=\"", "\"").unwrap_or_default(),
            "<textarea" => between(rest, ">\n", "</textarea>").unwrap(),
            "<select" => {
                let options: Vec<_> = between(rest, ">", "</select>").unwrap().split("<option").skip(1).collect();
                let chosen = options.iter().find(|option| option.contains(" selected")).unwrap_or(&options[0]);
                between(chosen, "value=\"", "\"").unwrap()
            }
            _ => continue,
        };
        fields.push((between(tag, " name=\"", "\"").unwrap().to_owned(), unescape(value)));
    }
    fields.retain(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
    fields.extend(changes.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    fields
}

/// Sends a form, and gives the status and the text of the answer.
async fn send(site: &Site, action: &str, fields: &Pairs) -> (u16, String) {
    let fields: Vec<_> = fields.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    let response = site.api.form(action, &fields).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

async fn submit(site: &Site, path: &str, action: &str, changes: &[(&str, &str)]) -> (u16, String) {
    send(site, action, &filled(site, path, action, changes).await).await
}

/// Presses the button in the answer that asked `question`.
async fn confirm(site: &Site, action: &str, mut fields: Pairs, question: &str) -> (u16, String) {
    fields.push(("confirmed".into(), between(question, "name=\"confirmed\" value=\"", "\"").unwrap().into()));
    send(site, action, &fields).await
}

#[track_caller]
fn assert_says((status, text): &(u16, String), expected_status: u16, words: &str) {
    assert!(*status == expected_status && text.contains(words), "{status}: {text}");
}

#[tokio::test]
async fn a_group_s_form_changes_only_the_text_of_what_was_changed() {
    let site = site_with_cloud().await;
    site.define("groups/web", GROUP).await;
    let source_after = async |changes: &[(&str, &str)]| {
        assert_says(&submit(&site, "/groups/web", "save-group-settings", changes).await, 303, "");
        site.api.ok("groups/web").await["source"].as_str().unwrap().to_owned()
    };

    assert_eq!(source_after(&[]).await, GROUP);
    assert_eq!(source_after(&[("max", "4")]).await, GROUP.replace("max: 3", "max: 4"));
    let changes = [
        ("rules.0.remove", "true"),
        ("rules.2.metric", "load"),
        ("rules.2.above", "0.8"),
        ("ready.kind", "tcp"),
        ("ready.tcp", "8080"),
    ];
    let source = source_after(&changes).await;
    assert!(source.contains("below: 20 } # From the balancer.\n") && !source.contains("queue"), "{source}");
    let group = site.api.ok("groups/web").await;
    assert_eq!(json!([group["rules"][1]["metric"], group["rules"][1]["above"]]), json!(["load", 0.8]));
    assert_eq!(group["ready"], json!({ "tcp": 8080, "interval": "2s" }));
}

#[tokio::test]
async fn a_mistake_is_named_in_a_person_s_words() {
    let site = site_with_cloud().await;
    let new_rule = [("rules.0.metric", "load"), ("rules.0.above", "high")];
    let answer = submit(&site, "/groups/web", "save-group-settings", &new_rule).await;
    assert_says(&answer, 400, "A new rule: “Grow above” must be a number, such as 0.8, and not “high”");
    assert_says(&submit(&site, "/groups", "new-group", &[("new", "My Pool")]).await, 400, "not a valid group name");

    let source = "nodes: role = 'web'\ncheck: { tcp: 80 }\nheal: { ladder: [restart] }";
    let answer = submit(&site, "/machines/checks?view=yaml", "save-check", &[("name", "a"), ("source", source)]).await;
    assert_says(&answer, 400, "“restart” needs a value. Write { restart: NAME }");
}

#[tokio::test]
async fn a_stale_form_changes_neither_a_group_s_size_nor_a_colleague_s_settings() {
    let site = site_with_cloud().await;
    site.define("groups/web", GROUP).await;
    let size = filled(&site, "/groups/web", "resize-group", &[("wanted", "1")]).await;
    let settings = filled(&site, "/groups/web", "save-group-settings", &[("max", "4")]).await;
    let yaml = filled(&site, "/groups/web?view=yaml", "save-group", &[]).await;
    site.define("groups/web/wanted", r#"{"wanted": 3, "from": 0}"#).await;

    assert_says(&send(&site, "resize-group", &size).await, 412, "has changed from 0 to 3");
    assert_says(&send(&site, "save-group-settings", &settings).await, 303, "");
    assert_says(&send(&site, "save-group", &yaml).await, 412, "Someone else has changed");
    let with_size = format!("{GROUP}wanted: 1\n");
    let answer = submit(&site, "/groups/web?view=yaml", "save-group", &[("source", &with_size)]).await;
    assert_says(&answer, 400, "Leave “wanted” out");
    let group = site.api.ok("groups/web").await;
    assert_eq!(json!([group["max"], group["wanted"]]), json!([4, 3]));
}

#[tokio::test]
async fn a_form_that_would_destroy_a_machine_names_it_and_asks_first() {
    let site = site_with_cloud().await;
    site.define("groups/web", "{ role: web, provider: lab, max: 2, wanted: 2 }").await;
    site.api.until_runs("scale-web", 1).await;
    let [older, newer] = site.until_machines("web", 2).await.try_into().unwrap();
    let loss = format!("This destroys 1 machine: {newer}.");

    assert_says(&submit(&site, "/groups/web", "save-group-settings", &[("max", "1")]).await, 200, &loss);
    let crossed = submit(&site, "/groups/web", "save-group-settings", &[("min", "9"), ("max", "2")]).await;
    assert_says(&crossed, 400, "“Minimum” must be no more than “Maximum”");
    let other_role = submit(&site, "/groups/web", "save-group-settings", &[("role", "db")]).await;
    assert_says(&other_role, 200, "This leaves 2 machines of the role web on lab running in no group");
    let replacing = [("name", "a"), ("source", &CHECK.replace("converge", "replace"))];
    assert_says(&submit(&site, "/machines/checks?view=yaml", "save-check", &replacing).await, 200, &older);
    let fields = filled(&site, "/groups/web", "resize-group", &[("wanted", "1")]).await;
    let question = send(&site, "resize-group", &fields).await;
    assert_says(&question, 200, &loss);
    let to_none = filled(&site, "/groups/web", "resize-group", &[("wanted", "0")]).await;
    assert_says(&confirm(&site, "resize-group", to_none, &question.1).await, 200, "This destroys 2 machines");
    assert_eq!(site.api.ok("groups/web").await["wanted"], 2);
    assert_eq!(site.api.get("checks/a").await.0, 404);

    assert_says(&confirm(&site, "resize-group", fields, &question.1).await, 303, "");
    assert_eq!(site.until_machines("web", 1).await, [older]);
}

#[tokio::test]
async fn a_group_s_page_gives_the_provider_s_refusal_and_says_how_to_post_its_metric() {
    let site = site_with_cloud().await;
    site.write("refusal", "The quota is used up");
    site.define("groups/web", "{ role: web, provider: lab, min: 1, max: 2, rules: [{ metric: jobs, above: 9 }] }")
        .await;
    site.until_status("web", "The quota is used up. The group waits five minutes").await;
    let page = unescape(&site.api.page("/groups/web").await);
    assert!(page.contains(r#"-d '{"jobs": 12}' "$THENWARD_SERVER/api/v1/groups/web/metrics""#), "{page}");
}

#[tokio::test]
async fn a_check_s_form_shows_that_check_and_keeps_its_text() {
    let site = Site::start().await;
    site.define("checks/other", "{ nodes: role = 'lb', check: { tcp: 80 }, heal: { ladder: [reboot] } }").await;
    site.define("checks/tomcat", CHECK).await;
    let source_after = async |changes: &[(&str, &str)]| {
        assert_says(&submit(&site, "/machines/checks?check=tomcat", "save-check-settings", changes).await, 303, "");
        site.api.ok("checks/tomcat").await["source"].as_str().unwrap().to_owned()
    };

    assert_eq!(source_after(&[]).await, CHECK);
    let rungs = [("heal.ladder.0.remove", "true"), ("heal.ladder.2.repair", "reboot")];
    assert_eq!(source_after(&rungs).await, CHECK.replace("{ restart: tomcat }, converge", "converge, reboot"));
    let no_rungs = [("heal.ladder.0.remove", "true"), ("heal.ladder.1.remove", "true")];
    let source = source_after(&no_rungs).await;
    assert!(source.starts_with(CHECK.split_once("heal:").unwrap().0) && !source.contains("heal:"), "{source}");
}

#[tokio::test]
async fn a_check_counts_the_nodes_that_cannot_be_asked_and_links_to_just_those() {
    let site = Site::start().await;
    site.system();
    let _kept = site.node("web1").await;
    drop(site.node("web2").await);
    site.until_presence("web2", "offline").await;
    site.define("checks/open", &format!("{{ nodes: role = 'web', check: {{ tcp: {} }}, interval: 1s }}", site.ports.0))
        .await;
    let states = json!({ "passing": 1, "unknown": 1 });
    until("both are counted", async || (site.api.ok("checks/open").await["states"] == states).then_some(())).await;

    let page = site.api.page("/machines/checks?check=open&state=unknown").await;
    assert!(page.contains("1 unknown") && page.contains("/nodes/web2") && !page.contains("/nodes/web1"), "{page}");
}

#[tokio::test]
async fn a_form_for_a_new_record_never_replaces_one() {
    let site = site_with_cloud().await;
    let new_group = filled(&site, "/groups/web", "save-group-settings", &[]).await;
    let address = format!("127.0.0.1:{}", free_port());
    site.define("groups/web", GROUP).await;
    site.define("checks/tomcat", CHECK).await;
    site.define("hosts/db1", &json!({ "address": address }).to_string()).await;

    let new_check = [("name", "tomcat"), ("nodes", "role = 'lb'"), ("check.kind", "tcp"), ("check.tcp", "80")];
    let new_host = [("name", "DB1"), ("address", &format!("127.0.0.1:{}", free_port()))];
    assert_says(&send(&site, "save-group-settings", &new_group).await, 412, "exists already");
    assert_says(&submit(&site, "/groups", "new-group", &[("new", "web")]).await, 409, "exists already");
    assert_says(&submit(&site, "/machines/checks", "save-check-settings", &new_check).await, 412, "exists already");
    assert_says(&submit(&site, "/machines/hosts", "save-host", &new_host).await, 412, "exists already");
    assert_eq!(site.api.ok("hosts/db1").await["address"], address);
}

#[tokio::test]
async fn the_api_changes_a_record_only_at_the_version_that_is_asked_for() {
    let site = site_with_cloud().await;
    let address = format!("127.0.0.1:{}", free_port());
    let host = json!({ "address": address }).to_string();
    let other_host = json!({ "address": address, "role": "db" }).to_string();
    let records = [
        ("groups/web", GROUP, GROUP.replace("quota", "limit")),
        ("checks/tomcat", CHECK, CHECK.replace("Few", "Two")),
        ("hosts/db1", &host, other_host),
    ];
    for (path, first, second) in records {
        let status_of = async |method: Method, header: &str, value: &str, body: &str| {
            site.api.send(site.api.request(method, path).header(header, value).body(body.to_owned())).await.0
        };
        let etag = async || {
            let response = site.api.request(Method::GET, path).send().await.unwrap();
            response.headers()["etag"].to_str().unwrap().to_owned()
        };
        assert_eq!(status_of(Method::PUT, "if-none-match", "*", first).await, 200, "{path}");
        assert_eq!(status_of(Method::PUT, "if-none-match", "*", first).await, 412, "{path}");
        let earlier = etag().await;
        assert_eq!(status_of(Method::PUT, "if-match", &earlier, &second).await, 200, "{path}");
        assert_eq!(status_of(Method::PUT, "if-match", &earlier, first).await, 412, "{path}");
        assert_eq!(status_of(Method::DELETE, "if-match", &earlier, "").await, 412, "{path}");
        assert_eq!(status_of(Method::DELETE, "if-match", &etag().await, "").await, 204, "{path}");
    }
}

#[tokio::test]
async fn only_the_host_key_that_was_shown_is_forgotten() {
    let site = site_with_cloud().await;
    let address = format!("127.0.0.1:{}", free_port());
    let key = format!("SHA256:{}", "a".repeat(43));
    site.define("hosts/db1", &json!({ "address": address, "host_key": key }).to_string()).await;
    let form = |shown: &str| vec![("address".to_owned(), address.clone()), ("_version".to_owned(), shown.to_owned())];

    assert_says(&send(&site, "forget-host-key", &form("SHA256:another")).await, 412, "Someone else has changed");
    assert_says(&send(&site, "forget-host-key", &form(&key)).await, 303, "");
    assert!(site.api.ok("hosts").await["items"][0]["host_key"].is_null());
}

#[tokio::test]
async fn a_viewer_reads_the_settings_and_is_offered_no_form() {
    let site = site_with_cloud().await;
    site.define("groups/web", GROUP).await;
    site.define("checks/tomcat", CHECK).await;
    let viewer = site.client("viewer");
    for (path, words) in [("/groups/web", "# The quota."), ("/machines/checks?check=tomcat", "# Few.")] {
        let page = viewer.page(path).await;
        let main = between(&page, "<main", "</main>").unwrap();
        assert!(main.contains(words) && !main.contains("/actions/"), "{main}");
    }
    assert_eq!(viewer.get("/groups/other").await.0, 404);
    assert_eq!(viewer.put("groups/web/wanted", "{}").await.0, 403);
}
