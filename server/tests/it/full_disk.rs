//! The server and the agent on a disk that is full, and later has room again.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::harness::compiler::report;
use crate::harness::{Site, until};

/// A small file system that has taken the place of a folder, with the same files.
struct SmallDisk(PathBuf);

impl SmallDisk {
    fn replace(folder: PathBuf) -> Self {
        let moving = r#"mv "$0" "$0.old" && mkdir "$0" && mount -t tmpfs -o size=24m,mode=755 small "$0" &&
            mv "$0.old"/* "$0""#;
        assert!(Command::new("sh").args(["-c", moving]).arg(&folder).status().unwrap().success());
        Self(folder)
    }

    fn fill(&self) {
        let mut ballast = std::fs::File::create(self.0.join("ballast")).unwrap();
        while ballast.write_all(&[0; 4096]).is_ok() {}
    }

    fn make_room(&self) {
        std::fs::remove_file(self.0.join("ballast")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        Command::new("umount").arg("--lazy").arg(&self.0).status().ok();
    }
}

#[tokio::test]
async fn the_server_refuses_writes_and_recovers_when_there_is_room() {
    let mut site = Site::start().await;
    site.server.kill();
    let disk = SmallDisk::replace(site.path("data"));
    site.start_again().await;
    site.gated_task();
    let _agent = site.node("db1").await;
    let compiler = site.compiler();
    let execution = site.api.start("steps: { a: { nodes: name = 'db1', do: { task: gated } } }").await;
    site.until_file_has("runs", "db1").await;

    disk.fill();
    let mut stored = 0;
    let refusal = until("a command is refused", async || {
        let (status, body) = compiler.command("store_report", &report(&format!("web{stored}"), 1, json!({}))).await;
        stored += u64::from(status == 200);
        (status != 200).then_some((status, body))
    });
    let (status, body) = refusal.await;
    assert!(status == 503 && body.as_str().unwrap().contains("disk is full"), "{body}");
    let (status, body) =
        site.api.put("workflows/big", format!("# {}\nsteps: {{ a: {{ wait: 1s }} }}", "x".repeat(200_000))).await;
    assert!(status == 503 && body["detail"].as_str().unwrap().contains("disk is full"), "{body}");
    site.touch("go");
    assert_eq!(site.api.ok("nodes").await["total"], stored + 1);

    disk.make_room();
    compiler.submit(report("after", 1, json!({}))).await;
    site.api.until_state(&execution, "succeeded").await;
    assert_eq!((site.api.ok("nodes").await["total"].take(), site.read("runs")), (json!(stored + 2), "db1\n".into()));
}

#[tokio::test]
async fn an_agent_delivers_the_result_of_a_job_under_way_and_refuses_a_new_one_with_the_cause() {
    let site = Site::start().await;
    site.gated_task();
    site.issue("db1");
    let disk = SmallDisk::replace(site.path("db1"));
    let _agent = site.agent("db1", &[]);
    site.until_presence("db1", "online").await;
    let gated = "steps: { a: { nodes: name = 'db1', do: { task: gated } } }";
    let execution = site.api.start(gated).await;
    site.until_file_has("runs", "db1").await;

    disk.fill();
    site.touch("go");
    site.api.until_state(&execution, "succeeded").await;

    disk.fill();
    let (_, refused) = site.api.run(gated, "failed").await;
    assert!(refused["steps"][0]["reason"].as_str().unwrap().contains("No space left on device"), "{refused:#}");

    disk.make_room();
    site.api.run(gated, "succeeded").await;
    assert_eq!(site.read("runs"), "db1\ndb1\n");
}
