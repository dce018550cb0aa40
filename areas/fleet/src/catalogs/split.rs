//! Splits a catalog into the entries that are stored already, and new blocks of the others.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use foldhash::HashSet;
use ring::digest::{SHA256, digest};
use siphasher::sip::SipHasher13;
use thenward_core::{Core, Result, lock, secret};
use thenward_store::Packed;
use thenward_store::catalogs::{BlockId, ENTRIES_PER_BLOCK, Entries, NewBlock, NewContents, Part, Section, Summary};
use thenward_wire::catalog::{Edge, Graph, SentResource, Text};

use super::bodies::{edge_line, resource_line};
use super::places::{Place, Places};
use super::{OwnNames, terms};

const KEY_SETTING: &str = "resource_key";
/// A block takes no more entries once its bodies have this size, so that reading one entry stays cheap.
const FULL_BLOCK_BYTES: usize = 128 << 10;
/// This ends each field in the input of an entry's hash. No text has this byte.
const FIELD_END: u8 = 0xff;

/// Splitting is slow, so do it before taking the writer lock.
#[derive(Clone)]
pub(crate) struct Splitter {
    /// Hashes have only 64 bits, so they have a secret key. No node can then aim for the hash of another's resource.
    hasher: SipHasher13,
    places: Arc<Mutex<Places>>,
}

/// One section of the catalog that is being split.
struct SectionWriter {
    section: Section,
    shared: BTreeMap<BlockId, Entries>,
    /// The hashes of the entries that are in new blocks, since a catalog may list an entry twice.
    added: HashSet<u64>,
    blocks: Vec<(Summary, String)>,
}

impl Splitter {
    pub(super) async fn open(core: &Core, places: Arc<Mutex<Places>>) -> Result<Self> {
        let mut write = core.write().await?;
        let key = write.setting(KEY_SETTING).await?.unwrap_or_else(secret::generate);
        write.setting_put(KEY_SETTING, &key).await?;
        write.commit().await?;
        let hasher = SipHasher13::new_with_key(&digest(&SHA256, key.as_bytes()).as_ref().as_chunks().0[0]);
        Ok(Self { hasher, places })
    }

    /// A splitter that takes no entry to be stored already.
    pub fn sharing_nothing(&self) -> Self {
        Self { hasher: self.hasher, places: Arc::default() }
    }

    pub fn split(&self, node: &str, graph: &Graph) -> Result<NewContents> {
        let mut contents = NewContents::default();
        self.split_resources(&graph.read_resources()?, &OwnNames::of(node), &mut contents)?;
        self.split_edges(&graph.read_edges()?, &mut contents);
        Ok(contents)
    }

