//! Says what a change to an account does to the things that it owns, and asks who takes them over.

use std::collections::BTreeMap;

use thenward_model::access::account::{SignIn, User};
use thenward_model::access::ownership::{Effect, Owned, OwnedKind, OwnedList, Succession};

use crate::pages::prelude::*;

/// The most things that a question names. Its first sentence counts them all.
const MAX_NAMED: usize = 50;

/// Reads the choice of [`successor_choice`], and the identity of the list that was on screen.
pub fn typed_succession(form: &Fields) -> Succession {
    Succession { hand_to: form.owned("hand_to"), owned: Some(form.exact("owned").to_owned()) }
}

/// Renders the choice between ending an account's things and giving them to one of `candidates`.
pub fn successor_choice<'a>(candidates: impl IntoIterator<Item = &'a User>) -> Markup {
    let option = |user: &User| {
        let kind = if user.sign_in == SignIn::Service { "service account, " } else { "" };
        (user.name.clone(), format!("{} ({kind}{})", user.name, user.rights.access))
    };
    let nobody = (String::new(), "Nobody: end or pause them".to_owned());
    let options = [nobody].into_iter().chain(candidates.into_iter().map(option));
    let hint = "Whoever has seen a token or a link that is handed over can still use it.";
    html! { (Input::choice("Hand them to", "hand_to", options).hint(hint)) }
}

/// Counts what ends and what pauses, as in "This ends 2 API tokens. This pauses 1 group."
pub fn summary(items: &[Owned]) -> String {
    let sentence = |effect: Effect| {
        let mut counts: BTreeMap<OwnedKind, usize> = BTreeMap::new();
        for item in items.iter().filter(|item| item.effect == effect) {
            *counts.entry(item.kind).or_default() += 1;
        }
        let parts: Vec<_> = counts.into_iter().map(|(kind, number)| count(number, kind.noun())).collect();
        (!parts.is_empty()).then(|| format!("This {effect} {}.", parts.join(", ")))
    };
    [Effect::Ends, Effect::Pauses].into_iter().filter_map(sentence).collect::<Vec<_>>().join(" ")
}

pub fn effect_words(item: &Owned) -> &'static str {
    match item.effect {
        Effect::Ends => "ends for good",
        Effect::Pauses if item.paused => "stays paused",
        Effect::Pauses => "pauses",
        Effect::Stays => "goes on",
    }
}

/// Gives the question to answer with if new rights would end or pause something that the visitor has not yet seen.
pub fn ask_about_loss(form: &Fields, name: &str, owned: &OwnedList, everyone: &[User]) -> Option<Answer> {
    let lost: Vec<_> = owned.items.iter().filter(|item| item.effect != Effect::Stays).collect();
    // The fields stay open to change while the question is shown, so the answer holds only for these effects.
    let identity = thenward_services::version_of(&(&owned.version, &lost));
    if lost.is_empty() || form.exact("accepted") == identity {
        return None;
    }
    let details = html! {
        ul.doubts {
            @for item in lost.iter().take(MAX_NAMED) {
                li { "The " (item.kind.label(&item.id, &item.name)) ": " (effect_words(item)) }
            }
            @if lost.len() > MAX_NAMED { li { a href=(super::owners::user_path(name)) { "All that " (name) " owns" } } }
        }
        (successor_choice(everyone.iter().filter(|user| user.name != name)))
        (hidden("confirmed", form.exact("confirmed")))
        button.danger name="accepted" value=(identity) { "Change the rights" }
    };
    Some(Answer::ask(format!("Nothing was changed yet. {}", summary(&owned.items))).with(details))
}
