//! Where the editor puts each step's box.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The position of each step's box in the editor, by the step's name. An empty layout means automatic placement. The
/// layout is stored apart from the file, so that moving a box changes no line.
pub type Layout = BTreeMap<String, Point>;

/// The position of a step's box in the editor.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Point {
    pub x: i32,
    pub y: i32,
}

/// What one person did to a layout. It can be applied to a layout that someone else has changed meanwhile.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LayoutChange {
    /// The boxes that were put somewhere by hand.
    pub moved: Layout,
    /// The boxes that were only fixed at their automatic places, as happens when another is moved.
    pub pinned: Layout,
    /// The boxes that no longer have a place of their own.
    pub released: Vec<String>,
}

impl LayoutChange {
    /// Compares two layouts. `automatic` has the places that the boxes would have under the layout `before`.
    pub fn between(before: &Layout, after: &Layout, automatic: &Layout) -> Self {
        let changed = after.clone().into_iter().filter(|(step, place)| before.get(step) != Some(place));
        let (pinned, moved) = changed.partition(|(step, place)| automatic.get(step) == Some(place));
        let released = before.keys().filter(|step| !after.contains_key(*step)).cloned().collect();
        Self { moved, pinned, released }
    }

    pub fn apply_to(&self, mut layout: Layout) -> Layout {
        for step in &self.released {
            layout.remove(step);
        }
        // A later entry replaces an earlier one.
        self.pinned.clone().into_iter().chain(layout).chain(self.moved.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(a: i32, b: i32) -> Layout {
        [("a".into(), Point { x: a, y: 0 }), ("b".into(), Point { x: b, y: 0 })].into()
    }

    #[test]
    fn two_people_who_each_move_a_box_of_an_automatic_layout_both_keep_their_move() {
        let mine = LayoutChange::between(&Layout::new(), &layout(0, 900), &layout(0, 300));
        assert_eq!(mine.apply_to(layout(50, 300)), layout(50, 900));
        assert_eq!(mine.apply_to(Layout::new()), layout(0, 900));
    }

    #[test]
    fn a_tidy_releases_every_box() {
        let tidy = LayoutChange::between(&layout(0, 900), &Layout::new(), &layout(0, 900));
        assert_eq!(tidy.apply_to(layout(0, 900)), Layout::new());
    }
}
