//! A catalog as a set of entries of blocks.

use std::ops::{BitAnd, BitOr, Sub};

use serde::{Deserialize, Serialize};

/// The most resources or edges that one block holds.
pub const ENTRIES_PER_BLOCK: usize = u64::BITS as usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BlockId(pub i64);

/// Some entries of one block, by their positions in it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Entries(u64);

/// The entries of one block that a catalog has.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Part(pub BlockId, pub Entries);

/// What a block holds. Exports have blocks of their own, so that a collector reads nothing else.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Section {
    Resources,
    Exports,
    Edges,
}

/// All the parts of one catalog. Each list is in order of block.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    /// The resources that are not exported.
    pub resources: Vec<Part>,
    pub exports: Vec<Part>,
    pub edges: Vec<Part>,
}

impl Entries {
    pub const NONE: Self = Self(0);

    pub fn only(position: usize) -> Self {
        Self(1 << position)
    }

    pub fn first(count: usize) -> Self {
        (0..count).collect()
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn contains(self, position: usize) -> bool {
        !(self & Self::only(position)).is_empty()
    }

    /// The positions, in ascending order.
    pub fn positions(self) -> impl Iterator<Item = usize> {
        let mut rest = self;
        std::iter::from_fn(move || {
            let position = (!rest.is_empty()).then(|| rest.0.trailing_zeros() as usize)?;
            rest = rest - Self::only(position);
            Some(position)
        })
    }

    /// The entries whose position passes a test.
    pub fn filter(self, mut test: impl FnMut(usize) -> bool) -> Self {
        self.positions().filter(|position| test(*position)).collect()
    }
}

impl FromIterator<usize> for Entries {
    fn from_iter<T: IntoIterator<Item = usize>>(positions: T) -> Self {
        positions.into_iter().map(Self::only).fold(Self::NONE, BitOr::bitor)
    }
}

impl BitAnd for Entries {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Entries {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Sub for Entries {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl Part {
    /// The entries of `parts` that `others` lacks. `others` must be in order of block.
    pub fn difference(parts: &[Self], others: &[Self]) -> Vec<Self> {
        let remainder = |&Self(block, entries): &Self| {
            let other = others.binary_search_by_key(&block, |other| other.0);
            let left = entries - other.map_or(Entries::NONE, |position| others[position].1);
            (!left.is_empty()).then_some(Self(block, left))
        };
        parts.iter().filter_map(remainder).collect()
    }
}

impl Contents {
    pub fn section_mut(&mut self, section: Section) -> &mut Vec<Part> {
        match section {
            Section::Resources => &mut self.resources,
            Section::Exports => &mut self.exports,
            Section::Edges => &mut self.edges,
        }
    }

    pub fn blocks(&self) -> Vec<BlockId> {
        self.resources.iter().chain(&self.exports).chain(&self.edges).map(|part| part.0).collect()
    }
}
