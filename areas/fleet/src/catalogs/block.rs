//! A block's summary, in the compact form in which it is kept in memory.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use thenward_core::{Error, Result};
use thenward_model::fleet::catalog::Resource;
use thenward_store::Db;
use thenward_store::catalogs::{BlockId, Entries, Part, Section, Summary};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Bodies, OwnNames};

pub(crate) struct Block {
    pub id: BlockId,
    pub section: Section,
    /// All the block's entries.
    pub entries: Entries,
    /// About how much memory the bodies take once they are read.
    pub body_bytes: usize,
    kinds: Box<[(Box<str>, Entries)]>,
    /// The resources' titles, one after another.
    titles: Box<str>,
    title_ends: Box<[u32]>,
    terms: Box<[u16]>,
    /// The bodies, if they are kept, with their share of the memory for that.
    kept: OnceLock<(Arc<Bodies>, OwnedSemaphorePermit)>,
}

impl Block {
    pub fn new(id: BlockId, summary: &Summary) -> Self {
        let mut end = 0;
        let end_of = |title: &String| {
            end += title.len() as u32;
            end
        };
        Self {
            id,
            section: summary.section,
            entries: Entries::first(summary.hashes.len()),
            body_bytes: summary.body_bytes + summary.hashes.len() * Bodies::BYTES_PER_LINE,
            kinds: summary.kinds.iter().map(|(kind, entries)| (kind.as_str().into(), *entries)).collect(),
            titles: summary.titles.concat().into(),
            title_ends: summary.titles.iter().map(end_of).collect(),
            terms: summary.terms.as_slice().into(),
            kept: OnceLock::new(),
        }
    }

    /// Each type of resource in the block, with the entries of that type.
    pub fn kinds(&self) -> impl Iterator<Item = (&str, Entries)> {
        self.kinds.iter().map(|(kind, entries)| (&**kind, *entries))
    }

    pub fn kind(&self, position: usize) -> &str {
        self.kinds().find(|(_, entries)| entries.contains(position)).map_or("", |(kind, _)| kind)
    }

    pub fn title(&self, position: usize) -> &str {
        let start = position.checked_sub(1).map_or(0, |before| self.title_ends[before]);
        &self.titles[start as usize..self.title_ends[position] as usize]
    }

    /// The titles of all entries, with nothing between them.
    pub(super) fn all_titles(&self) -> &str {
        &self.titles
    }

    pub(super) fn has_term(&self, term: u16) -> bool {
        self.terms.binary_search(&term).is_ok()
    }

    /// One resource, as it is on the node with these names.
    pub fn resource(&self, position: usize, bodies: &Bodies, names: &OwnNames<'_>) -> Result<Resource> {
        let body = bodies.resource(position);
        Ok(Resource {
            kind: self.kind(position).to_owned(),
            title: self.title(position).to_owned(),
            exported: self.section == Section::Exports,
            tags: body.read_tags(names)?,
            file: serde_json::from_str(body.file).map_err(Error::internal)?,
            line: serde_json::from_str(body.line).map_err(Error::internal)?,
            parameters: serde_json::from_str(body.parameters).map_err(Error::internal)?,
        })
    }

    pub fn kept_bodies(&self) -> Option<&Arc<Bodies>> {
        self.kept.get().map(|(bodies, _)| bodies)
    }

    /// Keeps the bodies for as long as the block is in memory, if `free_bytes` has room for them.
    pub(super) fn keep_bodies(&self, bodies: &Arc<Bodies>, free_bytes: &Arc<Semaphore>) {
        if let Ok(share) = free_bytes.clone().try_acquire_many_owned(self.body_bytes as u32) {
            self.kept.get_or_init(|| (bodies.clone(), share));
        }
    }
}

/// Reads the bodies of some distinct blocks.
pub(super) async fn read_bodies(db: &mut Db, ids: &[BlockId]) -> Result<HashMap<BlockId, Arc<Bodies>>> {
    let found = db.block_bodies(ids).await?;
    // An answer that lacked a resource could empty a load balancer.
    if found.len() < ids.len() {
        return Err(Error::Conflict("A catalog was replaced while it was being read. Try again".into()));
    }
    found.iter().map(|(id, packed)| Ok((*id, Arc::new(Bodies::unpack(packed)?)))).collect()
}

/// Reads some of a node's resources from the database alone, so a transaction can call this too.
///
/// Those in a damaged block are left out, so that the catalog can be replaced.
pub async fn read_resources(db: &mut Db, node: &str, parts: &[Part]) -> Result<Vec<Resource>> {
    let ids: Vec<_> = parts.iter().map(|part| part.0).collect();
    let summaries: HashMap<_, _> = db.block_summaries(&ids).await?.into_iter().collect();
    let bodies: HashMap<_, _> = db.block_bodies(&ids).await?.into_iter().collect();
    let unpack =
        |id| Some((Block::new(id, &summaries.get(&id)?.unpack().ok()?), Bodies::unpack(bodies.get(&id)?).ok()?));
    let names = OwnNames::of(node);
    let mut resources = Vec::new();
    for &Part(id, entries) in parts {
        let Some((block, bodies)) = unpack(id) else { continue };
        for position in entries.positions() {
            resources.push(block.resource(position, &bodies, &names)?);
        }
    }
    Ok(resources)
}
