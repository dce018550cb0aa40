//! `Lens`, which lets a field read and write one part of the workflow document.

use leptos::prelude::*;
use serde_json::Value;
use thenward_model::executions::workflow::{Edit, set_at};

use super::Editor;

/// A readable and writable part of the document. An absent value reads as null, and writing null removes the value.
#[derive(Clone, Copy)]
pub struct Lens {
    pub value: Memo<Value>,
    write: Callback<Value>,
}

impl Lens {
    pub fn at(editor: Editor, path: impl Fn() -> Vec<String> + Copy + Send + Sync + 'static) -> Self {
        Self {
            value: Memo::new(move |_| {
                editor.document.with(|document| path().iter().fold(document, |value, key| &value[key]).clone())
            }),
            write: Callback::new(move |value| editor.edit(Edit::Set { path: untrack(path), value })),
        }
    }

    pub fn set(self, value: Value) {
        if value != *self.value.read_untracked() {
            self.write.run(value);
        }
    }

    /// Returns a lens on another form of this value. `write` receives the new value and the old one.
    pub fn mapped(
        self,
        read: impl Fn(&Value) -> Value + Send + Sync + 'static,
        write: impl Fn(Value, Value) -> Value + Send + Sync + 'static,
    ) -> Self {
        Self {
            value: Memo::new(move |_| read(&self.value.read())),
            write: Callback::new(move |new| self.set(write(new, self.value.get_untracked()))),
        }
    }

    /// Returns a lens on one key of a map. The map is removed when its last key is removed.
    pub fn key(self, key: &str) -> Self {
        let read_key = key.to_owned();
        let path = [key.to_owned()];
        let write = move |value, mut map| {
            set_at(&mut map, &path, value);
            if map.as_object().is_some_and(|map| map.is_empty()) { Value::Null } else { map }
        };
        self.mapped(move |map| map[&read_key].clone(), write)
    }

    /// Returns a lens on a key that stays in its map, with a null value, when it is emptied.
    pub fn retained_key(self, key: &str) -> Self {
        let read_key = key.to_owned();
        let key = key.to_owned();
        let write = move |value, map: Value| {
            map.as_object().cloned().unwrap_or_default().into_iter().chain([(key.clone(), value)]).collect()
        };
        self.mapped(move |map| map[&read_key].clone(), write)
    }

    /// Returns a lens that always reads a list, although the file may hold a single bare value.
    pub fn list(self) -> Self {
        let read = |value: &Value| match value {
            Value::Null => Value::Array(Vec::new()),
            Value::Array(_) => value.clone(),
            one => vec![one.clone()].into(),
        };
        let write = |new: Value, old: Value| match new.as_array().map(Vec::as_slice) {
            None | Some([]) => Value::Null,
            Some([one]) if !old.is_array() => one.clone(),
            Some(_) => new,
        };
        self.mapped(read, write)
    }

    pub fn item(self, position: usize) -> Self {
        let write = move |item, mut list: Value| {
            if let Some(slot) = list.get_mut(position) {
                *slot = item;
            }
            list
        };
        self.mapped(move |list| list[position].clone(), write)
    }

    pub fn change_list(self, change: impl FnOnce(&mut Vec<Value>)) {
        let mut items = self.value.read_untracked().as_array().cloned().unwrap_or_default();
        change(&mut items);
        self.set(items.into());
    }

    pub fn remove_item(self, position: usize) {
        self.change_list(|items| {
            if position < items.len() {
                items.remove(position);
            }
        });
    }

    /// Tracks the first of `keys` that the map has, or the empty string if it has none.
    pub fn kind(self, keys: impl Iterator<Item = &'static str> + Clone + Send + Sync + 'static) -> Memo<&'static str> {
        Memo::new(move |_| keys.clone().find(|key| self.value.read().get(key).is_some()).unwrap_or_default())
    }

    pub fn keys(self) -> Vec<String> {
        self.value.read().as_object().into_iter().flat_map(|map| map.keys().cloned()).collect()
    }
}
