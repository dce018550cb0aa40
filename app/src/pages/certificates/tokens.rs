//! `/certificates/tokens`: enrolment tokens, and what to paste for one.

use thenward_model::ca::enrolment::{EnrolmentToken, TokenState};

use super::{field, grant_words, head};
use crate::failure::{Notice, Result};
use crate::pages::prelude::*;

#[server(prefix = "/actions", endpoint = "enrolment-tokens")]
async fn read_tokens(cursor: Option<String>) -> Result<(Viewer, List<EnrolmentToken>)> {
    Ok((backend().viewer().await?, backend().enrolment_tokens(Paging::at(cursor)).await?))
}

#[server(prefix = "/actions", endpoint = "make-enrolment-token")]
async fn make_token(
    role: Option<String>,
    environment: Option<String>,
    names: Option<String>,
    uses: Option<String>,
    expires_in: Option<String>,
) -> Result<Notice> {
    let role = typed(role);
    let environment = typed(environment);
    let names = typed(names);
    let uses = typed(uses);
    let expires_in = typed(expires_in);
    let uses = uses.map(|uses| uses.parse().unwrap_or(0));
    let made = backend()
        .create_enrolment_token(&thenward_model::ca::enrolment::TokenRequest {
            role,
            environment,
            names,
            uses,
            expires_in,
        })
        .await?;
    let url = backend().viewer().await?.fleet_url;
    let token = made.token;
    let agent = format!(
        "THENWARD_TOKEN={token} thenward-agent --server {url} \\\n  --ca-file ca.pem --data /var/lib/thenward-agent --name \"$(hostname -f)\""
    );
    Ok(Notice {
        notice: format!("Token {} is not shown again. Use whichever of these suits the machine.", made.details.id),
        listings: vec![
            ("User-data, for Puppet and for the agent".into(), made.user_data),
            ("User-data for a bare machine, which installs both".into(), made.bootstrap),
            ("csr_attributes.yaml, in Puppet’s confdir".into(), made.csr_attributes),
            ("The agent alone".into(), agent),
        ],
    })
}

#[server(prefix = "/actions", endpoint = "revoke-enrolment-token")]
async fn revoke_token(id: i64) -> Result<()> {
    backend().revoke_enrolment_token(id).await.map(drop)
}

#[component]
pub fn TokensPage() -> impl IntoView {
    let cursor = query::<String>("cursor");
    let making = ServerAction::<MakeToken>::new();
    let revoking = ServerAction::<RevokeToken>::new();
    let content = move |(viewer, tokens): (Viewer, List<EnrolmentToken>)| {
        let may_sign = viewer.may(Permission::Sign);
        let form = may_sign.then(|| {
            view! {
                <Card title="A new token">
                    <ActionForm action=making attr:class="fields">
                        {field("Role", "role", "none")}
                        {field("Environment", "environment", "its role’s")}
                        {field("Names", "names", "any, or web*.example.com")}
                        <label class="short">"Uses" <input name="uses" type="number" min="1" placeholder="1" /></label>
                        <label class="short">"Expires in" <input name="expires_in" placeholder="24h" autocomplete="off" /></label>
                        <button class="primary">"Make a token"</button>
                    </ActionForm>
                </Card>
            }
        });
        let advice = "A machine that sends one gets its certificate and its role with nobody watching.";
        let rows = tokens.items.iter().map(|token| row(token.clone(), may_sign.then_some(revoking))).collect();
        let list = match tokens.total {
            0 => empty("No tokens yet", advice, None),
            _ => (
                table(&["Token", "State", "Gives", "Names", ">Used", "Expires", "Made", ">Action"], rows),
                pager(&tokens),
            )
                .into_any(),
        };
        view! { {form} {reply(making.value())} <Card>{list}</Card> }.into_any()
    };
    view! { {head()} {refusal(revoking.value())} {show(load(move || cursor.get(), read_tokens), content)} }
}

fn row(token: EnrolmentToken, revoking: Option<ServerAction<RevokeToken>>) -> AnyView {
    let revoke = revoking.filter(|_| token.state == TokenState::Active).map(|revoking| {
        view! {
            <Confirm label="Revoke" question="Requests with it will wait for a person. The certificates that it has obtained stay valid.">
                <ActionForm action=revoking>{hidden("id", token.id)} <button class="danger">"Revoke the token"</button></ActionForm>
            </Confirm>
        }
    });
    view! {
        <tr>
            <td><b>{token.id}</b></td>
            <td>{badge(token.state)}</td>
            <td>{or_dash(grant_words(token.role, token.environment))}</td>
            <td class="code">{token.names.unwrap_or_else(|| "*".into())}</td>
            <td class="end">{format!("{} of {}", token.used, token.uses)}</td>
            <td>{exact(token.expires_at)}</td>
            <td class="wide">{ago(token.created_at)} <span class="quiet">{format!(" by {}", token.created_by)}</span></td>
            <td class="end">{revoke}</td>
        </tr>
    }
    .into_any()
}
