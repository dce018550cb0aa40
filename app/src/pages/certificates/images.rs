//! `/certificates/images`: the certificates that are baked into machine images, and who still uses each.

use thenward_model::ca::enrolment::{Image, ImageStatus, ImageUse};

use super::history::{self, Revoke};
use super::{field, grant_words, head, history_link};
use crate::failure::Result;
use crate::pages::prelude::*;

#[server(prefix = "/actions", endpoint = "images")]
async fn read_images() -> Result<(Viewer, Vec<ImageStatus>)> {
    Ok((backend().viewer().await?, backend().images().await?))
}

/// Declares a certificate to be an image certificate, or removes the declaration if there is no `usage`.
#[server(prefix = "/actions", endpoint = "declare-image")]
async fn declare_image(
    name: String,
    usage: Option<ImageUse>,
    names: Option<String>,
    role: Option<String>,
    environment: Option<String>,
) -> Result<()> {
    let names = typed(names);
    let role = typed(role);
    let environment = typed(environment);
    backend()
        .put_image(&name.trim().to_lowercase(), usage.map(|usage| Image { usage, names, role, environment }).as_ref())
        .await
}

#[component]
pub fn ImagesPage() -> impl IntoView {
    let declaring = ServerAction::<DeclareImage>::new();
    let revoking = ServerAction::<Revoke>::new();
    let content = move |(viewer, images): (Viewer, Vec<ImageStatus>)| {
        let may_declare = viewer.may(Permission::Administer);
        let form = may_declare.then(|| {
            view! {
                <Card title="Declare an image certificate">
                    <ActionForm action=declaring attr:class="fields">
                        <label>"Its name" <input name="name" required placeholder="image-2031-04" autocomplete="off" /></label>
                        <label>"Nodes may" <select name="usage"><option value="enrol">"only enrol with it"</option> <option value="shared">"share it"</option></select></label>
                        {field("Node names", "names", "any, or web*")}
                        {field("Role on enrolling", "role", "none")}
                        {field("Environment on enrolling", "environment", "its role’s")}
                        <button class="primary">"Declare"</button>
                    </ActionForm>
                </Card>
            }
        });
        let advice = "Issue a certificate, declare it here, and bake it into the image. Start the agent with --image-cert and --image-key.";
        let row =
            |image| row(image, may_declare.then_some(declaring), viewer.may(Permission::Sign).then_some(revoking));
        let list = match images.is_empty() {
            true => empty(
                "No image certificates",
                advice,
                Some("thenward cert issue image-2031-04 --data /var/lib/thenward --out image".into()),
            ),
            false => table(
                &["Image", "Certificate", "Nodes may", "Sharing it now", "Enrolled with it", ">Action"],
                images.into_iter().map(row).collect(),
            ),
        };
        view! { {form} <Card>{list}</Card> }.into_any()
    };
    view! { {head()} {refusal(declaring.value())} {history::reply(revoking)} {show(load(|| (), |()| read_images()), content)} }
}

fn row(
    image: ImageStatus,
    declaring: Option<ServerAction<DeclareImage>>,
    revoking: Option<ServerAction<Revoke>>,
) -> AnyView {
    let ImageStatus { name, definition, certificate, sharing, enrolled, last_enrolled_at } = image;
    let consequence = format!(
        "{} will be disconnected. Nodes that have enrolled with it keep their own certificates.",
        count(sharing.total, "node")
    );
    let revoke = certificate
        .as_ref()
        .zip(revoking)
        .map(|(certificate, revoking)| history::revoke_button(certificate, consequence, revoking));
    let is_invalid =
        certificate.as_ref().is_none_or(|it| it.state != thenward_model::ca::certificate::CertificateState::Signed);
    let change = definition
        .clone()
        .zip(declaring)
        .and_then(|(definition, declaring)| change(&name, definition, is_invalid, declaring));
    let usage = definition.map_or_else(
        || view! { <span class="badge warning">"not declared"</span> }.into_any(),
        |Image { usage, names, role, environment }| {
            let limits = names.map(|names| format!("as {names}")).into_iter().chain(grant_words(role, environment).map(|words| format!("gives {words}")));
            view! { {if usage == ImageUse::Shared { "share it" } else { "only enrol" }} <small class="cause">{limits.collect::<Vec<_>>().join(", ")}</small> }.into_any()
        },
    );
    let certificate_status = certificate.map(|it| view! { {badge(it.state)} <span class="quiet">{it.expires_at.filter(|_| !is_invalid).map(|at| format!(" until {}", date(at)))}</span> });
    let sharers = (sharing.total > 0).then(|| {
        view! { <a class="number" href=nodes_link(&selector_for("image", Some(&name)))>{count(sharing.total, "node")}</a> <small class="cause">{some_nodes(&sharing)}</small> }
    });
    view! {
        <tr>
            <td>{history_link(&name)}</td>
            <td>{or_dash(certificate_status)}</td>
            <td>{usage}</td>
            <td class="value">{or_dash(sharers)}</td>
            <td>{or_dash(last_enrolled_at.map(|at| view! { {enrolled} <span class="quiet">", the last " {ago(at)}</span> }))}</td>
            <td class="end"><div class="actions">{change} {revoke}</div></td>
        </tr>
    }
    .into_any()
}

/// Renders the button for an image certificate's next stage, if it has one: ending sharing, or removal.
fn change(
    name: &str,
    Image { usage, names, role, environment }: Image,
    is_invalid: bool,
    declaring: ServerAction<DeclareImage>,
) -> Option<AnyView> {
    let (label, question) = match (is_invalid, usage) {
        (true, _) => ("Remove", "It will no longer be an image certificate."),
        (false, ImageUse::Shared) => (
            "End sharing",
            "Its agents will obtain certificates of their own. A node with no agent will get no catalog until it has one.",
        ),
        (false, ImageUse::Enrol) => return None,
    };
    let kept = [
        ("name", Some(name.to_owned())),
        ("usage", (!is_invalid).then(|| "enrol".into())),
        ("names", names),
        ("role", role),
        ("environment", environment),
    ];
    let fields = kept.map(|(field, value)| value.map(|value| hidden(field, value)));
    Some(view! { <Confirm label question><ActionForm action=declaring>{fields} <button class="danger">{label} " now"</button></ActionForm></Confirm> }.into_any())
}
