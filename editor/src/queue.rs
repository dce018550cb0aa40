//! The queue of changes to the workflow's text, which the server applies one at a time, and their undo history.

use std::time::Duration;

use leptos::prelude::*;
use serde_json::Value;
use thenward_model::executions::workflow::{Checked, Edit, Point, set_at};
use thenward_ui::editor::{Revise, Revised, Snapshot};

use crate::Editor;
use crate::parts::Tone;
use crate::server::{Failure, Result, call};

/// How long a change waits before it is sent again, while the server cannot be used.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
const MAX_UNDOS: usize = 200;
const HAS_PROBLEMS: &str = "Not saved, because of the problems listed below the YAML";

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
    Save,
    /// Saves the workflow, and goes to its preview if that succeeds.
    SaveAndRun,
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

    /// Performs the queued changes in order, until the queue is empty.
    async fn process_queue(self) {
        while let Some(change) = self.queue.with_untracked(|queue| queue.front().cloned()) {
            self.record_typing();
            let is_save = matches!(change, Change::Save | Change::SaveAndRun);
            let failure = self.perform(change).await.err();
            let outage = failure.clone().filter(Failure::is_temporary);
            let is_held = outage.is_some() && !is_save;
            if outage != self.outage.get_untracked() {
                self.outage.set(outage);
            }
            // An edit waits for the server. A save does not, so that it never happens at a time that nobody chose.
            if is_held {
                self.queue.write().retain(|change| !matches!(change, Change::Save | Change::SaveAndRun));
                return set_timeout(move || leptos::task::spawn_local(self.process_queue()), RETRY_INTERVAL);
            }
            self.queue.write().pop_front();
            if let Some(refusal) = failure.filter(|failure| !failure.is_temporary()) {
                self.show_refusal(refusal);
            }
            if self.queue.read_untracked().is_empty() {
                self.document.set(self.checked.read_untracked().document.clone());
            }
        }
    }

    fn show_refusal(self, Failure { message, problems, .. }: Failure) {
        self.refusals.notify();
        if problems.is_empty() {
            return self.show_message(Tone::Bad, message);
        }
        self.checked.write().problems = problems;
        self.show_message(Tone::Bad, HAS_PROBLEMS);
    }

    async fn perform(self, change: Change) -> Result<()> {
        match change {
            Change::Check => self.send(None).await,
            Change::Edit(edit) => self.send(Some(edit)).await,
            Change::Add { name, content, at } => {
                let taken = |name: &str| self.places.read_untracked().contains_key(name);
                let name = (1..)
                    .map(|number| if number == 1 { name.clone() } else { format!("{name}-{number}") })
                    .find(|name| !taken(name))
                    .unwrap_or(name);
                let others = self.places.get_untracked();
                self.send(Some(Edit::Set { path: vec!["steps".into(), name.clone()], value: content })).await?;
                if let Some(at) = at {
                    self.layout.set(others.into_iter().chain([(name.clone(), at)]).collect());
                }
                self.select([name.clone()]);
                super::canvas::focus_step(name);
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
            Change::Save => self.save().await.map(drop),
            Change::SaveAndRun => {
                if self.save().await? {
                    window().location().assign(&self.run_path()).ok();
                }
                Ok(())
            }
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

    /// Has the server apply `edit` and check the text.
    async fn send(self, edit: Option<Edit>) -> Result<()> {
        let (before, Revised { source: text, checked }) = loop {
            let request = Revise { name: self.name.get_value(), source: self.text.get_untracked(), edit: edit.clone() };
            let answer = call(&request).await?;
            if *self.text.read_untracked() == request.source {
                break (request.source, answer);
            }
            // The user typed during the request, and applying the response would undo that.
            self.record_typing();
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
        Ok(())
    }

    /// Displays a checker's result. While the YAML cannot be parsed at all, the graph stays as it last was.
    fn show(self, fresh: Checked) {
        let says_problems = self.message.read_untracked().as_ref().is_some_and(|(_, text)| text == HAS_PROBLEMS);
        if says_problems && fresh.problems.is_empty() {
            self.message.set(None);
        }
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
}
