//! The pages outside the frame: signing in, creating the first admin, and a wrong address.

use leptos_meta::Title;

use super::prelude::*;
use crate::failure::Result;

#[server(prefix = "/actions", endpoint = "needs-setup")]
async fn needs_setup() -> Result<bool> {
    backend().needs_setup().await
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

/// A link must not be able to send someone to another site once they have signed in.
#[cfg(feature = "ssr")]
fn own_page(path: &str) -> &str {
    let is_own = path.starts_with('/')
        && !path.starts_with("//")
        && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_own { path } else { "/" }
}

#[component]
fn Gate(title: &'static str, children: Children) -> impl IntoView {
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
    let (action, next) = (ServerAction::<SignInAction>::new(), query::<String>("next"));
    let hint = |is_new: bool| {
        let text = "This server has no user yet. Open the link that it printed when it started.";
        is_new.then(|| view! { <p class="notice warning">{text}</p> }).into_any()
    };
    view! {
        <Gate title="Sign in">
            {show(Resource::new(|| (), |()| needs_setup()), hint)}
            {refusal(action.value())}
            <ActionForm action>
                {hidden("next", next.get_untracked().unwrap_or_default())}
                <label>"Name" <input name="name" autocomplete="username" required autofocus /></label>
                <label>"Password" <input name="password" type="password" autocomplete="current-password" required /></label>
                <button class="primary">"Sign in"</button>
            </ActionForm>
        </Gate>
    }
}

#[component]
pub fn SetupPage() -> impl IntoView {
    let (action, secret) = (ServerAction::<CreateFirstAdmin>::new(), query::<String>("secret"));
    view! {
        <Gate title="Create the first admin">
            {refusal(action.value())}
            <ActionForm action>
                {hidden("secret", secret.get_untracked().unwrap_or_default())}
                <label>"Name" <input name="name" autocomplete="username" required autofocus /></label>
                <label>
                    "Password" <input name="password" type="password" autocomplete="new-password" minlength="10" required />
                    <small>"At least 10 characters."</small>
                </label>
                <button class="primary">"Create admin"</button>
            </ActionForm>
        </Gate>
    }
}

#[component]
pub fn NotFoundPage() -> impl IntoView {
    set_status(404);
    view! { <Gate title="There is no such page"><p><a href="/">"Go to the overview"</a></p></Gate> }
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
