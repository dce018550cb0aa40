//! A task's `NAME.json`, and the choice among its implementations.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use thenward_model::core::text::shorten;
use thenward_model::executions::task::{Task, TaskParameter};
use thenward_wire::task_input;

/// The folders of a module from which a task may take files.
const MOUNTS: [&str; 4] = ["files", "lib", "scripts", "tasks"];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Metadata {
    description: Option<String>,
    supports_noop: bool,
    private: bool,
    remote: bool,
    input_method: Option<InputMethod>,
    parameters: Option<BTreeMap<String, TaskParameter>>,
    files: Vec<String>,
    implementations: Option<Vec<Implementation>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Implementation {
    name: String,
    requirements: Option<Vec<String>>,
    remote: bool,
    input_method: Option<InputMethod>,
    files: Vec<String>,
}

/// How a task gets its parameters.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InputMethod {
    Stdin,
    Environment,
    #[default]
    #[serde(other)]
    Both,
}

/// The implementation that suits a node.
pub struct Choice<'a> {
    /// The implementation's file in the task's folder. Without one, it is the file that has the task's name.
    pub file: Option<&'a str>,
    pub input_method: InputMethod,
    pub files: Vec<ModulePath<'a>>,
}

/// One entry of `files`, which is known not to lead out of its module.
pub struct ModulePath<'a> {
    /// The whole entry, as `MODULE/MOUNT/PATH`. A folder's ends with a slash.
    pub text: &'a str,
    pub module: &'a str,
    /// The path within the module.
    pub inner: &'a str,
}

impl Metadata {
    /// Stands for metadata that cannot be read, so that lists and forms say why the task will not run.
    pub fn broken(why: String) -> Self {
        Self { description: Some(format!("This task cannot be run, because {why}")), ..Self::default() }
    }

    pub fn describe(&self, name: &str) -> Task {
        let mut parameters = self.parameters.clone().unwrap_or_default();
        for parameter in parameters.values_mut() {
            parameter.sensitive |= task_input::type_of(parameter).is_sensitive();
        }
        Task {
            name: name.to_owned(),
            description: self.description.clone(),
            supports_noop: self.supports_noop,
            parameters,
            declares_parameters: self.parameters.is_some(),
            private: self.private,
        }
    }

    /// Chooses the first implementation whose requirements the node meets.
    pub fn choose(&self, name: &str, has_puppet: bool) -> Result<Choice<'_>, String> {
        if self.remote {
            return Err(format!("The task {name} is for a device that Bolt reaches through a proxy, not for a node"));
        }
        let suits = |implementation: &&Implementation| {
            let mut requirements = implementation.requirements.iter().flatten();
            !implementation.remote
                && requirements.all(|feature| feature == "shell" || (feature == "puppet-agent" && has_puppet))
        };
        let chosen = match &self.implementations {
            Some(all) => Some(all.iter().find(suits).ok_or_else(|| describe_unsuitable(name, all))?),
            None => None,
        };
        let files = self.files.iter().chain(chosen.iter().flat_map(|chosen| &chosen.files));
        Ok(Choice {
            file: chosen.map(|chosen| chosen.name.as_str()),
            input_method: chosen.and_then(|chosen| chosen.input_method).or(self.input_method).unwrap_or_default(),
            files: files.map(|text| ModulePath::parse(text)).collect::<Result<_, _>>()?,
        })
    }
}

impl<'a> ModulePath<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let mut parts = text.strip_suffix('/').unwrap_or(text).split('/');
        let is_plain = parts.clone().all(is_file_name) && parts.nth(1).is_some_and(|mount| MOUNTS.contains(&mount));
        match text.split_once('/') {
            Some((module, inner)) if is_plain => Ok(Self { text, module, inner }),
            _ => Err(format!(
                "The task's metadata names “{}”, which is not in a module's {}",
                shorten(text, 200),
                MOUNTS.join(", ")
            )),
        }
    }

    /// Whether this entry is `path`, or a folder that holds it.
    pub fn covers(&self, path: &str) -> bool {
        path == self.text || (self.text.ends_with('/') && path.starts_with(self.text))
    }
}

/// Whether `name` names something directly in a folder.
pub fn is_file_name(name: &str) -> bool {
    !["", ".", ".."].contains(&name) && !name.contains(['/', '\0'])
}

fn describe_unsuitable(name: &str, all: &[Implementation]) -> String {
    let needs: Vec<_> = all.iter().filter_map(|one| Some(one.requirements.as_ref()?.join(" and "))).collect();
    format!("The task {name} has no implementation for this node. It needs {}", shorten(&needs.join(", or "), 200))
}
