//! `/certificates/images`: the certificates that are baked into machine images, and who still uses each.

use thenward_model::ca::certificate::CertificateState;
use thenward_model::ca::enrolment::{Image, ImageStatus, ImageUse};
use thenward_services::{Precondition, version_of};

use super::history::revoke_button;
use super::{grant_words, history_link, tab_page};
use crate::pages::access::ask_about;
use crate::pages::prelude::*;

const PATH: &str = "/certificates/images";

pub async fn page(visit: &Visit) -> Result<Page> {
    let images = visit.services.enrolment.images(&visit.actor).await?;
    let chosen = images.iter().find(|image| Some(image.name.as_str()) == visit.query.get("image"));
    let headings = ["Image", "Certificate", "Nodes may", "Sharing it now", "Enrolled with it", ">Action"];
    let rows = images.iter().map(|image| row(visit, image).current(chosen == Some(image)));
    let table = Table::new(&headings, rows).class("certificates").or_empty(empty_with_example(
        "No image certificates",
        "Issue a certificate, declare it here, and bake it into the image. \
        Start the agent with --image-cert and --image-key.",
        "thenward cert issue image-2031-04 --data /var/lib/thenward --out image",
    ));
    let content = html! {
        @if visit.may(Permission::Administer) { (chosen.map_or_else(new_form, edit_form)) }
        (card(table))
    };
    Ok(tab_page(visit, content))
}

pub async fn declare(visit: &Visit, form: Fields) -> Result<Answer> {
    let Visit { services, actor, .. } = visit;
    actor.require(Permission::Administer)?;
    let name = form.text("name").to_lowercase();
    let image = Image {
        usage: form.require("usage")?,
        names: form.owned("names"),
        role: form.owned("role"),
        environment: form.owned("environment"),
    };
    let warnings = services.enrolment.image_warnings(actor, &name, &image).await?;
    if let Some(question) = ask_about(&form, &warnings, "Declare it anyway") {
        return Ok(question);
    }
    let has_accepted_warnings = !warnings.is_empty();
    services.enrolment.put_image(actor, &name, &image, &form.precondition(), has_accepted_warnings).await?;
    Ok(Answer::done(format!("{name} is an image certificate, and nodes may {}.", describe_use(image.usage))))
}

pub async fn end_sharing(visit: &Visit, form: Fields) -> Result<Answer> {
    let Visit { services, actor, .. } = visit;
    actor.require(Permission::Administer)?;
    let name = form.exact("name");
    let image = Image { usage: ImageUse::Enrol, ..services.enrolment.image(actor, name).await? };
    services.enrolment.put_image(actor, name, &image, &seen(&form), false).await?;
    Ok(Answer::done(format!("Nodes may now only enrol with {name}.")))
}

pub async fn remove(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.exact("name");
    visit.services.enrolment.remove_image(&visit.actor, name, &seen(&form)).await?;
    Ok(Answer::done(format!("{name} is no longer an image certificate.")))
}

/// Returns the version of the declaration that a row's button was shown beside.
fn seen(form: &Fields) -> Precondition {
    Precondition::Version(form.exact("seen").to_owned())
}

fn new_form() -> Markup {
    let blank = Image { usage: ImageUse::Enrol, names: None, role: None, environment: None };
    let fields = html! {
        (Input::text("Certificate name", "name").required().placeholder("image-2031-04"))
        (inputs(&blank))
        button.primary { "Declare" }
    };
    titled_card("Declare an image certificate", Form::create("declare-image").class("fields").around(fields))
}

fn edit_form(ImageStatus { name, definition, .. }: &ImageStatus) -> Markup {
    // An image that nobody has declared is listed because nodes share it.
    let undeclared = Image { usage: ImageUse::Shared, names: None, role: None, environment: None };
    let fields = html! {
        (inputs(definition.as_ref().unwrap_or(&undeclared)))
        button.primary { @if definition.is_some() { "Save" } @else { "Declare" } }
    };
    let form = Form::edit("declare-image", definition.as_ref().map(version_of)).about("name", name);
    card_with(
        &format!("The image certificate {name}"),
        html! { a href=(PATH) { "Declare another instead" } },
        form.class("fields").around(fields),
    )
}

