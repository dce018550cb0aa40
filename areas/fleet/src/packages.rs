//! The fleet's packages in memory: each version of each package, with the set of nodes that have it.

use std::sync::Arc;

use foldhash::HashMap;
use roaring::RoaringTreemap;
use thenward_core::{Core, Result, pool};
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::package::{Package, is_system_provider, scheme_of};
use thenward_model::fleet::selector::ContentTest;
use thenward_store::Cursor;
use tokio::sync::Mutex;

/// A set of nodes, by their ids.
#[derive(Debug, Clone, Default)]
pub(crate) struct NodeIds(RoaringTreemap);

/// Follows what has been committed. Code that holds the writer lock must not call it.
pub(crate) struct PackageIndex {
    core: Arc<Core>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The last change that `packages` includes.
    cursor: Cursor,
    /// The map is copied before a change if a reader shares it.
    packages: Arc<FleetPackages>,
    /// The nodes whose lists have been read.
    known: NodeIds,
}

/// Every installed package, by name.
#[derive(Clone, Default)]
pub(crate) struct FleetPackages(HashMap<Arc<str>, Arc<Vec<Installed>>>);

/// One version of a package from one provider.
#[derive(Clone)]
pub(crate) struct Installed {
    pub version: Box<str>,
    pub provider: Box<str>,
    pub nodes: NodeIds,
}

impl PackageIndex {
    pub fn new(core: Arc<Core>) -> Arc<Self> {
        Arc::new(Self { core, state: Mutex::default() })
    }

    /// The packages as of the last commit.
    pub async fn current(self: &Arc<Self>) -> Result<Arc<FleetPackages>> {
        let index = self.clone();
        pool::at_normal_priority(async move {
            let mut state = index.state.lock().await;
            state.catch_up(&index.core).await?;
            Ok(state.packages.clone())
        })
        .await
    }
}

impl State {
    async fn catch_up(&mut self, core: &Core) -> Result<()> {
        let mut db = core.store().read_promptly();
        loop {
            let lists = db.packages_after(self.cursor).await?;
            let Some(&(last, ..)) = lists.last() else { return Ok(()) };
            let packages = Arc::make_mut(&mut self.packages);
            let replaced: NodeIds = lists.iter().map(|list| list.1).filter(|node| self.known.contains(*node)).collect();
            if !replaced.is_empty() {
                packages.remove_nodes(&replaced);
            }
            for (_, node, list) in lists {
                self.known.insert(node);
                // A damaged list costs only its own node's packages.
                for package in list.unpack().unwrap_or_default() {
                    packages.add(node, package);
                }
            }
            self.cursor = last;
            // The first round reads the whole fleet, and SQLite answers without ever making it wait.
            tokio::task::yield_now().await;
        }
    }
}

impl FleetPackages {
    /// Every package with its versions, in no order.
    pub fn all(&self) -> impl Iterator<Item = (&str, &[Installed])> {
        self.0.iter().map(|(name, versions)| (&**name, versions.as_slice()))
    }

    /// The names of the packages that any of these nodes has, in order.
    pub fn names_among(&self, among: &NodeIds) -> Vec<&str> {
        let is_had = |(_, versions): &(&str, &[Installed])| versions.iter().any(|it| it.nodes.overlaps(among));
        let mut names: Vec<_> = self.all().filter(is_had).map(|(name, _)| name).collect();
        names.sort_unstable();
        names
    }

    /// The versions of one package that selectors go by.
    ///
    /// A node does not count for a language's package if its system has one of the same name.
    pub fn versions_of(&self, name: &str) -> Vec<Installed> {
        let mut versions = self.0.get(name).map(|versions| versions.to_vec()).unwrap_or_default();
        let of_system = NodeIds::union(versions.iter().filter(|it| is_system_provider(&it.provider)));
        for installed in versions.iter_mut().filter(|it| !is_system_provider(&it.provider)) {
            installed.nodes.0 -= &of_system.0;
        }
        versions
    }

    /// The nodes that have a version of the package which passes the test.
    pub fn nodes_passing(&self, name: &str, test: &ContentTest) -> NodeIds {
        let versions = self.versions_of(name);
        NodeIds::union(versions.iter().filter(|it| test.accepts_version(&it.version, scheme_of(&it.provider))))
    }

    fn add(&mut self, node: NodeId, Package { name, version, provider }: Package) {
        let versions = match self.0.get_mut(name.as_str()) {
            Some(versions) => Arc::make_mut(versions),
            None => Arc::make_mut(self.0.entry(name.into()).or_default()),
        };
        match versions.iter_mut().find(|it| *it.version == version && *it.provider == provider) {
            Some(installed) => installed.nodes.insert(node),
            None => {
                let nodes = NodeIds::from_iter([node]);
                versions.push(Installed { version: version.into(), provider: provider.into(), nodes });
            }
        }
    }

    fn remove_nodes(&mut self, nodes: &NodeIds) {
        self.0.retain(|_, versions| {
            if versions.iter().any(|installed| installed.nodes.overlaps(nodes)) {
                Arc::make_mut(versions).retain_mut(|installed| {
                    installed.nodes.0 -= &nodes.0;
                    !installed.nodes.is_empty()
                });
            }
            !versions.is_empty()
        });
    }
}

impl NodeIds {
    /// The nodes that have any of these versions.
    pub fn union<'a>(versions: impl IntoIterator<Item = &'a Installed>) -> Self {
        Self(versions.into_iter().fold(RoaringTreemap::new(), |all, installed| all | &installed.nodes.0))
    }

    pub fn insert(&mut self, node: NodeId) {
        self.0.insert(node.0.cast_unsigned());
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.0.contains(node.0.cast_unsigned())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }

    /// The number of nodes that are in both sets.
    pub fn count_among(&self, other: &Self) -> u64 {
        self.0.intersection_len(&other.0)
    }
}

impl FromIterator<NodeId> for NodeIds {
    fn from_iter<T: IntoIterator<Item = NodeId>>(nodes: T) -> Self {
        Self(nodes.into_iter().map(|node| node.0.cast_unsigned()).collect())
    }
}
