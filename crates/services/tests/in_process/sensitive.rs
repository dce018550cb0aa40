//! Who reads what goes into a job and what comes out of it, and the causes of an execution.

use std::net::Ipv4Addr;
use std::time::Duration;

use futures_util::TryStreamExt;
use serde_json::json;
use thenward_model::access::account::AccountId;
use thenward_model::core::event::EventKind;
use thenward_model::core::list::Paging;
use thenward_model::core::rights::{Access, Identity, Rights};
use thenward_model::executions::protocol::{FromAgent, JobEnding, Outcome};
use thenward_model::executions::start::Start;
use thenward_model::executions::workflow::ParameterKind;
use thenward_model::machines::health::Finding;
use thenward_services::{Actor, Precondition};

use crate::harness::{ADMIN, Site};

/// Every planted secret starts with this. The parameters that hold one have names that do not say so.
const MARK: &str = "s3cret";
const INNER: &str = "
parameters: { word: { default: s3cret-default } }
steps: { a: { nodes: name = 'db1', do: { task: login, with: { user: ann, code: '{{ parameters.word }}' } } } }";
const OUTER: &str = "
parameters: { phrase: {} }
steps:
  given: { workflow: inner, with: { word: '{{ parameters.phrase }}' } }
  written: { after: given, workflow: inner, with: { word: s3cret-written } }";

on_both_databases!(
    only_an_operator_reads_a_task_s_error,
    only_an_operator_reads_a_plugin_s_answer,
    a_sensitive_value_is_a_secret_however_it_is_given,
    a_viewer_reads_no_sensitive_value_in_a_workflow,
    a_sensitive_value_obeys_the_rules_for_secrets,
    causes_show_nothing_from_outside_the_limit,
);

pub fn reader(rights: Rights) -> Actor {
    let identity = Identity { name: "vera".into(), rights };
    Actor::Known { account: AccountId::User(999), identity, address: Ipv4Addr::LOCALHOST.into() }
}

/// Adds `db1`, whose task `login` calls its parameter `code` sensitive.
pub async fn add_node_with_login(site: &mut Site) {
    site.add_nodes(&["db1"]).await;
    let task = json!({ "name": "login", "parameters": { "code": { "sensitive": true }, "user": {} } });
    site.agent("db1").hello.tasks = vec![serde_json::from_value(task).unwrap()];
    site.connect("db1").await;
}

pub fn assert_unmarked(what: impl std::fmt::Debug) {
    let text = format!("{what:?}");
    assert!(!text.contains(MARK), "{text}");
}

async fn only_an_operator_reads_a_task_s_error(mut site: Site) {
    site.add_nodes(&["db1"]).await;
    site.save("inner", "steps: { a: { nodes: name = 'db1', do: { task: login } } }").await;
    let id = site.start("steps: { call: { workflow: inner } }").await;
    let result = json!({ "_error": { "msg": "s3cret was refused" } }).as_object().cloned();
    site.agent("db1").journal[0].outcome = Some(Outcome { result, ..Outcome::failed("s3cret was refused") });
    site.agent("db1").report_on(0).await;
    site.settle().await;

    let executions = &site.services.executions;
    let all = Paging::first(10);
    let outer = site.execution(id).await;
    let inner = outer.steps[0].child.unwrap();
    let node = executions.step_nodes(ADMIN, inner, None, None, &all).await.unwrap().items.remove(0);
    for reason in [&outer.reason, &outer.steps[0].reason, &node.reason, &node.jobs[0].reason] {
        assert!(reason.as_ref().unwrap().ends_with("s3cret was refused"), "{reason:?}");
    }

    let viewer = &reader(Access::Viewer.into());
    assert!(executions.execution(viewer, id).await.unwrap().reason.unwrap().ends_with("The job's output says why"));
    assert_unmarked(executions.execution(viewer, inner).await.unwrap());
    assert_unmarked(executions.step_nodes(viewer, inner, None, None, &all).await.unwrap());
    assert_unmarked(executions.jobs(viewer, inner, &all).await.unwrap());
    assert_unmarked(String::from_utf8(executions.results_csv(ADMIN, id).await.unwrap().try_concat().await.unwrap()));
    assert_unmarked(site.executions_of("w").await);
    assert_unmarked(site.events_after(0).await);
}

async fn only_an_operator_reads_a_plugin_s_answer(mut site: Site) {
    site.add_nodes(&["db1"]).await;
    let check = "{ nodes: name = 'db1', check: { nagios: login }, interval: 10s, fails: 1 }";
    site.services.health_checks.put_health_check(ADMIN, "login", check, &Precondition::None).await.unwrap();
    site.advance(Duration::from_secs(10)).await;
    site.run_task("health-checks").await.unwrap();
    let reading = Finding::Down("s3cret was refused".into()).into();
    site.agent("db1").send(FromAgent::Probed { name: "login".into(), reading }).await;
    site.advance(Duration::from_secs(1)).await;
    site.run_task("health-checks").await.unwrap();

    let health = async |actor| site.services.health_checks.health(actor, None, None, &Paging::first(9)).await.unwrap();
    let viewer = reader(Access::Viewer.into());
    assert_eq!(health(ADMIN).await.items[0].message.as_deref(), Some("s3cret was refused"));
    assert_unmarked(health(&viewer).await);
    assert_eq!(site.nodes_with_event(EventKind::CheckFailing).await, ["db1"]);
    assert_unmarked(site.events_after(0).await);
}

