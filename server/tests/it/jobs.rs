//! How the agent runs tasks.

use serde_json::{Value, json};

use crate::harness::Site;

/// Runs `action`, expects the execution to end as `wanted`, and returns the step's reason and the job's output.
async fn run(site: &Site, action: Value, wanted: &str) -> (String, String) {
    let workflow = json!({ "steps": { "a": { "nodes": "role = 'app'", "do": action } } });
    let (execution, ended) = site.api.run(&workflow.to_string(), wanted).await;
    (ended["steps"][0]["reason"].as_str().unwrap_or_default().to_owned(), site.api.output(&execution, 0).await)
}

#[tokio::test]
async fn parameters_arrive_as_data() {
    let site = Site::start().await;
    let _agent = site.node("app1").await;
    site.task("echo", r#"printf '%s|%s|' "$PT_text" "$PT_list"; cat"#);
    let text = "$(touch injected); `touch injected` '\"\n";
    let (_, output) =
        run(&site, json!({ "task": "echo", "with": { "text": text, "list": [1, "a"] } }), "succeeded").await;
    assert_eq!(output, format!("{text}|[1,\"a\"]|{}", json!({ "_task": "echo", "list": [1, "a"], "text": text })));
    assert!(!site.path("injected").exists());
}

#[tokio::test]
async fn a_task_fails_by_its_exit_code_or_its_error() {
    let site = Site::start().await;
    let _agent = site.node("app1").await;
    site.task("exits", "exit 3");
    site.task("errs", r#"echo '{"_error": {"msg": "disk full"}, "_sensitive": "hunter2"}'"#);
    for (task, reason) in [
        ("exits", "The task exits exited with 3"),
        ("errs", "app1: disk full"),
        ("absent", "There is no task “absent”"),
    ] {
        let (found, output) = run(&site, json!({ "task": task }), "failed").await;
        assert!(found.contains(reason) && !output.contains("hunter2"), "{found} {output}");
    }
}

#[tokio::test]
async fn a_task_need_not_be_executable() {
    let site = Site::start().await;
    let _agent = site.node("app1").await;
    std::fs::write(site.path("tasks/plain.sh"), "#!/usr/bin/env sh\nprintf 'caf\\351'").unwrap();
    assert_eq!(run(&site, json!({ "task": "plain" }), "succeeded").await.1, "caf\u{fffd}");
}

#[tokio::test]
async fn long_output_is_cut_visibly_and_the_job_goes_on() {
    let site = Site::start().await;
    let _agent = site.node("app1").await;
    site.task("chatty", "yes | head -c 3000000");
    let (_, output) = run(&site, json!({ "task": "chatty" }), "succeeded").await;
    assert_eq!(output[1 << 20..].trim(), "[The output is cut here, at 1 MiB. The job goes on.]");
}

#[tokio::test]
async fn a_timeout_stops_the_task_and_what_it_started() {
    let site = Site::start().await;
    let _agent = site.node("app1").await;
    site.task("slow", "sleep 600 & echo $! >child; wait");
    let (_, ended) =
        site.api.run("steps: { a: { nodes: role = 'app', timeout: 3s, do: { task: slow } } }", "failed").await;
    assert_eq!(ended["steps"][0]["reason"], "app1: The step's timeout ran out, so the job was stopped");
    let child = std::fs::read_to_string(format!("/proc/{}/cmdline", site.read("child").trim()));
    assert_eq!(child.unwrap_or_default(), "");
}

#[tokio::test]
async fn what_a_cancelled_task_started_gets_time_to_tidy_up() {
    let site = Site::start().await;
    let _agent = site.node("app1").await;
    site.task(
        "wrapper",
        concat!(
            r#"sh -c 'trap "sleep 0.5; echo tidy >>log; exit" TERM; echo up >>log; while [ -d "$SITE" ]; "#,
            r#"do sleep 0.05; done'; true"#,
        ),
    );
    let execution = site.api.start("steps: { a: { nodes: role = 'app', do: { task: wrapper } } }").await;
    site.until_file_has("log", "up").await;
    site.api.post(&format!("{execution}/cancel"), json!({})).await;
    site.api.until_state(&execution, "cancelled").await;
    assert_eq!(site.read("log"), "up\ntidy\n");
}
