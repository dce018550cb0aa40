//! Has Puppet Server compile a catalog without storing it, and asks it for environments and checksums.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use thenward_model::core::text::shorten;
use thenward_services::{CompileError, CompileRequest, Compiler, secret};

use crate::fleet::puppet_server::PuppetServerClient;

/// A compile may wait for a free JRuby, and a large one takes a minute.
const COMPILE_TIMEOUT: Duration = Duration::from_secs(240);
const CATALOG_PATH: &str = "/puppet/v4/catalog";

#[derive(Deserialize)]
struct Environments {
    environments: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct FileMetadata {
    relative_path: Option<String>,
    #[serde(rename = "type")]
    kind: String,
    checksum: Checksum,
}

#[derive(Deserialize)]
struct Checksum {
    value: String,
}

#[async_trait::async_trait]
impl Compiler for PuppetServerClient {
    async fn environments(&self) -> Result<Vec<String>, String> {
        let path = "/puppet/v3/environments";
        let answer = self.send(|client, origin| client.get(format!("{origin}{path}"))).await?;
        Ok(self.read::<Environments>(path, answer)?.environments.into_keys().collect())
    }

    async fn compile(&self, request: CompileRequest<'_>) -> Result<String, CompileError> {
        let body = json!({
            "certname": request.node,
            "environment": request.environment,
            "persistence": { "facts": false, "catalog": false },
            "facts": { "values": request.facts },
            "trusted_facts": { "values": request.trusted_facts },
            "options": { "prefer_requested_environment": true },
        });
        let sent = self
            .send(|client, origin| client.post(format!("{origin}{CATALOG_PATH}")).json(&body).timeout(COMPILE_TIMEOUT));
        match sent.await.map_err(CompileError::Unavailable)? {
            (StatusCode::OK, catalog) => Ok(catalog),
            (StatusCode::INTERNAL_SERVER_ERROR | StatusCode::NOT_FOUND, text) if lacks(&text, request.environment) => {
                Err(CompileError::NoEnvironment)
            }
            (StatusCode::INTERNAL_SERVER_ERROR, text) => Err(CompileError::Failed(puppet_s_words(&text))),
            (status, text) => Err(CompileError::Unavailable(self.describe_refusal(CATALOG_PATH, status, &text))),
        }
    }

    async fn checksum(&self, environment: &str, path: &str, recurse: bool) -> Result<Option<String>, String> {
        let route = "/puppet/v3/file_metadatas";
        let segments = path.split('/').filter(|segment| !matches!(*segment, "" | "." | ".."));
        let path = Vec::from_iter(segments.map(crate::cli::path_segment)).join("/");
        let recurse = recurse.to_string();
        let query =
            [("environment", environment), ("recurse", &recurse), ("links", "follow"), ("checksum_type", "sha256")];
        let sent = self.send(|client, origin| {
            client.get(format!("{origin}{route}/{path}")).query(&query).timeout(COMPILE_TIMEOUT)
        });
        let mut files: Vec<FileMetadata> = match sent.await? {
            (StatusCode::NOT_FOUND, _) => return Ok(None),
            answer => self.read(route, answer)?,
        };
        if let [only] = &files[..]
            && only.kind == "file"
        {
            return Ok(Some(only.checksum.value.clone()));
        }
        // A folder's own checksum is the time at which it was deployed.
        files.sort_by(|one, other| one.relative_path.cmp(&other.relative_path));
        let listing =
            files.iter().map(|it| json!([it.relative_path, (it.kind == "file").then_some(&it.checksum.value)]));
        Ok(Some(format!("{{listing}}{}", secret::digest(&json!(Vec::from_iter(listing)).to_string()))))
    }
}

fn lacks(error: &str, environment: &str) -> bool {
    error.contains(&format!("environment named '{environment}'"))
        || error.contains(&format!("find environment '{environment}'"))
}

/// Drops what precedes Puppet's message in `Internal Server Error: org.jruby.exceptions.RuntimeError: (Error) …`.
fn puppet_s_words(error: &str) -> String {
    let exception = error.split_once("org.jruby.").and_then(|(_, rest)| rest.split_once(") "));
    shorten(exception.map_or(error, |(_, message)| message).trim(), 4000)
}
