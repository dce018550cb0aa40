//! The pages outside the frame: signing in, choosing a password, and a wrong address.

use leptos_meta::Title;

use super::prelude::*;
use crate::failure::Result;

/// Returns whether the server has no user yet, and the OIDC provider's label if there is a provider.
#[server(prefix = "/actions", endpoint = "ways-in")]
async fn read_ways_in() -> Result<(bool, Option<String>)> {
    Ok((backend().needs_setup().await?, backend().oidc_label()))
}

/// Returns the name of the user whom an invitation link is for.
#[server(prefix = "/actions", endpoint = "invitee")]
async fn read_invitee(secret: String) -> Result<String> {
    backend().invitee(&secret).await
}

#[server(prefix = "/actions", endpoint = "choose-password")]
async fn choose_password(secret: String, password: String) -> Result<()> {
    backend().choose_password(&secret, password).await?;
    leptos_axum::redirect("/");
    Ok(())
}

#[server(name = SignInAction, prefix = "/actions", endpoint = "sign-in")]
async fn sign_in(name: String, password: String, next: String) -> Result<()> {
    backend().sign_in(&name, password).await?;
    leptos_axum::redirect(own_page(&next));
    Ok(())
}

#[server(prefix = "/actions", endpoint = "create-first-admin")]
async fn create_first_admin(secret: String, name: String, password: String) -> Result<()> {
    backend().create_first_admin(&secret, &name, password).await?;
    leptos_axum::redirect("/");
    Ok(())
}

/// Returns `path` if it is on this site, and otherwise `/`, so that a link cannot send someone to another site once
/// they have signed in.
#[cfg(feature = "ssr")]
pub fn own_page(path: &str) -> &str {
    let is_own = path.starts_with('/')
        && !path.starts_with("//")
        && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_own { path } else { "/" }
}

/// The layout of a page that is shown outside the frame.
#[component]
fn StandalonePage(title: &'static str, children: Children) -> impl IntoView {
    view! {
        <Title text=title />
        <main class="gate">
            <span class="brand">{icon::BRAND.view()} "Thenward"</span>
            <h1>{title}</h1>
            {children()}
        </main>
    }
}

#[component]
pub fn SignInPage() -> impl IntoView {
    let action = ServerAction::<SignInAction>::new();
    let next = query::<String>("next");
    let hint = move |(is_new, provider): (bool, Option<String>)| {
        let text = "This server has no user yet. Open the link that it printed when it started.";
        let start = link("/oidc/start", &[("next", &next.get_untracked().unwrap_or_default())]);
        let provider = provider
            .map(|label| view! { <a class="button" href=start rel="external">{format!("Continue with {label}")}</a> });
        (is_new.then(|| view! { <p class="notice warning">{text}</p> }), provider).into_any()
    };
    view! {
        <StandalonePage title="Sign in">
            {show(Resource::new(|| (), |()| read_ways_in()), hint)}
            {refusal(action.value())}
            <ActionForm action>
                {hidden("next", next.get_untracked().unwrap_or_default())}
                <label>"Name" <input name="name" autocomplete="username" required autofocus /></label>
                <label>"Password" <input name="password" type="password" autocomplete="current-password" required /></label>
                <button class="primary">"Sign in"</button>
            </ActionForm>
        </StandalonePage>
    }
}

/// The page on which a new server's first admin is created.
#[component]
pub fn SetupPage() -> impl IntoView {
    let action = ServerAction::<CreateFirstAdmin>::new();
    let secret = query::<String>("secret");
    view! {
        <StandalonePage title="Create the first admin">
            {refusal(action.value())}
            <ActionForm action>
                {hidden("secret", secret.get_untracked().unwrap_or_default())}
                <label>"Name" <input name="name" autocomplete="username" required autofocus /></label>
                {new_password()}
                <button class="primary">"Create admin"</button>
            </ActionForm>
        </StandalonePage>
    }
}

/// The page on which an invited user chooses a password.
#[component]
pub fn WelcomePage() -> impl IntoView {
    let action = ServerAction::<ChoosePassword>::new();
    let secret = query::<String>("secret").get_untracked().unwrap_or_default();
    let invitee =
        Resource::new(move || secret.clone(), async |secret: String| Ok((read_invitee(secret.clone()).await?, secret)));
    let form = move |(name, secret): (String, String)| {
        view! {
            <ActionForm action>
                {hidden("secret", secret)}
                <label>"Name" <input autocomplete="username" readonly value=name /></label>
                {new_password()}
                <button class="primary">"Sign in"</button>
            </ActionForm>
        }
        .into_any()
    };
    view! { <StandalonePage title="Choose a password">{refusal(action.value())} {show(invitee, form)}</StandalonePage> }
}

fn new_password() -> impl IntoView {
    view! {
        <label>
            "Password" <input name="password" type="password" autocomplete="new-password" minlength="10" required />
            <small>"At least 10 characters."</small>
        </label>
    }
}

#[component]
pub fn NotFoundPage() -> impl IntoView {
    set_status(404);
    view! { <StandalonePage title="There is no such page"><p><a href="/">"Go to the overview"</a></p></StandalonePage> }
}

#[cfg(all(test, feature = "ssr"))]
mod tests {
    #[test]
    fn signing_in_leads_only_to_this_site() {
        assert_eq!(super::own_page("/nodes?q=a%20b"), "/nodes?q=a%20b");
        for elsewhere in ["", "https://other.test", "//other.test", "/\\other.test", "/\t/other.test", "/a\r\nb: c"] {
            assert_eq!(super::own_page(elsewhere), "/");
        }
    }
}
