//! Changes to Puppet code: what they did to catalogs, what they would do, and when they have been merged.
//!
//! [`History`] compares stored catalogs. [`Impacts`] has the site's Puppet Server compile nodes in another environment,
//! and compares those. A rollout is a workflow, so this area only tells it when its merge has arrived (`merges`).
//!
//! This crate knows no HTTP. It reaches Puppet Server through [`Compiler`].

mod catalog;
mod comparing;
mod compiler;
mod difference;
mod environments;
mod git;
mod history;
mod impacts;
mod merges;
mod restarts;
mod sample;
mod task;

use std::sync::Arc;

use thenward_core::Core;
use thenward_core::tasks::Task;
use thenward_executions::Executor;
use thenward_fleet::{CatalogClasses, Collections, NodeIndex, NodeWriter};
use tokio::sync::Notify;

pub use self::compiler::{CompileError, CompileRequest, Compiler};
pub use self::environments::EnvironmentList;
pub use self::git::{Git, GitSettings, Proof};
pub use self::history::History;
pub use self::impacts::Impacts;
use self::task::CompileTask;

pub struct ChangeSettings {
    pub compiler: Option<Arc<dyn Compiler>>,
    /// The most compiles that may be under way at once.
    pub max_compiles: u32,
    pub git: GitSettings,
}

impl Default for ChangeSettings {
    fn default() -> Self {
        Self { compiler: None, max_compiles: 2, git: GitSettings::default() }
    }
}

/// Everything that this area uses.
pub struct Dependencies {
    pub core: Arc<Core>,
    pub index: Arc<NodeIndex>,
    pub node_writer: Arc<NodeWriter>,
    pub collections: Arc<Collections>,
    pub catalog_classes: Arc<CatalogClasses>,
    pub executor: Arc<Executor>,
}

/// Everything that this area offers.
pub struct ChangesArea {
    pub history: Arc<History>,
    pub impacts: Arc<Impacts>,
    pub environments: Arc<EnvironmentList>,
    pub git: Arc<Git>,
    dependencies: Arc<Dependencies>,
    compiler: Option<Arc<dyn Compiler>>,
    max_compiles: u32,
    has_new_impact: Arc<Notify>,
}

impl ChangesArea {
    pub fn new(dependencies: Dependencies, settings: ChangeSettings) -> Self {
        let ChangeSettings { compiler, max_compiles, git } = settings;
        let dependencies = Arc::new(dependencies);
        let Dependencies { core, index, .. } = &*dependencies;
        let has_new_impact = Arc::new(Notify::new());
        Self {
            history: History::new(core.clone(), index.clone()),
            impacts: Impacts::new(dependencies.clone(), compiler.clone(), has_new_impact.clone()),
            environments: EnvironmentList::new(core.clone(), index.clone(), compiler.clone()),
            git: Git::new(core.clone(), git),
            dependencies,
            compiler,
            max_compiles,
            has_new_impact,
        }
    }

    /// The tasks that only the server on duty runs.
    pub fn duty_tasks(&self) -> Vec<Box<dyn Task>> {
        let task_for = |compiler: &Arc<dyn Compiler>| -> Box<dyn Task> {
            let wake_up = self.has_new_impact.clone();
            Box::new(CompileTask::new(self.dependencies.clone(), compiler.clone(), self.max_compiles, wake_up))
        };
        self.compiler.iter().map(task_for).collect()
    }
}
