//! The queue of changes to the workflow's text, which the server applies one at a time, and their undo history.

use leptos::prelude::*;
use leptos::server_fn::codec::Json;
use serde_json::Value;
use thenward_model::executions::workflow::{Checked, Edit, Layout, Point, set_at};

use super::{Editor, Snapshot, Stored};
#[cfg(feature = "ssr")]
use crate::backend::backend;
use crate::failure::Result;
use crate::ui::Tone;

const MAX_UNDOS: usize = 200;

/// One operation in the editor's queue.
#[derive(Clone)]
pub enum Change {
    Edit(Edit),
    /// Adds a step, under `name` or the first free name like it.
    Add {
        name: String,
        content: Value,
        at: Option<Point>,
    },
    /// Checks the text that has been typed, and updates the graph from it.
    Check,
    Undo,
    Redo,
    /// Saves the workflow, and runs the callback if the save succeeds.
    Save(Option<Callback<()>>),
}

/// Applies an edit to the text, if one is given, and returns the resulting text with the checker's result.
#[server(prefix = "/actions", endpoint = "revise-workflow", input = Json)]
async fn revise(name: String, source: String, edit: Option<Edit>) -> Result<(String, Checked)> {
    let source = match edit {
        Some(edit) => backend().edit_workflow(&name, &source, edit).await?,
        None => source,
    };
    let checked = backend().check_workflow(&name, &source).await?;
    Ok((source, checked))
}

/// Saves the text and layout, and returns the new version. On a conflict, returns the newer file and a diff from it.
#[server(prefix = "/actions", endpoint = "store-workflow", input = Json)]
async fn store(
    name: String,
    source: String,
    layout: Layout,
    based_on: u32,
) -> Result<std::result::Result<u32, (Stored, String)>> {
    let backend = backend();
    match backend.save_workflow(&name, &source, based_on).await {
        Ok(file) => backend.save_layout(&name, &layout).await.map(|()| Ok(file.version)),
        Err(refusal) if refusal.status == 409 => {
            // A save is also refused if it would break another workflow, or replace a built-in one.
            let theirs =
                backend.workflow(&name).await.ok().filter(|theirs| theirs.version != based_on).ok_or(refusal)?;
            let layout = backend.workflow_layout(&name).await?;
            let diff = backend.workflow_diff(&name, theirs.version, &source).await?;
            Ok(Err((Stored { version: theirs.version, snapshot: Snapshot { text: theirs.source, layout } }, diff)))
        }
        Err(other) => Err(other),
    }
}

impl Editor {
    /// Queues a change, and starts processing the queue if it was idle.
    pub fn change(self, change: Change) {
        if !self.may_edit {
            return;
        }
        // The panel must show this edit at once, since its next change builds on what it shows.
        if let Change::Edit(Edit::Set { path, value }) = &change {
            self.document.update(|document| set_at(document, path, value.clone()));
        }
        self.queue.write().push_back(change);
        if self.queue.read_untracked().len() == 1 {
            leptos::task::spawn_local(self.process_queue());
        }
    }

    pub(super) fn edit(self, edit: Edit) {
        self.change(Change::Edit(edit));
    }

    pub(super) fn snapshot(self) -> Snapshot {
        Snapshot { text: self.text.get_untracked(), layout: self.layout.get_untracked() }
    }

    /// Pushes the current state onto the undo stack.
    pub(super) fn push_undo(self) {
        let before =
            Snapshot { text: self.history.read_untracked().settled.clone(), layout: self.layout.get_untracked() };
        let mut history = self.history.write();
        history.past.push(before);
        history.future.clear();
        if history.past.len() > MAX_UNDOS {
            history.past.remove(0);
        }
    }

    /// Performs the queued changes in order, until the queue is empty or the editor closes.
    async fn process_queue(self) {
        while let Some(change) = self.queue.try_with_untracked(|queue| queue.front().cloned()).flatten() {
            self.record_typing();
            let done = self.perform(change).await;
            if self.queue.try_update(|queue| queue.pop_front()).is_none() {
                return;
            }
            if let Err(refusal) = done {
                self.show_message(Tone::Bad, refusal.message);
            }
            if self.queue.read_untracked().is_empty() {
                self.document.set(self.checked.read_untracked().document.clone());
            }
        }
    }

