//! Works out which item of a list became which, so that an item keeps its comments when it is moved or changed.

use serde_json::Value;

/// Returns, for each of the `wanted` items, the index of the `present` item that it comes from. A new item has none.
pub fn origins(present: &[Value], wanted: &[Value]) -> Vec<Option<usize>> {
    let same = |(old, new): &(&Value, &Value)| old == new;
    let same_start = present.iter().zip(wanted).take_while(same).count();
    let same_end = present[same_start..].iter().rev().zip(wanted[same_start..].iter().rev()).take_while(same).count();

    let changed = &wanted[same_start..wanted.len() - same_end];
    let mut unused: Vec<_> = (same_start..present.len() - same_end).collect();
    let mut changed_origins = vec![None; changed.len()];
    // Equal items are paired first, then similar ones, and then those that are left, in their order.
    for is_match in [Value::eq, share_an_entry, |_: &Value, _: &Value| true] {
        for (origin, item) in changed_origins.iter_mut().zip(changed).filter(|(origin, _)| origin.is_none()) {
            *origin = unused.iter().position(|old| is_match(&present[*old], item)).map(|at| unused.remove(at));
        }
    }
    let end = present.len() - same_end..present.len();
    (0..same_start).map(Some).chain(changed_origins).chain(end.map(Some)).collect()
}

fn share_an_entry(old: &Value, new: &Value) -> bool {
    old.as_object().is_some_and(|map| map.iter().any(|(key, value)| new.get(key) == Some(value)))
}
