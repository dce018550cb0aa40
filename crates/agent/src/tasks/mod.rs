//! Finds tasks as Bolt does: in the tasks folder, in the modules of the modulepath, or on the node's Puppet Server.

mod folder;
mod metadata;
mod modules;
mod puppet_server;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use thenward_model::core::name::NameKind;
use thenward_model::executions::task::{Task, short_name};
use thenward_model::executions::workflow::HIDDEN;

use self::folder::TaskFolder;
pub use self::metadata::InputMethod;
use self::metadata::Metadata;
use self::modules::Modules;
pub use self::puppet_server::PuppetServerTasks;

/// The most files, and the most bytes in them, that one task may have.
const MAX_FILES: usize = 1000;
const MAX_BYTES: u64 = 32 << 20;
/// The module that a task of the tasks folder is installed in. No real module can have this name.
const FOLDER_MODULE: &str = "_folder";

/// The places that a node's tasks come from, in the order in which they are searched.
///
/// The folders are on the machine that runs this code, which over SSH is the server.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sources {
    /// A folder that is laid out as a module's `tasks` is. It may also hold whole modules.
    pub folder: PathBuf,
    pub modulepath: Vec<PathBuf>,
    pub puppet_server: Option<PuppetServerTasks>,
}

/// A task with the implementation that suits the node, and that implementation's files.
pub struct Found {
    /// The task's description, with the defaults of its sensitive parameters too.
    pub task: Task,
    pub input_method: InputMethod,
    /// The implementation's path below the task's `_installdir`, as `MODULE/tasks/FILE`.
    pub entry: PathBuf,
    /// For the implementation and each file that it needs, the path below `_installdir` and the path on this machine.
    pub files: BTreeMap<PathBuf, PathBuf>,
    /// Whether the metadata names any `files`.
    pub needs_install_dir: bool,
    /// Whether the files are in the cache, where they do not have their own names.
    pub is_fetched: bool,
    /// A line for the job's output, about where the task came from.
    pub remark: Option<String>,
}

impl Sources {
    /// Lists the tasks for the server, without the defaults of sensitive parameters. It contacts nobody.
    pub fn list(&self) -> Vec<Task> {
        let mut found: BTreeMap<_, _> = self.puppet_server.iter().flat_map(PuppetServerTasks::cached).collect();
        let modules = self.modules().all();
        let folders = modules.iter().map(|(module, root)| (Some(module), root.join("tasks")));
        for (module, path) in folders.chain([(None, self.folder.clone())]) {
            let folder = TaskFolder::read(&path);
            for own_name in folder.task_names() {
                let name = module.map_or_else(|| own_name.clone(), |module| format!("{module}::{own_name}"));
                found.insert(short_name(&name).to_owned(), folder.metadata(&own_name).unwrap_or_else(Metadata::broken));
            }
        }
        found.into_iter().map(|(name, metadata)| without_secret_defaults(metadata.describe(&name))).collect()
    }

    /// Finds a task. What a Puppet Server said of it is used without asking again, if that is newer than `max_age`.
    pub async fn find(&self, name: &str, has_puppet: bool, max_age: Duration) -> Result<Found, String> {
        NameKind::Task.check(name).map_err(|error| error.to_string())?;
        let name = short_name(name);
        let folder = TaskFolder::read(&self.folder);
        if folder.has(name) {
            return self.find_in(&folder, (FOLDER_MODULE, name), name, has_puppet);
        }
        let (module, own_name) = split_name(name);
        if let Some(root) = self.modules().find(module) {
            let folder = TaskFolder::read(&root.join("tasks"));
            if folder.has(own_name) {
                let found = self.find_in(&folder, (module, own_name), name, has_puppet)?;
                modules::require_within(&root, &found.files[&found.entry])?;
                return Ok(found);
            }
        }
        match &self.puppet_server {
            Some(server) if server.allows(name) => server.find(name, max_age).await,
            Some(_) => Err(format!("{}, and the agent's --allow-task does not name it", self.describe_missing(name))),
            None => Err(self.describe_missing(name)),
        }
    }

    fn find_in(
        &self,
        folder: &TaskFolder,
        (module, own_name): (&str, &str),
        name: &str,
        has_puppet: bool,
    ) -> Result<Found, String> {
        let metadata = folder.metadata(own_name)?;
        let choice = metadata.choose(name, has_puppet)?;
        let file = folder.implementation(own_name, choice.file)?;
        let entry = Path::new(module).join("tasks").join(file.file_name().unwrap_or_default());
        let mut files = BTreeMap::from([(entry.clone(), file)]);
        for named in &choice.files {
            files.extend(self.modules().files_named(named)?);
        }
        check_size(files.values().map(|path| path.metadata().map_or(0, |file| file.len())))?;
        Ok(Found {
            task: metadata.describe(name),
            input_method: choice.input_method,
            entry,
            files,
            needs_install_dir: !choice.files.is_empty(),
            is_fetched: false,
            remark: None,
        })
    }

    fn modules(&self) -> Modules<'_> {
        Modules([&self.folder].into_iter().chain(&self.modulepath).map(PathBuf::as_path).collect())
    }

    fn describe_missing(&self, name: &str) -> String {
        let places: Vec<_> = self.modules().0.iter().map(|path| path.display().to_string()).collect();
        format!("There is no task “{name}” in {}", places.join(" or "))
    }
}

/// Returns a task's module, and its name within that.
fn split_name(name: &str) -> (&str, &str) {
    name.split_once("::").unwrap_or((name, "init"))
}

fn without_secret_defaults(mut task: Task) -> Task {
    for parameter in task.parameters.values_mut().filter(|parameter| parameter.sensitive) {
        parameter.default = parameter.default.as_ref().map(|_| HIDDEN.into());
    }
    task
}

/// Fails if a task's files, which have these sizes, are too many or too large.
fn check_size(sizes: impl ExactSizeIterator<Item = u64>) -> Result<(), String> {
    if sizes.len() > MAX_FILES || sizes.fold(0, u64::saturating_add) > MAX_BYTES {
        return Err(format!("A task may have at most {MAX_FILES} files, of {} MiB in all", MAX_BYTES >> 20));
    }
    Ok(())
}

#[cfg(test)]
mod tests;
