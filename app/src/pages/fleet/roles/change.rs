//! Shows what an edit to the roles would do, and makes it only once the person has seen any nodes that it moves.

use thenward_model::fleet::role::{Move, RoleChange};
use thenward_services::{EditChecks, RoleEdit};

use crate::pages::prelude::*;

/// An edit that has been previewed and not made.
pub struct Proposal {
    edit: RoleEdit,
    checks: EditChecks,
    change: RoleChange,
    /// Reasons to ask first, other than those that `change` holds.
    concerns: Vec<String>,
}

/// Renders a form's two buttons. Preview comes first, so that Enter changes nothing.
pub fn buttons(verb: &str) -> Markup {
    html! { div.actions { button name="preview" value="true" { "Preview" } button.primary { (verb) } } }
}

/// Fails unless the visitor may do what the pressed button asks for.
pub fn authorize(visit: &Visit, form: &Fields) -> Result<()> {
    visit.actor.require(if form.flag("preview") { Permission::Read } else { Permission::Administer })?;
    Ok(())
}

impl Proposal {
    pub async fn new(visit: &Visit, edit: RoleEdit, checks: EditChecks) -> Result<Self> {
        let change = visit.services.roles.preview_roles(&visit.actor, &edit, &checks).await?;
        Ok(Self { edit, checks, change, concerns: Vec::new() })
    }

    pub fn changed_roles(&self) -> &[String] {
        &self.change.roles
    }

    /// Adds a sentence that the person must see before the edit is made.
    pub fn add_concern(&mut self, sentence: String) {
        self.concerns.push(sentence);
    }

    /// Answers a form with a preview, with a question, or by making the edit.
    ///
    /// `verb` is the label of the form's button, and `done` says that the edit was made.
    pub async fn settle(self, visit: &Visit, form: &Fields, verb: &str, done: &str) -> Result<Answer> {
        if form.flag("preview") {
            return Ok(Answer::preview(effect(&self.change)).with(self.details()));
        }
        let needs_consent =
            self.change.moves.total > 0 || !self.change.objections.is_empty() || !self.concerns.is_empty();
        match form.get("confirmed") {
            Some(digest) if digest == self.change.digest => {}
            Some(_) => return Ok(self.ask("The roles or the nodes have changed since you were asked.", verb)),
            None if needs_consent => return Ok(self.ask("Nothing is changed yet.", verb)),
            None => {}
        }
        // The digest covers the objections, so only those that were on screen are overridden.
        let checks = EditChecks { force: needs_consent, digest: Some(self.change.digest), ..self.checks };
        let change = visit.services.roles.edit_roles_if(&visit.actor, &self.edit, &checks).await?;
        Ok(made(done, &change))
    }

    fn ask(&self, opening: &str, verb: &str) -> Answer {
        let change = &self.change;
        let is_harmful = !change.objections.is_empty();
        Answer::ask(format!("{opening} {}", effect(change))).with(html! {
            (self.details())
            button.danger[is_harmful].primary[!is_harmful] name="confirmed" value=(change.digest) {
                (verb)
                @if is_harmful || change.moves.total == 0 {
                    " anyway"
                } @else {
                    " and move " (count(change.moves.total, "node"))
                }
            }
        })
    }

    fn details(&self) -> Markup {
        html! { @for concern in &self.concerns { p { (concern) } } (details(&self.change)) }
    }
}

/// Says in a sentence what a change would do.
pub fn effect(change: &RoleChange) -> String {
    if change.roles.is_empty() && change.traits.is_empty() {
        return "Nothing differs from what is saved.".to_owned();
    }
    let moved = count(change.moves.total, "node");
    let reclassified = count(change.reclassified, "node");
    match (change.moves.total, change.reclassified) {
        (0, 0) => "This would move no node, and change no node’s classes or parameters.".to_owned(),
        (_, 0) => format!("This would move {moved}."),
        (0, _) => format!("This would move no node, and change the classes or parameters of {reclassified}."),
        _ => format!("This would move {moved}, and change the classes or parameters of {reclassified}."),
    }
}

/// Renders a change's objections and warnings, and the nodes that it would move.
pub fn details(change: &RoleChange) -> Markup {
    let moves = &change.moves;
    let footer = html! {
        @if moves.total > moves.items.len() as u64 {
            footer.pager { "The first " (moves.items.len()) " of " (moves.total) " are shown." }
        }
    };
    html! {
        @for objection in &change.objections { p { (objection) "." } }
        @for warning in &change.warnings { p { (warning) } }
        @if moves.total > 0 {
            div.moves { (Table::new(&["Node", "Now", "Would be"], moves.items.iter().map(move_row)).footer(footer)) }
        }
    }
}

fn move_row(one: &Move) -> Row {
    let cells = html! {
        td { (node_link(&one.node)) }
        td.quiet { (one.from) }
        td { @if one.to.conflict.is_empty() { (one.to) } @else { span.badge.bad { (one.to) } } }
    };
    Row::new(&one.node, cells)
}

/// Says that a change was made, and what came of it.
fn made(done: &str, change: &RoleChange) -> Answer {
    let mut sentences = vec![done.to_owned()];
    if change.moves.total > 0 {
        sentences.push(format!("This moved {}.", count(change.moves.total, "node")));
    }
    if change.reclassified > 0 {
        sentences.push(format!("This changed the classes or parameters of {}.", count(change.reclassified, "node")));
    }
    sentences.extend(change.warnings.iter().cloned());
    let answer = Answer::done(sentences.join(" "));
    if change.warnings.is_empty() { answer } else { answer.as_warning() }
}