fn inputs(image: &Image) -> Markup {
    let uses = [ImageUse::Enrol, ImageUse::Shared].map(|usage| (usage, describe_use(usage)));
    html! {
        (Input::choice("Nodes may", "usage", uses).value(image.usage))
        (Input::text("Node names", "names").optional_value(image.names.as_ref()).placeholder("any, or web*"))
        (Input::text("Role on enrolling", "role").optional_value(image.role.as_ref()).placeholder("none"))
        (Input::text("Environment on enrolling", "environment")
            .optional_value(image.environment.as_ref())
            .placeholder("its role’s"))
    }
}

fn describe_use(usage: ImageUse) -> &'static str {
    match usage {
        ImageUse::Enrol => "only enrol with it",
        ImageUse::Shared => "share it",
    }
}

fn row(visit: &Visit, image: &ImageStatus) -> Row {
    let ImageStatus { name, definition, certificate, sharing, enrolled, last_enrolled_at } = image;
    let valid = certificate.as_ref().filter(|certificate| certificate.state == CertificateState::Signed);
    let sharers = selector_for("image", Some(name));
    let consequence = format!(
        "{} will be disconnected. Nodes that have enrolled with it keep their own certificates.",
        count(sharing.total, "node")
    );
    let cells = html! {
        td.long-name { (history_link(name)) }
        td {
            (or_dash(certificate.as_ref().map(|certificate| badge(certificate.state))))
            @if let Some(at) = valid.and_then(|valid| valid.expires_at) { small.cause { "until " (visit.date(at)) } }
        }
        td.wide {
            @if let Some(definition) = definition {
                (describe_use(definition.usage))
                @if let Some(names) = &definition.names { small.cause { "as " (names) } }
                @if let Some(grant) = grant_words(&definition.grant()) { small.cause { "gives " (grant) } }
            } @else {
                span.badge.warning { "not declared" }
            }
        }
        td.wraps {
            (or_dash((sharing.total > 0).then(|| html! {
                a.number href=(nodes_path(&sharers)) { (count(sharing.total, "node")) }
                small.cause { (some_nodes(sharing, Some(&sharers))) }
            })))
        }
        td { (or_dash(last_enrolled_at.map(|at| html! { (enrolled) small.cause { "the last " (visit.ago(at)) } }))) }
        td.end {
            div.actions {
                @if visit.may(Permission::Administer) { (admin_buttons(image, valid.is_some())) }
                @if let Some(valid) = valid { (revoke_button(visit, valid, &consequence)) }
            }
        }
    };
    Row::new(name, cells)
}

fn admin_buttons(ImageStatus { name, definition, .. }: &ImageStatus, is_valid: bool) -> Markup {
    let edit = link(PATH, &[("image", name)]);
    let Some(definition) = definition else { return html! { a.button href=(edit) { "Declare…" } } };
    let button = |action, label: &str, question| {
        let content = html! { (hidden("seen", version_of(definition))) button.danger { (label) " now" } };
        Form::action(action).about("name", name).confirm(label, question, content)
    };
    let on_ending = "Agents that share this certificate will obtain their own. \
        A node with no agent will get no catalog until it has one.";
    let on_removal = if is_valid {
        "This becomes an ordinary certificate again, with which any holder can act as a node of that name. \
        If it is in an image, revoke it first."
    } else {
        "This will no longer be an image certificate."
    };
    html! {
        a.button href=(edit) { "Edit" }
        @if is_valid && definition.usage == ImageUse::Shared { (button("end-image-sharing", "End sharing", on_ending)) }
        (button("remove-image", "Remove", on_removal))
    }
}
