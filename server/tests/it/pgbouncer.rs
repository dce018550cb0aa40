//! The server behind a real PgBouncer.

use std::process::Command;

use reqwest::Url;

use crate::harness::{Process, Site, free_port, until};

#[tokio::test]
async fn the_server_works_behind_pgbouncer_in_session_mode() {
    let mut url = Url::parse(&thenward_store::testing::new_postgres_database().await).unwrap();
    let (user, port) = (url.username().to_owned(), free_port());
    let mut config = tempfile::Builder::new();
    let config = config.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644)).tempfile().unwrap();
    let database = format!("* = host={} port={} user={user}", url.host_str().unwrap(), url.port().unwrap());
    let listener = format!("listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any");
    std::fs::write(&config, format!("[databases]\n{database}\n[pgbouncer]\n{listener}\n")).unwrap();
    let mut pgbouncer = Command::new("/usr/sbin/pgbouncer");
    let _pgbouncer = Process(pgbouncer.args(["--quiet", "--user=nobody"]).arg(config.path()).spawn().unwrap());
    until("it listens", async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.ok()).await;

    url.set_port(Some(port)).unwrap();
    let site = Site::start_on(Some(url.into())).await;
    site.api.run("steps: { a: { wait: 1ms } }", "succeeded").await;
    let (_, diagnosis) = site.command_output(&["doctor"]);
    assert!(diagnosis.contains("answers") && !diagnosis.contains("lose their session settings"), "{diagnosis}");
}
