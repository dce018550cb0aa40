//! A Puppet Server whose environments are functions from a node's name to its resources.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde_json::{Value, json};
use thenward_services::{CompileError, CompileRequest, Compiler};

/// Gives a node's resources. A string in place of a list is the error of a failed compile.
type Code = Box<dyn Fn(&str) -> Value + Send>;

#[derive(Default)]
pub struct FakeCompiler {
    environments: Mutex<BTreeMap<String, Code>>,
    /// The checksum of each file, by `ENVIRONMENT/PATH`.
    pub files: Mutex<BTreeMap<String, String>>,
}

impl FakeCompiler {
    pub fn deploy(&self, environment: &str, code: impl Fn(&str) -> Value + Send + 'static) {
        self.environments.lock().unwrap().insert(environment.into(), Box::new(code));
    }

    pub fn remove(&self, environment: &str) {
        self.environments.lock().unwrap().remove(environment);
    }
}

#[async_trait::async_trait]
impl Compiler for FakeCompiler {
    async fn environments(&self) -> Result<Vec<String>, String> {
        Ok(self.environments.lock().unwrap().keys().cloned().collect())
    }

    /// A resource's field `in` names its container.
    async fn compile(
        &self,
        CompileRequest { node, environment, .. }: CompileRequest<'_>,
    ) -> Result<String, CompileError> {
        let resources = match self.environments.lock().unwrap().get(environment).map(|code| code(node)) {
            Some(Value::Array(resources)) => resources,
            Some(error) => return Err(CompileError::Failed(error.as_str().unwrap().into())),
            None => return Err(CompileError::NoEnvironment),
        };
        let edge = |it: &Value| {
            let target = format!("{}[{}]", it["type"].as_str()?, it["title"].as_str()?);
            Some(json!({ "source": it["in"].as_str()?, "target": target }))
        };
        let edges: Vec<_> = resources.iter().filter_map(edge).collect();
        Ok(json!({ "catalog": { "environment": environment, "resources": resources, "edges": edges } }).to_string())
    }

    async fn checksum(&self, environment: &str, path: &str, _: bool) -> Result<Option<String>, String> {
        Ok(self.files.lock().unwrap().get(&format!("{environment}/{path}")).cloned())
    }
}
