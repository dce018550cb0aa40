//! Kills the server and agents with SIGKILL at random moments, while reports arrive, requests are signed and workflows
//! run.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::harness::agent::Agent;
use crate::harness::ca::{CsrOptions, request, with_token};
use crate::harness::compiler::report;
use crate::harness::{Client, Site, column, until};

const NODES: [&str; 4] = ["n0", "n1", "n2", "n3"];

on_both_databases!(twenty_kills, two_hundred_kills);

async fn twenty_kills(site: Site) {
    survive(site, 20, 1).await;
}

async fn two_hundred_kills(site: Site) {
    survive(site, 200, 2).await;
}

/// The load that is put on the server until the killing ends.
struct Work {
    operator: Client,
    compiler: Client,
    stranger: Client,
    is_over: Cell<bool>,
}

async fn survive(mut site: Site, kills: usize, seed: u64) {
    site.task("note", "echo $PT_what $NODE >>runs; sleep 0.05");
    let mut agents = site.nodes(NODES).await;
    let token = site.api.enrolment_token(json!({ "uses": 100_000 })).await;
    let work = Work {
        operator: site.api.clone(),
        compiler: site.compiler(),
        stranger: site.anonymous(),
        is_over: false.into(),
    };
    let killing = async {
        kill_at_random(&mut site, &mut agents, kills, seed).await;
        work.is_over.set(true);
    };
    let ((), reported, signed, ran, contested) =
        tokio::join!(killing, work.report(), work.sign(&token), work.execute("a"), work.execute("b"));

    let stored = work.compiler.pql("reports[certname] {}").await;
    let stored = BTreeSet::from_iter(column(&stored, "certname"));
    assert!(!reported.is_empty() && reported.iter().all(|node| stored.contains(&**node)));
    assert_certificates_stand(&work, signed).await;

    let jobs_of = |workflow: String| [1, 2, 3].map(|job| NODES.map(|node| format!("{workflow}-{job} {node}"))).concat();
    let mut expected: Vec<_> = ran.into_iter().chain(contested).flat_map(jobs_of).collect();
    let mut runs: Vec<_> = site.read("runs").lines().map(str::to_owned).collect();
    runs.sort();
    expected.sort();
    assert_eq!(runs, expected);

    // This workflow would wait for ever for a node that had stayed held.
    site.api.run("steps: { all: { nodes: role = 'n', do: { task: note } } }", "succeeded").await;
}

async fn kill_at_random(site: &mut Site, agents: &mut [Agent], kills: usize, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in 0..kills {
        tokio::time::sleep(Duration::from_millis(random.u64(..500))).await;
        match agents.get_mut(random.usize(..NODES.len() + 3)) {
            Some(agent) => agent.start_again(),
            None => site.start_again().await,
        }
    }
    // The agents' reconnection backoff has grown to as much as half a minute, so they are restarted.
    agents.iter_mut().for_each(Agent::start_again);
}

/// Asserts that each issued certificate is still its name's only one, and that no two share a serial.
async fn assert_certificates_stand(work: &Work, signed: BTreeMap<String, String>) {
    let mut serials = BTreeSet::new();
    for (name, pem) in &signed {
        assert_eq!(work.stranger.page(&format!("/puppet-ca/v1/certificate/{name}")).await, *pem);
        let found = work.operator.ok(&format!("certificates?name={name}&state=signed")).await;
        assert_eq!(found["total"], 1, "{found}");
        serials.insert(found["items"][0]["serial"].as_str().unwrap().to_owned());
    }
    assert!(!signed.is_empty() && serials.len() == signed.len());
}

impl Work {
    /// Submits reports, none of them twice, and returns the nodes whose report was acknowledged.
    async fn report(&self) -> Vec<String> {
        let mut acknowledged = Vec::new();
        for node in self.names("r") {
            let address = [("command", "store_report"), ("version", "8"), ("certname", &node)];
            let command = self.compiler.request(Method::POST, "/pdb/cmd/v1").query(&address);
            if attempt(command.json(&report(&node, 0, json!({})))).await.is_some_and(|(status, _)| status == 200) {
                acknowledged.push(node);
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        acknowledged
    }

    /// Gets certificates signed, by a token and by an operator in turn. An acknowledged request is not repeated.
    async fn sign(&self, token: &str) -> BTreeMap<String, String> {
        let mut signed = BTreeMap::new();
        for (name, has_token) in self.names("c").zip([true, false].into_iter().cycle()) {
            let pem = request(&name, if has_token { with_token(token) } else { CsrOptions::default() });
            let route = |method, route| self.stranger.request(method, &format!("/puppet-ca/v1/{route}/{name}"));
            insist(route(Method::PUT, "certificate_request").body(pem)).await;
            if !has_token {
                let waiting = self.operator.request(Method::GET, &format!("certificates?name={name}"));
                let fingerprint = insist(waiting).await.1["items"][0]["fingerprint"].take();
                let signing = self.operator.request(Method::POST, &format!("certificates/{name}/sign"));
                insist(signing.json(&json!({ "fingerprint": fingerprint }))).await;
            }
            let (status, certificate) = insist(route(Method::GET, "certificate")).await;
            assert_eq!(status, 200, "{name}: {certificate}");
            signed.insert(name, certificate.as_str().unwrap().to_owned());
        }
        signed
    }

    /// Runs one workflow after another, each with three jobs on every node, and returns their names.
    async fn execute(&self, prefix: &str) -> Vec<String> {
        let mut ran = Vec::new();
        for name in self.names(prefix) {
            let job = |number| format!("{{ task: note, with: {{ what: {name}-{number} }} }}");
            let steps = format!(
                "steps:\n  first: {{ nodes: role = 'n', batch: 2, do: [{}, {}] }}\
                 \n  then: {{ after: first, nodes: role = 'n', do: {} }}",
                job(1),
                job(2),
                job(3)
            );
            let saving = self.operator.request(Method::PUT, &format!("workflows/{name}"));
            insist(saving.header("content-type", "application/yaml").body(steps)).await;
            let starting = self.operator.request(Method::POST, &format!("workflows/{name}/executions"));
            let id = insist(starting.header("idempotency-key", &name).json(&json!({}))).await.1["id"].take();
            let look = async || insist(self.operator.request(Method::GET, &format!("executions/{id}"))).await.1;
            let ended = until("it ends", async || Some(look().await).filter(|it| it["state"] != "running")).await;
            assert_eq!(ended["state"], "succeeded", "{ended:#}");
            ran.push(name);
        }
        ran
    }

    fn names(&self, prefix: &str) -> impl Iterator<Item = String> {
        (0..).take_while(|_| !self.is_over.get()).map(move |number| format!("{prefix}{number}"))
    }
}

/// Sends a request. Returns `None` if the server was dead, or died while handling it.
async fn attempt(request: RequestBuilder) -> Option<(u16, Value)> {
    let response = request.send().await.ok()?;
    let status = response.status().as_u16();
    let text = response.text().await.ok()?;
    Some((status, serde_json::from_str(&text).unwrap_or(text.into())))
}

async fn insist(request: RequestBuilder) -> (u16, Value) {
    until("the server answers", async || attempt(request.try_clone().unwrap()).await.filter(|it| it.0 != 503)).await
}
