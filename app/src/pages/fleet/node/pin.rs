//! Pins a node to a role, an environment or both.

use thenward_model::core::suggest::did_you_mean;
use thenward_model::fleet::node::NodeDetail;
use thenward_model::fleet::role::{BASE, Choice};
use thenward_services::pin_version;

use crate::pages::prelude::*;

pub fn form(detail: &NodeDetail) -> Markup {
    let fields = html! {
        (Input::text("Role", "role").optional_value(detail.pin.role.as_ref()))
        (Input::text("Environment", "environment").optional_value(detail.pin.environment.as_ref()))
        button.primary { "Save the pin" }
    };
    Form::edit("pin-node", pin_version(&detail.pin)).about("name", &detail.node.name).class("stack").confirm(
        "Pin",
        "A pin overrides the node’s certificate, its facts and every rule. Clear both fields to remove the pin.",
        fields,
    )
}

/// Saves a pin, or removes it if both of its fields are empty. It asks first if the role is not defined.
pub async fn save(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.actor.require(Permission::Administer)?;
    let name = form.exact("name");
    let pin = Choice { role: form.owned("role"), environment: form.owned("environment") };
    if let Some(role) = &pin.role
        && form.exact("confirmed") != role
        && let Some(question) = ask_if_undefined(visit, role).await?
    {
        return Ok(question);
    }
    let detail = visit.services.roles.pin_node(&visit.actor, name, pin, &form.precondition()).await?;
    let outcome = if detail.pin.is_empty() { "is no longer pinned" } else { "is pinned" };
    Ok(Answer::done(format!("{name} {outcome}, and now has {}.", detail.placement)))
}

async fn ask_if_undefined(visit: &Visit, role: &str) -> Result<Option<Answer>> {
    let roles = visit.services.roles.roles(&visit.actor).await?;
    if roles.iter().any(|known| known.name == role && known.definition.is_some()) {
        return Ok(None);
    }
    let others = roles.iter().map(|known| known.name.as_str()).filter(|name| *name != role && *name != BASE);
    let hint = did_you_mean(role, others).unwrap_or_default();
    let question =
        format!("The role “{}” is not defined, so the node gets only the base role. {hint}", shorten(role, 128));
    let button = html! { button name="confirmed" value=(role) { "Pin it anyway" } };
    Ok(Some(Answer::ask(question.trim_end()).with(button)))
}
