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

/// Gives the value and the label of a user in a choice of owners.
pub fn owner_option(User { name, rights, sign_in, .. }: &User) -> (String, String) {
    let kind = if *sign_in == SignIn::Service { "service account, " } else { "" };
    (name.clone(), format!("{name} ({kind}{})", shorten(&rights.to_string(), 60)))
}

/// Renders the choice between ending an account's things and giving them to one of `candidates`.
pub fn successor_choice<'a>(candidates: impl IntoIterator<Item = &'a User>, chosen: &str) -> Markup {
    let nobody = (String::new(), "Nobody: end or pause them".to_owned());
    let options = [nobody].into_iter().chain(candidates.into_iter().map(owner_option));
    let hint = "Whoever has seen a token or a link that is handed over can still use it.";
    html! { (Input::choice("Hand them to", "hand_to", options).value(chosen).hint(hint)) }
}

/// Counts what ends and what pauses, as in "This ends 2 API tokens. This pauses 1 group."
pub fn summary(items: &[Owned]) -> String {
    count_effects(items, ["ends", "pauses"])
}

/// Says `done`, and what that did to `items`, which were listed just before.
pub fn outcome(done: String, items: &[Owned], succession: &Succession) -> Answer {
    let lost = items.iter().filter(|item| item.effect != Effect::Stays).count();
    Answer::done(match &succession.hand_to {
        _ if lost == 0 => done,
        Some(_) => format!("{done} Nothing was ended or paused, since everything was handed over."),
        None => format!("{done} {}", count_effects(items, ["ended", "paused"])),
    })
}

/// `verbs` are the words for ending and for pausing.
fn count_effects(items: &[Owned], verbs: [&str; 2]) -> String {
    let sentence = |(effect, verb): (Effect, &str)| {
        let mut counts: BTreeMap<OwnedKind, usize> = BTreeMap::new();
        for item in items.iter().filter(|item| item.effect == effect) {
            *counts.entry(item.kind).or_default() += 1;
        }
        let parts: Vec<_> = counts.into_iter().map(|(kind, number)| count(number, kind.noun())).collect();
        (!parts.is_empty()).then(|| format!("This {verb} {}.", parts.join(", ")))
    };
    [Effect::Ends, Effect::Pauses].into_iter().zip(verbs).filter_map(sentence).collect::<Vec<_>>().join(" ")
}

pub fn effect_words(item: &Owned) -> &'static str {
    match item.effect {
        Effect::Ends => "ends permanently",
        Effect::Pauses if item.paused => "stays paused",
        Effect::Pauses => "pauses",
        Effect::Stays => "keeps working",
    }
}

/// Gives the question to answer with if new rights would end or pause something that the visitor has not yet seen.
pub fn ask_about_loss(form: &Fields, name: &str, owned: &OwnedList, everyone: &[User]) -> Option<Answer> {
    let lost: Vec<_> = owned.items.iter().filter(|item| item.effect != Effect::Stays).collect();
    // The fields stay open to change while the question is shown, so the answer holds only for these effects.
    let lasting: Vec<_> = lost.iter().filter(|item| !item.is_automatic).collect();
    let identity = thenward_services::version_of(&(&owned.version, lasting));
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
        (successor_choice(everyone.iter().filter(|user| user.name != name), form.exact("hand_to")))
        (hidden("confirmed", form.exact("confirmed")))
        button.danger name="accepted" value=(identity) { "Change the rights" }
    };
    let why = if form.get("accepted").is_some() { ", because this list is not the one that you confirmed" } else { "" };
    Some(Answer::ask(format!("Nothing was changed yet{why}. {}", summary(&owned.items))).with(details))
}
