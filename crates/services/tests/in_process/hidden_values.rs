//! Values that viewers may not read, as they pass through copies of files, called workflows and health checks.

use std::time::Duration;

use serde_json::json;
use thenward_model::core::list::Paging;
use thenward_model::core::rights::Access;
use thenward_model::executions::protocol::{JobEnding, Outcome};
use thenward_model::executions::start::Start;
use thenward_model::executions::workflow::ParameterKind;
use thenward_model::machines::group::Resize;
use thenward_services::Precondition;

use crate::harness::{ADMIN, Site};
use crate::sensitive::{add_node_with_login, assert_unmarked, reader};

on_both_databases!(
    a_viewer_s_copy_of_a_workflow_is_not_saved,
    what_is_filled_from_a_hidden_value_is_hidden,
    a_check_s_sensitive_value_is_a_secret,
    a_group_s_sensitive_value_is_hidden,
    what_is_sensitive_is_remembered_until_tasks_change,
    a_value_that_only_its_name_calls_secret_gets_advice,
);

async fn a_viewer_s_copy_of_a_workflow_is_not_saved(site: Site) {
    let source = "\
parameters:
  api_token: { default: s3cret }
  db_password: { choices: [s3cret] }
triggers: { cron: '0 2 * * *', with: { db_password: s3cret } }
steps: { a: { nodes: name = 'db1', do: { task: login, with: { password: s3cret, note: It is (hidden) } } } }";
    site.save("w", source).await;
    let workflows = &site.services.workflows;
    let viewer = &reader(Access::Viewer.into());
    let copy = workflows.workflow(viewer, "w").await.unwrap().source;
    assert_eq!(workflows.check_workflow(viewer, Some("w"), &copy).await.unwrap().problems, []);

    let problems = workflows.check_workflow(ADMIN, Some("w"), &copy).await.unwrap().problems;
    assert_eq!(problems.iter().map(|problem| problem.line).collect::<Vec<_>>(), [2, 3, 4, 5]);
    let refusal = workflows.save_workflow(ADMIN, "w", &copy, &Default::default()).await.unwrap_err();
    assert!(format!("{refusal:?}").contains("is the placeholder for a"), "{refusal:?}");
    assert_eq!(workflows.workflow(ADMIN, "w").await.unwrap().source, source);
}

async fn what_is_filled_from_a_hidden_value_is_hidden(mut site: Site) {
    site.add_nodes(&["db1"]).await;
    site.agent("db1").hello.facts.insert("db".into(), json!({ "host": "h1", "password": "s3cret-fact" }));
    site.connect("db1").await;
    site.save("last", "parameters: { text: {} }\nsteps: { a: { wait: 1h } }").await;
    site.save("counted", "parameters: { n: { type: integer } }\nsteps: { a: { wait: 1h } }").await;
    let middle = "
parameters: { note: {}, fact: {}, output: {}, host: {} }
steps: { a: { workflow: last, with: { text: 'Is {{ parameters.note }}' } } }";
    site.save("middle", middle).await;
    let outer = "
parameters: { db_password: { default: s3cret-default } }
steps:
  a: { nodes: name = 'db1', do: { task: look } }
  b:
    after: a
    workflow: middle
    with:
      note: '{{ parameters.db_password }}'
      fact: 'Is {{ steps.a.facts.db }}'
      output: '{{ steps.a.outputs.word }}'
      host: '{{ steps.a.facts.db.host }}'
  c: { after: a, workflow: counted, with: { n: '{{ parameters.db_password }}' } }";
    let id = site.start(outer).await;
    let result = json!({ "word": "s3cret-output" }).as_object().cloned();
    let outcome = Outcome { result, ending: JobEnding::Succeeded, ..Outcome::failed("") };
    site.agent("db1").journal[0].outcome = Some(outcome);
    site.agent("db1").report_on(0).await;
    site.settle().await;

    assert_eq!(site.executions_of("last").await[0].parameters["text"], "Is s3cret-default");
    assert!(site.step_reason(id, 2).await.contains("“n” is too long, or not an allowed value of the type integer"));
    let viewer = &reader(Access::Viewer.into());
    let executions = &site.services.executions;
    assert_unmarked(executions.executions(viewer, None, None, &Paging::first(9)).await.unwrap());
    let middle = executions.execution(viewer, site.executions_of("middle").await[0].id).await.unwrap();
    let expected = json!({ "note": "(hidden)", "fact": "(hidden)", "output": "(hidden)", "host": "h1" });
    assert_eq!(json!(middle.parameters), expected);
    assert_unmarked(site.services.previews.preview(viewer, "w", &Start::default()).await.unwrap());
}

