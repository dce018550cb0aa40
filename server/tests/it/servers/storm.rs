//! A rolling workflow and a stream of reports, while each thing that can go wrong does.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::cluster::{Postgres, TcpProxy, urls};
use crate::harness::compiler::report;
use crate::harness::{Client, Site, column, until};

const WAVES: usize = 10;
const ROLLING: &str = "steps:
  roll: { nodes: name ~ '^w', batch: 10%, start_within: 20m, timeout: 20m, do: [{ task: first }, { task: second }] }
";

#[tokio::test]
async fn twenty_agents() {
    weather(20).await;
}

#[tokio::test]
async fn five_hundred_agents() {
    crate::harness::allow_many_files();
    weather(500).await;
}

async fn weather(size: usize) {
    let postgres = Postgres::start();
    let proxy = postgres.proxy();
    let mut first = Site::start_on(Some(postgres.url())).await;
    first.configure("[presence]\nheartbeat = '2s'").await;
    let second = first.another().await;
    let third = first.another_on(proxy.url.clone()).await;
    let mut sites = [first, second, third];
    sites[0].task(
        "first",
        r#"echo $NODE first >>runs; until [ -e go.${NODE%n*} ] || [ ! -d "$SITE" ]; do sleep 0.3; done"#,
    );
    sites[0].task("second", "echo $NODE second >>runs");

    let token = sites[0].api.enrolment_token(json!({ "uses": size })).await;
    let mut agents = Vec::new();
    for wave in 0..WAVES {
        agents.extend(
            (0..size / WAVES)
                .map(|number| sites[0].agent_of(&urls(&sites), &format!("w{wave}n{number}"), &["--token", &token])),
        );
        let online = async || sites[0].api.get("nodes?limit=1&q=presence='online'").await.1["total"].take();
        until("the wave is online", async || (online().await == agents.len()).then_some(())).await;
    }

    let compilers = sites.each_ref().map(Site::compiler);
    let acknowledged = RefCell::default();
    let execution = sites[0].api.start(ROLLING).await;
    tokio::select! {
        () = inject_faults(&mut sites, &postgres, &proxy, size / WAVES) => {}
        _ = futures_util::future::join_all(compilers.iter().enumerate().map(|it| send_reports(it, &acknowledged))) => {}
    }
    sites[1].api.until_state(&execution, "succeeded").await;

    assert_journals_agree(&sites[0], &execution, size).await;
    let stored = compilers[1].pql("reports[certname] {}").await;
    let acknowledged = acknowledged.take();
    let stored = BTreeSet::from_iter(column(&stored, "certname"));
    assert!(acknowledged.len() > 50 && acknowledged.iter().all(|node| stored.contains(&**node)));
}

/// Injects each fault in turn. A fault begins in the middle of a wave, and lasts until the wave after the next has
/// begun, so work must go on without the failed part.
async fn inject_faults(sites: &mut [Site; 3], postgres: &Postgres, proxy: &TcpProxy, width: usize) {
    let folder = sites[0].path("");
    let open = |wave: usize| std::fs::write(folder.join(format!("go.w{wave}")), "").unwrap();
    let begun = async |wave: usize| {
        let count =
            || std::fs::read_to_string(folder.join("runs")).unwrap_or_default().matches(&format!("w{wave}n")).count();
        until(&format!("wave {wave} has begun"), async || (count() >= width).then_some(())).await;
    };
    let advance = async |wave: usize| {
        (wave..wave + 2).for_each(open);
        begun(wave + 2).await;
    };

    begun(0).await;
    sites[0].server.kill();
    advance(0).await;
    sites[0].start_again().await;

    sites[1].server.signal(Signal::STOP);
    advance(2).await;
    sites[0].until_sees(&sites[1], "state", "lost").await;
    sites[1].server.signal(Signal::CONT);
    sites[0].until_sees(&sites[1], "state", "active").await;

    proxy.set_cut(true);
    advance(4).await;
    sites[0].until_sees(&sites[2], "state", "lost").await;
    proxy.set_cut(false);
    sites[0].until_sees(&sites[2], "state", "active").await;

    postgres.control("crash");
    open(6);
    until("no server has a database", async || (sites[1].api.get("/healthz").await.0 == 503).then_some(())).await;
    postgres.control("start");
    advance(6).await;

    // The servers are paused too briefly for anyone to give up on them.
    (8..WAVES).for_each(open);
    for site in sites.iter().cycle().take(9) {
        site.server.signal(Signal::STOP);
        tokio::time::sleep(Duration::from_millis(300)).await;
        site.server.signal(Signal::CONT);
    }
    begun(WAVES - 1).await;
}

async fn send_reports((server, compiler): (usize, &Client), acknowledged: &RefCell<Vec<String>>) {
    for number in 0..100_000 {
        let node = format!("r{server}-{number}");
        let request = compiler.request(Method::POST, "/pdb/cmd/v1").query(&[
            ("command", "store_report"),
            ("version", "8"),
            ("certname", &node),
        ]);
        let answer = request.json(&report(&node, 0, json!({}))).timeout(Duration::from_secs(5)).send().await;
        acknowledged.borrow_mut().extend(answer.is_ok_and(|answer| answer.status() == 200).then_some(node));
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// Asserts that each node's journal has its two jobs and no other, and that each job began after the previous job and
/// the previous wave had ended.
async fn assert_journals_agree(site: &Site, execution: &str, size: usize) {
    let jobs = site.api.ok(&format!("{execution}/jobs?limit=1000")).await;
    assert_eq!(jobs["total"], 2 * size);
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    column(&jobs["items"], "node")
        .into_iter()
        .zip(column(&jobs["items"], "id"))
        .for_each(|(node, id)| by_node.entry(node).or_default().push(id));

    let runs = site.read("runs");
    let mut wave_ends = [SystemTime::UNIX_EPOCH; WAVES + 1];
    for (node, ids) in by_node {
        assert_eq!(
            runs.lines().filter_map(|line| line.strip_prefix(&format!("{node} "))).collect::<Vec<_>>(),
            ["first", "second"]
        );
        assert_eq!(
            std::fs::read_dir(site.path(&format!("{node}/jobs")))
                .unwrap()
                .flatten()
                .filter(|it| it.path().is_dir())
                .count(),
            2
        );
        let wave: usize = node[1..2].parse().unwrap();
        let mut earliest = wave_ends[wave];
        for id in ids {
            let written = |file| site.path(&format!("{node}/jobs/{id}/{file}")).metadata().unwrap().modified().unwrap();
            assert!(
                earliest <= written("claimed")
                    && site.read(&format!("{node}/jobs/{id}/result.json")).contains("succeeded"),
                "{node} {id}"
            );
            earliest = written("result.json");
        }
        wave_ends[wave + 1] = earliest.max(wave_ends[wave + 1]);
    }
}
