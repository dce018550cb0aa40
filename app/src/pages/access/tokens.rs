//! `/access/tokens`: the API tokens that scripts sign in with.

use thenward_model::access::account::{ApiToken, ApiTokenState};
use thenward_model::core::rights::Access;

use super::{head, rights_fields, rights_view};
use crate::failure::{Notice, Result};
use crate::pages::prelude::*;

#[server(prefix = "/actions", endpoint = "tokens")]
async fn read_api_tokens(cursor: Option<String>) -> Result<List<ApiToken>> {
    backend().tokens(Paging::at(cursor)).await
}

#[server(prefix = "/actions", endpoint = "make-token")]
async fn make_api_token(
    name: String,
    access: Access,
    nodes: Option<String>,
    workflows: Option<String>,
    expires_in: Option<String>,
) -> Result<Notice> {
    let name = name.trim().to_owned();
    let rights = super::typed_rights(access, nodes, workflows);
    let made = backend()
        .create_token(&thenward_model::access::account::ApiTokenRequest { name, rights, expires_in: typed(expires_in) })
        .await?;
    Ok(Notice::with(
        format!("The token “{}” is not shown again.", made.name),
        format!("export THENWARD_TOKEN={}", made.token.unwrap_or_default()),
    ))
}

#[server(prefix = "/actions", endpoint = "revoke-token")]
async fn revoke_api_token(id: i64) -> Result<()> {
    backend().revoke_token(id).await.map(drop)
}

#[component]
pub fn ApiTokensPage() -> impl IntoView {
    let cursor = query::<String>("cursor");
    let making = ServerAction::<MakeApiToken>::new();
    let revoking = ServerAction::<RevokeApiToken>::new();
    let content = move |tokens: List<ApiToken>| {
        let rows = tokens.items.iter().map(|token| row(token.clone(), revoking)).collect();
        let list = match tokens.total {
            0 => empty("No tokens yet", "Scripts, the command line and Prometheus each sign in with one.", None),
            _ => {
                (table(&["Token", "State", "Rights", "Last used", "Expires", "Made", ">Action"], rows), pager(&tokens))
                    .into_any()
            }
        };
        view! { <Card>{list}</Card> }.into_any()
    };
    view! {
        {head()}
        <Card title="A new token" more=("API reference", "/reference".into())>
            <ActionForm action=making attr:class="fields">
                <label>"Name" <input name="name" required placeholder="ci" autocomplete="off" /></label>
                {rights_fields(Access::Viewer.into())}
                <label class="short">"Expires in" <input name="expires_in" placeholder="365d" autocomplete="off" /></label>
                <button class="primary">"Make a token"</button>
            </ActionForm>
        </Card>
        {reply(making.value())} {refusal(revoking.value())} {show(load(move || cursor.get(), read_api_tokens), content)}
    }
}

fn row(token: ApiToken, revoking: ServerAction<RevokeApiToken>) -> AnyView {
    let revoke = (token.state != ApiTokenState::Revoked).then(|| {
        view! {
            <Confirm label="Revoke" question="Whatever uses it is refused at once, and the triggers that it saved stop.">
                <ActionForm action=revoking>{hidden("id", token.id)} <button class="danger">"Revoke the token"</button></ActionForm>
            </Confirm>
        }
    });
    view! {
        <tr>
            <td><a class="name" href=link("/access/audit", &[("actor", &token.name)])>{token.name.clone()}</a></td>
            <td>{badge(token.state)}</td>
            <td class="wide prose">{rights_view(token.rights)}</td>
            <td>{or_dash(token.used_at.map(ago))}</td>
            <td>{date(token.expires_at)}</td>
            <td>{ago(token.created_at)} <span class="quiet">{format!(" by {}", token.created_by)}</span></td>
            <td class="end">{revoke}</td>
        </tr>
    }
    .into_any()
}