async fn a_check_s_sensitive_value_is_a_secret(mut site: Site) {
    add_node_with_login(&mut site).await;
    site.agent("db1").hello.facts.insert("is_db".into(), true.into());
    site.connect("db1").await;
    let task = "check: { task: login, with: { user: ann, code: s3cret } }";
    for (name, nodes) in [
        ("claimed", "facts.is_db = true"),
        ("named", "name = 'db1'"),
        ("trusting", "facts.is_db = true\ntrust_claims: true"),
    ] {
        let text = format!("nodes: {nodes}\n{task}");
        site.services.health_checks.put_health_check(ADMIN, name, &text, &Precondition::None).await.unwrap();
    }
    site.run_task("health-checks").await.unwrap();
    site.advance(Duration::from_secs(1)).await;
    assert_eq!(site.agent("db1").probes, ["named", "trusting"]);

    let checks = &site.services.health_checks;
    let refused = checks.health(ADMIN, Some("claimed"), None, &Paging::first(9)).await.unwrap().items.remove(0);
    assert!(refused.message.unwrap().contains("give the check “trust_claims: true”"));
    let seen = checks.health_check(&reader(Access::Viewer.into()), "named").await.unwrap();
    assert_unmarked(&seen);
    assert!(seen.source.contains("user: ann, code: (hidden)"), "{}", seen.source);
    assert_ne!(seen.version, checks.health_check(ADMIN, "named").await.unwrap().version);
    let refusal = checks.put_health_check(ADMIN, "named", &seen.source, &Precondition::None).await.unwrap_err();
    assert!(refusal.to_string().contains("is the placeholder for a"), "{refusal}");
    checks.delete_health_check(ADMIN, "named", &Precondition::None).await.unwrap();
    assert_unmarked(site.services.audit.audit(ADMIN, &Default::default(), &Paging::first(100)).await.unwrap());
}

async fn a_group_s_sensitive_value_is_hidden(mut site: Site) {
    add_node_with_login(&mut site).await;
    let text = "
provider: cloud
role: web
max: 2
drain: [{ task: login, with: { user: ann, code: s3cret } }]
ready: { task: login, with: { code: s3cret } }";
    let groups = &site.services.groups;
    let saved = groups.put_group(ADMIN, "web", text, &Precondition::None).await.unwrap();
    assert!(saved.source.contains("code: s3cret"), "{}", saved.source);

    let seen = groups.group(&reader(Access::Viewer.into()), "web").await.unwrap();
    assert_unmarked(&seen);
    assert!(seen.source.contains("user: ann, code: (hidden)"), "{}", seen.source);
    let refusal = groups.put_group(ADMIN, "web", &seen.source, &Precondition::None).await.unwrap_err();
    assert!(refusal.to_string().contains("is the placeholder for a"), "{refusal}");
    groups.resize_group(ADMIN, "web", Resize { wanted: 1, from: None }).await.unwrap();
    groups.delete_group(ADMIN, "web", &Precondition::None).await.unwrap();
    assert_unmarked(site.services.audit.audit(ADMIN, &Default::default(), &Paging::first(100)).await.unwrap());
}

async fn what_is_sensitive_is_remembered_until_tasks_change(mut site: Site) {
    let source = "
parameters: { word: { default: abcd } }
steps: { a: { nodes: name ~ '^db', do: { task: login, with: { code: '{{ parameters.word }}' } } } }";
    site.save("w", source).await;
    let kind =
        async |site: &Site| site.services.previews.parameters(ADMIN, "w", &Default::default()).await.unwrap().1[0].kind;
    assert_eq!(kind(&site).await, ParameterKind::String);
    add_node_with_login(&mut site).await;
    assert_eq!(kind(&site).await, ParameterKind::Secret);

    site.sql(r#"UPDATE node_facts SET tasks = '[{"sensitive":true'"#).await;
    assert_eq!(kind(&site).await, ParameterKind::Secret);
    site.add_nodes(&["db2"]).await;
    assert_eq!(kind(&site).await, ParameterKind::String);
    site.services.previews.preview(ADMIN, "w", &Start::default()).await.unwrap();
    site.start_saved("w", Start::default()).await;
}

async fn a_value_that_only_its_name_calls_secret_gets_advice(mut site: Site) {
    add_node_with_login(&mut site).await;
    let source = "
parameters: { api_token: {}, token_ttl: { type: integer }, pin_secret: { type: secret } }
steps:
  a:
    nodes: name = 'db1'
    do:
      task: login
      with:
        db_password: s3cret
        token: '{{ parameters.api_token }}'
        secret: '{{ parameters.pin_secret }}'
        reset_password: true";
    site.save("w", source).await;
    let checked = site.services.workflows.check_workflow(ADMIN, Some("w"), source).await.unwrap();
    let of_check = checked.warnings.into_iter().map(|warning| warning.message).collect();
    let of_preview = site.services.previews.preview(ADMIN, "w", &Start::default()).await.unwrap().warnings;
    for mut warnings in [of_check, of_preview] {
        warnings.sort();
        assert!(warnings.iter().all(|warning| warning.ends_with("“type: secret”.")), "{warnings:?}");
        let subjects: Vec<_> = warnings.iter().filter_map(|warning| warning.split(' ').next()).collect();
        assert_eq!(subjects, ["“api_token”", "“db_password”"]);
    }
}
