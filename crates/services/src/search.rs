//! One search over the names of nodes, roles, workflows and executions.

use thenward_model::core::list::{List, MAX_LIMIT, Paging};
use thenward_model::executions::execution::{Execution, ExecutionId};
use thenward_model::search::{Find, FindKind};

use crate::{Actor, Error, Result, Services, sliced_page};

const MAX_TEXT_CHARS: usize = 253;
/// Of a workflow that is named in full.
const LATEST_EXECUTIONS: u32 = 3;

impl Services {
    /// Whole names first, then those that start with `text`, then those that hold it. Case does not matter.
    pub async fn search(&self, actor: &Actor, text: &str, paging: &Paging) -> Result<List<Find>> {
        let text = text.trim().to_lowercase();
        let (start, size) = sliced_page(paging)?;
        if text.chars().count() > MAX_TEXT_CHARS {
            return Err(Error::Invalid(format!("A search may have at most {MAX_TEXT_CHARS} characters")));
        }
        let mut finds = Finds { text: &text, ranked: Vec::new() };
        for role in self.roles(actor).await? {
            finds.offer(FindKind::Role, &role.name, None);
        }
        for workflow in self.workflows(actor, &Paging::first(MAX_LIMIT)).await?.items {
            finds.offer(FindKind::Workflow, &workflow.name, workflow.description.as_deref());
        }
        for row in self.fleet_for(actor, &[]).await?.all() {
            let is_gone = row.record.deactivated_at.is_some();
            finds.offer(FindKind::Node, &row.node.name, if is_gone { Some("gone") } else { row.node.role.as_deref() });
        }
        let id = text.trim_start_matches('#').parse().ok().map(ExecutionId);
        if let Some(id) = id {
            match self.execution(actor, id).await {
                Ok(execution) => finds.add_execution(execution, Fit::Whole),
                Err(Error::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        for execution in self.executions(actor, Some(&text), None, &Paging::first(LATEST_EXECUTIONS)).await?.items {
            finds.add_execution(execution, Fit::Start);
        }
        finds.ranked.sort_by_key(|(fit, find)| (*fit, find.kind));
        Ok(List::slice(finds.ranked, start, size).map(|(_, find)| find))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Whole,
    Start,
    Within,
}

struct Finds<'a> {
    text: &'a str,
    ranked: Vec<(Fit, Find)>,
}

impl Finds<'_> {
    fn offer(&mut self, kind: FindKind, name: &str, about: Option<&str>) {
        let fit = match name.to_lowercase().find(self.text).filter(|_| !self.text.is_empty()) {
            None => return,
            Some(0) if name.len() == self.text.len() => Fit::Whole,
            Some(0) => Fit::Start,
            Some(_) => Fit::Within,
        };
        self.add(fit, kind, name.to_owned(), about.map(str::to_owned));
    }

    fn add_execution(&mut self, Execution { id, workflow, state, .. }: Execution, fit: Fit) {
        self.add(fit, FindKind::Execution, id.to_string(), Some(format!("{workflow}, {state}")));
    }

    fn add(&mut self, fit: Fit, kind: FindKind, name: String, about: Option<String>) {
        self.ranked.push((fit, Find { kind, name, about, is_exact: fit == Fit::Whole }));
    }
}