    fn split_resources(&self, sent: &[SentResource<'_>], names: &OwnNames<'_>, into: &mut NewContents) -> Result<()> {
        let found = self.look_up(sent, |resource, input| write_resource(resource, names, input));
        let [mut resources, mut exports] = [Section::Resources, Section::Exports].map(SectionWriter::new);
        for (position, (resource, (hash, place))) in sent.iter().zip(found).enumerate() {
            let writer = if resource.exported { &mut exports } else { &mut resources };
            if let Some((summary, bodies)) = writer.add(hash, place) {
                let parameters = resource.read_parameters(position)?;
                summarize(resource, names, summary);
                for (name, value) in &parameters {
                    summary.terms.push(terms::of_parameter(name));
                    summary.terms.extend(terms::of_value(name, value));
                }
                bodies.push_str(&resource_line(resource, parameters, names));
            }
        }
        resources.finish(into);
        exports.finish(into);
        Ok(())
    }

    fn split_edges(&self, sent: &[Edge<'_>], into: &mut NewContents) {
        let mut edges = SectionWriter::new(Section::Edges);
        for (edge, (hash, place)) in sent.iter().zip(self.look_up(sent, write_edge)) {
            if let Some((_, bodies)) = edges.add(hash, place) {
                bodies.push_str(&edge_line(edge));
            }
        }
        edges.finish(into);
    }

    /// Gives each item's hash, and its place if it is stored. `write` gives the input of an item's hash.
    fn look_up<T>(&self, items: &[T], write: impl Fn(&T, &mut Vec<u8>)) -> Vec<(u64, Option<Place>)> {
        let mut input = Vec::new();
        let hash_of = |item| {
            input.clear();
            write(item, &mut input);
            self.hasher.hash(&input)
        };
        let hashes: Vec<_> = items.iter().map(hash_of).collect();
        let places = lock(&self.places);
        hashes.into_iter().map(|hash| (hash, places.find(hash))).collect()
    }
}

impl SectionWriter {
    fn new(section: Section) -> Self {
        Self { section, shared: BTreeMap::new(), added: HashSet::default(), blocks: Vec::new() }
    }

    /// Adds an entry. If it is a new one, the caller must add it to the summary and the bodies that this returns.
    fn add(&mut self, hash: u64, place: Option<Place>) -> Option<&mut (Summary, String)> {
        if let Some(place) = place {
            let entries = self.shared.entry(place.block()).or_default();
            *entries = *entries | Entries::only(place.position());
            return None;
        }
        if !self.added.insert(hash) {
            return None;
        }
        let has_room = |(summary, bodies): &(Summary, String)| {
            summary.hashes.len() < ENTRIES_PER_BLOCK && bodies.len() < FULL_BLOCK_BYTES
        };
        if !self.blocks.last().is_some_and(has_room) {
            self.blocks.push((Summary::empty(self.section), String::new()));
        }
        let block = self.blocks.last_mut()?;
        block.0.hashes.push(hash);
        Some(block)
    }

    fn finish(self, contents: &mut NewContents) {
        let section = self.section;
        contents.shared.section_mut(section).extend(self.shared.into_iter().map(|(id, entries)| Part(id, entries)));
        for (mut summary, bodies) in self.blocks {
            summary.body_bytes = bodies.len();
            summary.terms.sort_unstable();
            summary.terms.dedup();
            let entries = Entries::first(summary.hashes.len());
            let (summary, bodies) = (Packed::new(&summary), Packed::from_json(&bodies));
            contents.blocks.push(NewBlock { section, entries, summary, bodies });
        }
    }
}

/// Adds a resource's type, title and tags to the summary of its block.
fn summarize(resource: &SentResource<'_>, names: &OwnNames<'_>, summary: &mut Summary) {
    let entry = Entries::only(summary.titles.len());
    match summary.kinds.iter_mut().find(|(kind, _)| kind == resource.kind.as_str()) {
        Some((_, entries)) => *entries = *entries | entry,
        None => summary.kinds.push((resource.kind.as_str().to_owned(), entry)),
    }
    summary.titles.push(resource.title.as_str().to_owned());
    let tags = resource.tags.iter().map(Text::as_str);
    summary.terms.extend(tags.filter(|tag| names.mark_for(tag).is_none()).map(terms::of_tag));
}

/// Writes the input of a resource's hash, which is the same on each node that the resource is the same on.
fn write_resource(resource: &SentResource<'_>, names: &OwnNames<'_>, input: &mut Vec<u8>) {
    let section = if resource.exported { Section::Exports } else { Section::Resources };
    input.extend([section as u8, resource.file.is_some().into(), resource.line.is_some().into()]);
    input.extend(resource.line.unwrap_or_default().to_le_bytes());
    let file = resource.file.as_ref().map_or("", Text::as_str);
    for field in [resource.kind.as_str(), resource.title.as_str(), file, resource.parameters_json()] {
        write_field(field, input);
    }
    for tag in resource.tags.iter().map(Text::as_str) {
        let mark = names.mark_for(tag);
        input.push(mark.is_some().into());
        write_field(mark.unwrap_or(tag), input);
    }
}

fn write_edge(Edge { source, target, relationship }: &Edge<'_>, input: &mut Vec<u8>) {
    input.push(Section::Edges as u8);
    for field in [&source.kind, &source.title, &target.kind, &target.title, relationship] {
        write_field(field.as_str(), input);
    }
}

fn write_field(text: &str, input: &mut Vec<u8>) {
    input.extend_from_slice(text.as_bytes());
    input.push(FIELD_END);
}
