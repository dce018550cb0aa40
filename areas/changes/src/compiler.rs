//! What this area asks of the site's Puppet Server.

use serde_json::Value;
use thenward_model::JsonObject;

/// Each text in an error is a sentence that says what to do.
#[async_trait::async_trait]
pub trait Compiler: Send + Sync {
    /// Lists the environments that are deployed.
    async fn environments(&self) -> Result<Vec<String>, String>;

    /// Compiles a catalog without storing it, and gives the answer's JSON.
    async fn compile(&self, request: CompileRequest<'_>) -> Result<String, CompileError>;

    /// A checksum of the file at a path such as `modules/nginx/mime.types`, or of all files under it with `recurse`.
    ///
    /// The answer is `None` if the environment has no such file.
    async fn checksum(&self, environment: &str, path: &str, recurse: bool) -> Result<Option<String>, String>;
}

pub struct CompileRequest<'a> {
    pub node: &'a str,
    pub environment: &'a str,
    pub facts: &'a JsonObject,
    pub trusted_facts: &'a Value,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum CompileError {
    /// The code does not compile for this node.
    #[error("{0}")]
    Failed(String),
    #[error("Puppet Server has no such environment")]
    NoEnvironment,
    /// Puppet Server cannot be reached or refuses us, so no other node would compile either.
    #[error("{0}")]
    Unavailable(String),
}
