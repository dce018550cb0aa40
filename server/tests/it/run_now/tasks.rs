use serde_json::json;

use super::{EVERY_NODE, node, on_all, preview, run, write_module};
use crate::harness::agent::Agent;
use crate::harness::{BINARY, Site, column};

#[tokio::test]
async fn a_module_s_task_runs_with_its_files_and_only_with_parameters_that_fit() {
    let site = Site::start().await;
    write_module(&site);
    let modulepath = format!("--modulepath={}", site.path("modules").display());
    let _agents = [node(&site, "web1", &[&modulepath]).await, node(&site, "db1", &[]).await];
    assert_eq!(column(&site.api.ok("tasks").await["items"], "name"), ["probe"]);

    for (with, why) in [
        (json!({}), "“word” must be given, as Enum[hello, bye]"),
        (json!({ "word": "hi" }), "“word” must be Enum[hello, bye]"),
        (json!({ "word": "bye", "times": "many" }), "“times” must be Integer[1]"),
        (json!({ "word": "bye", "tmes": 2 }), "The task has no parameter “tmes”, and takes times, word"),
    ] {
        let parameters = json!({ "task": "probe", "with": with });
        let step = preview(&site.api, "task", parameters.clone()).await;
        assert!(step["refusal"].as_str().unwrap().contains(why), "{step:#}");
        assert_eq!(site.api.post("workflows/task/executions", on_all(parameters)).await.0, 400);
    }
    let step = preview(&site.api, "task", json!({ "task": "probes" })).await;
    assert_eq!(step["notes"], json!(["The task “probes” is missing on 2 nodes. Did you mean “probe”?"]));
    assert_eq!(site.api.ok("executions").await["total"], 0);

    let (code, said) =
        site.ask(&site.api, &["task", "probe::init", "word=bye", "times=2", "--nodes=name = 'web1'", "--json"]);
    assert!(code == 0 && said.contains(r#""times": 2"#), "{said}");
    let (execution, groups) = run(&site.api, "task", json!({ "task": "probe", "with.word": "hello" }), "failed").await;
    assert!(groups[0]["reason"].as_str().unwrap().starts_with("There is no task “probe”"), "{groups:#?}");
    assert_eq!(groups[1]["result"], json!({ "said": "hello", "times": 1, "task": "probe" }));
    let table = site.api.page(&format!("/{execution}?view=table&sort=times")).await;
    assert!(table.contains("<td>hello</td><td>probe</td><td>1</td>"), "{table}");
    let form = site.api.page("/workflows/task/run?p.task=probe").await;
    assert!(form.contains(r#"<select name="open[with.word]" required"#), "{form}");

    // The node checks a value that no preview can know.
    let steps = "steps: { a: { nodes: name = 'web1', do: { task: probe, with: { word: '{{ node.name }}' } } } }";
    let (_, ended) = site.api.run(steps, "failed").await;
    assert!(ended["reason"].as_str().unwrap().contains("was not run. “word” must be"), "{ended:#}");
}

#[tokio::test]
async fn a_task_has_a_home_and_puppet_s_path_and_says_why_it_cannot_start() {
    let site = Site::start().await;
    site.write("tasks/places", "echo $HOME $PATH");
    site.write("tasks/foreign.sh", "#!/opt/missing/zsh\ntrue");
    site.issue("web1");
    let mut command = site.agent_command(BINARY, "web1");
    command.arg("--no-puppet").env_remove("HOME").env("PATH", "/usr/bin:/bin");
    let _agent = Agent::start(command);
    site.until_presence("web1", "online").await;
    let (_, groups) = run(&site.api, "task", json!({ "task": "places" }), "succeeded").await;
    let output = groups[0]["output"].as_str().unwrap();
    assert!(output.starts_with('/') && output.contains(" /usr/bin:/bin:/opt/puppetlabs/bin:"), "{output}");
    let (_, groups) = run(&site.api, "task", json!({ "task": "foreign" }), "failed").await;
    assert_eq!(groups[0]["reason"], "Cannot run /opt/missing/zsh: No such file or directory");
}

on_both_databases!(secrets_go_in_and_out_of_tasks_and_are_never_shown);

async fn secrets_go_in_and_out_of_tasks_and_are_never_shown(site: Site) {
    let parameters =
        json!({ "pin": { "type": "String", "sensitive": true }, "password": { "type": "Optional[String]" } });
    site.write("tasks/login.json", &json!({ "parameters": parameters }).to_string());
    site.task("login", "cat >input; cat input >&2");
    site.task("issue", r#"echo '{"user": "app", "_sensitive": {"key": "s3cret-output"}}'"#);
    site.task("apply", "echo $PT_key | tee used");
    let _agent = node(&site, "web1", &[]).await;

    // A preview is given no secret, and its digest holds for the start all the same.
    let (_, previewed) = site.api.post("workflows/task/preview", on_all(json!({ "task": "login" }))).await;
    let with = json!({ "task": "login", "with.pin": "s3cret-input" });
    let start = json!({ "only": EVERY_NODE, "digest": previewed["digest"], "parameters": with });
    let login = site.api.start_saved("task", start).await;
    site.api.until_state(&login, "succeeded").await;
    assert_eq!(site.read("input"), r#"{"_task":"login","pin":"s3cret-input"}"#);
    assert_eq!(site.api.post("workflows/task/executions", on_all(json!({ "task": "login" }))).await.0, 400);
    let form = site.api.page("/workflows/task/run?p.task=login").await;
    assert_eq!(form.matches(r#"type="password" name="secret[with."#).count(), 2, "{form}");

    let issue = "a: { nodes: name = 'web1', do: { task: issue } }";
    let using = |action: &str| format!("steps: {{ {issue}, b: {{ after: a, nodes: name = 'web1', do: {action} }} }}");
    let misplaced = using("{ disable: '{{ steps.a.outputs._sensitive.key }}' }");
    assert_eq!(site.api.put("workflows/w", misplaced).await.0, 422);
    let passed = using("{ task: apply, with: { key: '{{ steps.a.outputs._sensitive.key }}' } }");
    let (carried, _) = site.api.run(&passed, "succeeded").await;
    assert_eq!(site.read("used"), "s3cret-output\n");

    for execution in [login, carried] {
        for route in ["", "/outcomes", "/outcomes.csv", "/nodes", "/start"] {
            assert!(!site.api.ok(&format!("{execution}{route}")).await.to_string().contains("s3cret"), "{route}");
        }
        assert!(!site.api.page(&format!("/{execution}?view=table")).await.contains("s3cret"));
    }
    assert!(!site.api.ok("audit").await.to_string().contains("s3cret"));
    let holds_secret = |folder: &str| {
        let search = std::process::Command::new("grep").args(["-rq", "s3cret"]).arg(site.path(folder)).status();
        search.unwrap().success()
    };
    assert!(!holds_secret("data"));
    crate::harness::until("the journal has let go", async || (!holds_secret("web1")).then_some(())).await;
}
