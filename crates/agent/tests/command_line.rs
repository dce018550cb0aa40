use std::process::Command;

#[test]
fn what_stops_a_start_is_named() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("empty.pem"), "").unwrap();
    for (server, name, ca_file, cause) in [
        ("http://localhost:1", "db1", "empty.pem", "write it as https://HOST:PORT"),
        ("https://localhost:1", "db/1", "empty.pem", "not a valid node name"),
        ("https://localhost:1", "db1", "absent.pem", "absent.pem: No such file"),
        ("https://localhost:1", "db1", "empty.pem", "empty.pem: it holds no certificate"),
    ] {
        let mut agent = Command::new(env!("CARGO_BIN_EXE_thenward-agent"));
        agent.args(["--server", server, "--name", name, "--ca-file", ca_file, "--data", "data", "--no-puppet"]);
        let output = agent.current_dir(&folder).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}
