//! Tests a server that loses its database and gets it back.

use reqwest::Method;
use serde_json::json;

use crate::harness::cluster::Postgres;
use crate::harness::compiler::report;
use crate::harness::{Site, until};

#[tokio::test]
async fn without_its_database_it_says_503_and_then_goes_on_by_itself() {
    let postgres = Postgres::start();
    let proxy = postgres.proxy();
    let site = Site::start_on(Some(proxy.url.clone())).await;
    site.gated_task();
    let _agent = site.node("db1").await;
    let compiler = site.compiler();
    let command = [("command", "store_report"), ("version", "8"), ("certname", "web1")];

    for (round, is_silent) in [false, true].into_iter().enumerate() {
        std::fs::remove_file(site.path("go")).ok();
        let execution =
            site.api.start("steps: { a: { nodes: role = 'db', do: [{ task: gated }, { task: gated }] } }").await;
        until("output streams", async || (site.api.output(&execution, 0).await == "before\n").then_some(())).await;
        let result = format!("db1/jobs/{}/result.json", site.api.job(&execution, 0).await.rsplit('/').next().unwrap());
        if is_silent {
            proxy.set_cut(true)
        } else {
            postgres.control("stop")
        }

        for request in [
            compiler.request(Method::POST, "/pdb/cmd/v1").query(&command).json(&report("web1", 0, json!({}))),
            site.anonymous().request(Method::GET, "/puppet-ca/v1/certificate_revocation_list/ca"),
            site.api.request(Method::POST, "workflows/w/executions").json(&json!({})),
            site.api.request(Method::GET, "/nodes"),
            site.api.request(Method::GET, "/healthz"),
        ] {
            let answer = request.send().await.unwrap();
            let is_for_puppet = answer.url().scheme() == "https";
            let says_when = answer.headers().contains_key("retry-after");
            assert!(answer.status() == 503 && says_when != is_for_puppet, "{answer:?}");
        }
        site.touch("go");
        site.until_file_has(&result, "succeeded").await;

        if is_silent {
            proxy.set_cut(false)
        } else {
            postgres.control("start")
        }
        until("it is well", async || (site.api.get("/healthz").await.0 == 200).then_some(())).await;
        site.api.until_state(&execution, "succeeded").await;
        assert_eq!(site.read("runs").lines().count(), 2 * (round + 1));
    }
    assert_eq!((site.api.get("nodes/web1").await.0, site.api.ok("executions").await["total"].take()), (404, json!(2)));
    compiler.submit(report("web1", 0, json!({}))).await;
}