    async fn perform(self, change: Change) -> Result<()> {
        match change {
            Change::Check => self.send(None).await.map(drop),
            Change::Edit(edit) => self.send(Some(edit)).await.map(drop),
            Change::Add { name, content, at } => {
                let taken = |name: &str| self.places.read_untracked().contains_key(name);
                let name = (1..)
                    .map(|number| if number == 1 { name.clone() } else { format!("{name}-{number}") })
                    .find(|name| !taken(name))
                    .unwrap_or(name);
                let others = self.places.get_untracked();
                if self.send(Some(Edit::Set { path: vec!["steps".into(), name.clone()], value: content })).await? {
                    at.inspect(|at| self.layout.set(others.into_iter().chain([(name.clone(), *at)]).collect()));
                    self.select([name.clone()]);
                    super::canvas::focus_step(name);
                }
                Ok(())
            }
            Change::Undo | Change::Redo => {
                let now = self.snapshot();
                let history = &mut *self.history.write();
                let (from, to) = if matches!(change, Change::Undo) {
                    (&mut history.past, &mut history.future)
                } else {
                    (&mut history.future, &mut history.past)
                };
                if let Some(Snapshot { text, layout }) = from.pop() {
                    to.push(now);
                    history.settled.clone_from(&text);
                    self.text.set(text);
                    self.layout.set(layout);
                    self.queue.write().insert(1, Change::Check);
                }
                Ok(())
            }
            Change::Save(then) => self.save(then).await,
        }
    }

    /// Makes any text typed since the last check an undo step of its own.
    fn record_typing(self) {
        let text = self.text.get_untracked();
        if text != self.history.read_untracked().settled {
            self.push_undo();
            self.history.write().settled = text;
        }
    }

    /// Has the server apply `edit` and check the text. Returns false if the editor has closed meanwhile.
    async fn send(self, edit: Option<Edit>) -> Result<bool> {
        let (before, (text, checked)) = loop {
            let before = self.text.get_untracked();
            let answer = revise(self.name.get_value(), before.clone(), edit.clone()).await?;
            match self.text.try_get_untracked() {
                None => return Ok(false),
                Some(now) if now == before => break (before, answer),
                // The user typed during the request, and applying the response would undo that.
                Some(_) => self.record_typing(),
            }
        };
        if text != before {
            self.push_undo();
            self.history.write().settled.clone_from(&text);
            self.text.set(text);
            self.message.set(None);
        }
        if let Some(Edit::Rename { step, to }) = &edit {
            self.follow_rename(step, to);
        }
        self.show(checked);
        Ok(true)
    }

    /// Displays a checker's result. While the YAML cannot be parsed at all, the graph stays as it last was.
    fn show(self, fresh: Checked) {
        let count = self.places.read_untracked().len();
        self.checked.update(|checked| {
            if fresh.document.is_null() { checked.problems = fresh.problems } else { *checked = fresh }
        });
        let places = self.places.get_untracked();
        self.selection.update(|selection| selection.retain(|step| places.contains_key(step)));
        if self.layout.read_untracked().is_empty()
            && (places.len() != count || !self.viewport.shows_all(places.values()))
        {
            self.fit();
        }
    }

    /// Applies a step's new name to the focus, the layout, the selection, the document and the queued changes.
    fn follow_rename(self, from: &str, to: &str) {
        // The renamed step gets a new box, so the focus has to move to it.
        if document().active_element().is_some_and(|focused| focused.id() == format!("step-{from}")) {
            super::canvas::focus_step(to.to_owned());
        }
        self.layout.update(|layout| {
            let place = layout.remove(from);
            layout.extend(place.map(|place| (to.to_owned(), place)));
        });
        self.selection.update(|selection| selection.extend(selection.contains(from).then(|| to.to_owned())));
        self.document.update(|document| {
            let content = document["steps"].as_object_mut().and_then(|steps| steps.remove(from));
            set_at(document, &["steps".into(), to.to_owned()], content.unwrap_or_default());
        });
        for change in self.queue.write().iter_mut().skip(1) {
            let names = match change {
                Change::Edit(Edit::Set { path, .. }) if path[0] == "steps" => path.iter_mut().skip(1).take(1).collect(),
                Change::Edit(Edit::Connect { earlier, later } | Edit::Disconnect { earlier, later }) => {
                    vec![earlier, later]
                }
                Change::Edit(Edit::Rename { step, .. }) => vec![step],
                Change::Edit(Edit::Remove { steps }) => steps.iter_mut().collect(),
                _ => Vec::new(),
            };
            names.into_iter().filter(|name| *name == from).for_each(|name| to.clone_into(name));
        }
    }

    async fn save(self, then: Option<Callback<()>>) -> Result<()> {
        self.layout
            .update(|layout| layout.retain(|step, _| self.checked.read_untracked().workflow.position(step).is_some()));
        let snapshot = self.snapshot();
        let based_on = self.stored.read_untracked().version;
        match store(self.name.get_value(), snapshot.text.clone(), snapshot.layout.clone(), based_on).await? {
            _ if self.text.is_disposed() => {}
            Ok(version) => {
                self.stored.set(Stored { version, snapshot });
                self.conflict.set(None);
                self.show_message(Tone::Good, format!("Saved as version {version}"));
                then.inspect(|then| then.run(()));
            }
            Err(conflict) => self.conflict.set(Some(conflict)),
        }
        Ok(())
    }
}