async fn a_sensitive_value_is_a_secret_however_it_is_given(mut site: Site) {
    add_node_with_login(&mut site).await;
    site.save("inner", INNER).await;
    site.save("outer", OUTER).await;
    let (_, asked) = site.services.previews.parameters(ADMIN, "outer", &Default::default()).await.unwrap();
    assert_eq!(asked[0].kind, ParameterKind::Secret);

    let parameters = [("phrase".to_owned(), json!("s3cret-given"))].into_iter().collect();
    site.start_saved("outer", Start { parameters, ..Start::default() }).await;
    site.start_saved("inner", Start::default()).await;
    for _ in 0..3 {
        site.finish("db1", JobEnding::Succeeded).await;
    }
    let sent = format!("{:?}", site.agent("db1").journal.iter().map(|entry| &entry.action).collect::<Vec<_>>());
    assert!(["s3cret-given", "s3cret-written", "s3cret-default"].iter().all(|secret| sent.contains(secret)), "{sent}");

    assert_unmarked([site.executions_of("outer").await, site.executions_of("inner").await]);
    assert_unmarked(site.services.previews.parameters(ADMIN, "inner", &Default::default()).await.unwrap());
    assert_unmarked(site.events_after(0).await);
    let audit = site.services.audit.audit(ADMIN, &Default::default(), &Paging::first(100)).await.unwrap();
    assert!(format!("{audit:?}").contains("default: (hidden)"));
    assert_unmarked(audit);
}

async fn a_viewer_reads_no_sensitive_value_in_a_workflow(mut site: Site) {
    // The workflows are saved before any node has said what is sensitive.
    site.save("inner", INNER).await;
    site.save("outer", OUTER).await;
    site.save("named", "parameters: { db_password: { default: s3cret } }\nsteps: { a: { wait: 1s } }").await;
    add_node_with_login(&mut site).await;
    let workflows = &site.services.workflows;
    let viewer = &reader(Access::Viewer.into());
    for name in ["inner", "outer", "named"] {
        let source = workflows.workflow(ADMIN, name).await.unwrap().source;
        assert!(source.contains(MARK));
        assert_unmarked(workflows.workflow(viewer, name).await.unwrap());
        assert_unmarked(workflows.workflow_version(viewer, name, 1).await.unwrap());
        assert_unmarked(workflows.workflow_diff(viewer, name, 1, "").await.unwrap());
        assert_unmarked(site.services.previews.parameters(viewer, name, &Default::default()).await.unwrap());
    }
    assert!(workflows.workflow(viewer, "inner").await.unwrap().source.contains("user: ann"));
    // Without the step, nothing in this text would mark the inherited default.
    let prying = "{ extends: inner, steps: { a: null, b: { wait: 1s } } }";
    assert_unmarked(workflows.check_workflow(viewer, Some("mine"), prying).await.unwrap());

    let digest = async || site.services.previews.preview(viewer, "inner", &Start::default()).await.unwrap().digest;
    let before = digest().await;
    site.save("inner", &INNER.replace("s3cret-default", "s3cret-other")).await;
    assert_eq!(digest().await, before);
}

async fn a_sensitive_value_obeys_the_rules_for_secrets(mut site: Site) {
    add_node_with_login(&mut site).await;
    let by_claim =
        "steps: { a: { nodes: presence = 'online', do: [converge, { task: login, with: { code: abcd } }] } }";
    let id = site.start(by_claim).await;
    assert!(site.step_reason(id, 0).await.contains("the node is selected only by its own claim"));

    site.save("w", &INNER.replace("name = 'db1'", "'name = {{ parameters.word }}'")).await;
    let refusal = site.services.executions.start_execution(ADMIN, "w", Start::default(), None).await.unwrap_err();
    assert!(format!("{refusal:?}").contains("“word” is a secret"), "{refusal:?}");
}

async fn causes_show_nothing_from_outside_the_limit(mut site: Site) {
    site.save("follow", "triggers: { event: execution.succeeded, where: { workflow: w } }\nsteps: { a: { wait: 1h } }")
        .await;
    site.start("steps: { a: { wait: 1s } }").await;
    for _ in 0..2 {
        site.advance(Duration::from_secs(5)).await;
    }
    let id = site.executions_of("follow").await[0].id;
    let limited = &reader(Rights { workflows: Some(vec!["follow".into()]), ..Access::Viewer.into() });
    assert_eq!(site.services.executions.execution_causes(ADMIN, id).await.unwrap().total, 1);
    let causes = site.services.executions.execution_causes(limited, id).await.unwrap();
    assert_eq!((causes.total, causes.items.len()), (0, 0));

    let own = site.events_after(0).await.into_iter().find(|event| event.what.execution == Some(id)).unwrap();
    let chain = site.services.events.event_chain(limited, own.id).await.unwrap();
    assert_eq!(chain.causes.iter().map(|link| link.events.total).collect::<Vec<_>>(), [0]);
}
