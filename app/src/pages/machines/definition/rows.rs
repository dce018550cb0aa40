//! A list of maps, as one fieldset for each item and a blank one for a new item.

use serde_json::Value;
use thenward_model::JsonObject;

use super::{Setting, apply_all, inputs};
use crate::pages::prelude::*;

/// No list that can be saved has as many rows as this, with its blank ones.
const MAX_ROWS: usize = 32;

/// A field's name is the list's key, the item's position and the item's own key, such as `rules.0.metric`.
pub struct Rows {
    pub key: &'static str,
    /// What one item is called, such as `Rule`.
    pub noun: &'static str,
    pub settings: &'static [Setting],
}

impl Rows {
    pub fn fieldsets(&self, parent: &JsonObject) -> Markup {
        let items = items_of(parent, self.key);
        html! {
            @for position in 0..=items.len() {
                @let prefix = self.prefix(position);
                @let item = items.get(position).and_then(Value::as_object);
                fieldset.item.blank[item.is_none()] data-key=(prefix) {
                    legend { (self.title(position, items.len())) }
                    div.inputs {
                        (inputs(self.settings, &prefix, item.unwrap_or(&JsonObject::new())))
                        @if item.is_some() { (checkbox("Remove", &format!("{prefix}remove"), false, "")) }
                    }
                }
            }
        }
    }

    pub fn apply(&self, form: &Fields, parent: &mut JsonObject) -> Result<()> {
        let Some(rows) = sent_rows(form, self.key) else { return Ok(()) };
        let stored = items_of(parent, self.key);
        let mut items = Vec::new();
        for (position, row) in rows {
            let mut item = stored.get(position).and_then(Value::as_object).cloned().unwrap_or_default();
            apply_all(self.settings, &row, &mut item).map_err(|failure| {
                Failure::invalid(format!("{}: {}", self.title(position, stored.len()), failure.message))
            })?;
            items.push(item.into());
        }
        set_list(parent, self.key, items);
        Ok(())
    }

    fn prefix(&self, position: usize) -> String {
        format!("{}.{position}.", self.key)
    }

    fn title(&self, position: usize, stored: usize) -> String {
        if position < stored {
            format!("{} {}", self.noun, position + 1)
        } else {
            format!("A new {}", self.noun.to_lowercase())
        }
    }
}

/// Gives a form's rows for the list `key` with their positions, apart from those that are blank or to be removed.
///
/// These rows are the whole list, because a form that wins a conflict may have more or fewer than are stored. The
/// result is `None` if the form does not have the list at all.
pub fn sent_rows(form: &Fields, key: &str) -> Option<Vec<(usize, Fields)>> {
    let list = form.prefixed(&format!("{key}."));
    list.pairs().next()?;
    let rows = (0..MAX_ROWS).map(|position| (position, list.prefixed(&format!("{position}."))));
    let is_used = |row: &Fields| !row.flag("remove") && row.pairs().any(|(_, value)| !value.trim().is_empty());
    Some(rows.filter(|(_, row)| is_used(row)).collect())
}

/// Gives the items of the list under `key`, which may be missing.
pub fn items_of<'a>(parent: &'a JsonObject, key: &str) -> &'a [Value] {
    parent.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Replaces the list under `key`. The key goes with the list's last item.
pub fn set_list(parent: &mut JsonObject, key: &str, items: Vec<Value>) {
    if items == items_of(parent, key) {
        return;
    }
    if items.is_empty() {
        parent.remove(key);
    } else {
        parent.insert(key.to_owned(), items.into());
    }
}
