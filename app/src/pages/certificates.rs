//! `/certificates`: who is asking, and who has been let in?

use thenward_model::certificate::{Certificate, CertificateState, Claims};

use super::prelude::*;
use crate::failure::Result;

#[derive(Clone, Serialize, Deserialize)]
pub struct CertificatesView {
    viewer: Viewer,
    waiting: List<Certificate>,
    listed: List<Certificate>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Sign,
    Reject,
    Revoke,
}

#[server(prefix = "/actions", endpoint = "certificates")]
async fn read_certificates(state: Option<CertificateState>, cursor: Option<String>) -> Result<CertificatesView> {
    let backend = backend();
    Ok(CertificatesView {
        viewer: backend.viewer().await?,
        waiting: backend.certificates(Some(CertificateState::Requested), None, Paging::default()).await?,
        listed: backend.certificates(state.or(Some(CertificateState::Signed)), None, Paging::at(cursor)).await?,
    })
}

#[server(prefix = "/actions", endpoint = "decide-certificate")]
async fn decide(
    decision: Decision,
    name: String,
    fingerprint: String,
    #[server(default)] allow_alt_names: bool,
) -> Result<Certificate> {
    match decision {
        Decision::Sign => {
            backend().sign_request(&name, thenward_model::certificate::Approval { fingerprint, allow_alt_names }).await
        }
        Decision::Reject => backend().reject_request(&name, &fingerprint).await,
        Decision::Revoke => backend().revoke_certificate(&name).await,
    }
}

#[component]
pub fn CertificatesPage() -> impl IntoView {
    let (state, cursor, action) = (query("state"), query("cursor"), ServerAction::<Decide>::new());
    let data = load(move || (state.get(), cursor.get()), |(state, cursor)| read_certificates(state, cursor));
    let content = move |CertificatesView { viewer, waiting, listed }| {
        let action = viewer.may(Permission::Sign).then_some(action);
        let title = format!("{} waiting", count(waiting.total, "request"));
        // Oldest first, so that a new request never moves the one under the pointer.
        let queue = match waiting.total {
            0 => empty(
                "Nobody is waiting",
                "A machine appears here when its agent, or Puppet, asks this server for a certificate.",
                None,
            ),
            _ => waiting.items.into_iter().rev().map(|waiting| request(waiting, action)).collect_view().into_any(),
        };
        let states = [
            CertificateState::Signed,
            CertificateState::Revoked,
            CertificateState::Expired,
            CertificateState::Rejected,
        ];
        let current = state.get_untracked().unwrap_or(CertificateState::Signed);
        let filter = tabs("state", current.into(), states.map(|state| (state.to_string(), state.label())));
        let headings = ["Name", "State", "Serial", "Decided", "Expires", ">Action"];
        let list = match listed.total {
            0 => empty("None", format!("No certificate is {current}."), None),
            _ => (
                table(&headings, listed.items.iter().map(|listed| row(listed.clone(), action)).collect()),
                pager(&listed),
            )
                .into_any(),
        };
        view! { <Card title>{queue}</Card> {filter} <Card>{list}</Card> }.into_any()
    };
    view! { <PageHead title="Certificates" /> {refusal(action.value())} {show(data, content)} }
}

fn subject(certificate: &Certificate) -> AnyView {
    (hidden("name", &certificate.name), hidden("fingerprint", &certificate.fingerprint)).into_any()
}

fn request(certificate: Certificate, action: Option<ServerAction<Decide>>) -> AnyView {
    let fields = subject(&certificate);
    let Certificate {
        name,
        fingerprint,
        source,
        requested_at,
        claims: Claims { alt_names, extensions, objection },
        ..
    } = certificate;
    let (can_be_signed, has_alt_names) = (objection.is_none(), !alt_names.is_empty());
    let warning = objection.map(|why| format!("This request can never be signed. {why}.")).or_else(|| {
        has_alt_names.then(|| {
            format!("It also asks for the names {}. Its holder could pass for those servers.", alt_names.join(", "))
        })
    });
    let form = action.map(|action| {
        view! {
            <ActionForm action attr:class="actions">
                {fields}
                {(has_alt_names && can_be_signed).then(|| view! { <label class="check"><input type="checkbox" name="allow_alt_names" value="true" /> "Allow those names"</label> })}
                <button name="decision" value="reject">"Reject"</button>
                <button name="decision" value="sign" class="primary" disabled=!can_be_signed>"Approve"</button>
            </ActionForm>
        }
    });
    view! {
        <article class="request" aria-label=name.clone()>
            <div>
                <p><b>{name.clone()}</b> " " <span class="quiet">"from " {source} " · " {ago(requested_at)}</span></p>
                <code class="fingerprint">{fingerprint}</code>
                <p class="chips">{extensions.into_iter().map(|(key, value)| view! { <code>{format!("{key} = {value}")}</code> }).collect_view()}</p>
                {warning.map(|warning| view! { <p class="notice warning">{warning}</p> })}
            </div>
            {form}
        </article>
    }
    .into_any()
}

fn row(certificate: Certificate, action: Option<ServerAction<Decide>>) -> AnyView {
    let fields = subject(&certificate);
    let revoke = action.filter(|_| certificate.state == CertificateState::Signed).map(|action| {
        let question = format!("{} will be disconnected, and must enrol again with a new key.", certificate.name);
        view! {
            <Confirm label="Revoke" question>
                <ActionForm action>{fields} <button name="decision" value="revoke" class="danger">"Revoke it"</button></ActionForm>
            </Confirm>
        }
    });
    view! {
        <tr>
            <td><b>{certificate.name}</b></td>
            <td>{badge(certificate.state)}</td>
            <td class="code" title=certificate.fingerprint>{or_dash(certificate.serial)}</td>
            <td>{certificate.decided_at.map(ago)} <span class="quiet">{certificate.decided_by.map(|who| format!(" by {who}"))}</span></td>
            <td>{or_dash(certificate.expires_at.map(date))}</td>
            <td class="end">{revoke}</td>
        </tr>
    }
    .into_any()
}
