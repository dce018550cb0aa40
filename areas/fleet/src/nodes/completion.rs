//! Helps a person to write a selector, with the paths of facts and the values that nodes have.

use strum::VariantArray;
use thenward_core::paging::sliced_page;
use thenward_core::{Actor, Result};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::quoted;
use thenward_model::fleet::secret_names::SecretNames;
use thenward_model::fleet::selector::{self, Attribute, Content, FactPath, Property, Selector, Wanted};

use super::Nodes;
use super::distribution::is_nameable;

const MAX_COMPLETIONS: usize = 20;

impl Nodes {
    /// Lists the paths of facts that contain `search`, in order.
    pub async fn fact_paths(&self, actor: &Actor, search: &str, paging: &Paging) -> Result<List<String>> {
        let paths = self.fact_paths.containing(actor, search.trim()).await?;
        let (start, size) = sliced_page(paging)?;
        Ok(List::slice(paths, start, size))
    }

    /// Whether the actor may not select, count or sort by the fact at `path`, since its name says that it is secret.
    pub fn is_fact_hidden(&self, actor: &Actor, path: &str) -> bool {
        let is_secret = |names: &SecretNames| FactPath::parse_bare(path).is_some_and(|path| names.is_secret(&path));
        self.core.hidden_from(actor).is_some_and(is_secret)
    }

    /// Gives a sentence for each part of a filter that is probably a mistake.
    pub async fn selector_warnings(&self, actor: &Actor, selector: Option<&str>) -> Result<Vec<String>> {
        actor.require(Permission::ReadWithinLimit)?;
        self.advisor.warnings(actor, &crate::parse_filter(selector)?).await
    }

    /// Suggests ways to go on from the start of a selector. Each suggestion includes what was typed before it.
    pub async fn complete_selector(&self, actor: &Actor, typed: &str) -> Result<Vec<String>> {
        actor.require(Permission::ReadWithinLimit)?;
        if typed.len() > selector::MAX_BYTES {
            return Ok(Vec::new());
        }
        let Some(wanted) = selector::wanted(typed) else { return Ok(Vec::new()) };
        let (Wanted::Field { start } | Wanted::Value { start, .. } | Wanted::Content { start, .. }) = wanted;
        let (before, partial) = typed.split_at(start);
        let partial = partial.trim_start_matches(['"', '\'']).to_lowercase();
        let candidates = match wanted {
            Wanted::Field { .. } if partial.starts_with("packages.") => self.package_candidates(actor).await?,
            Wanted::Field { .. } => self.field_candidates(actor).await?,
            Wanted::Value { of, .. } => self.value_candidates(actor, &of).await?,
            Wanted::Content { of, .. } => {
                self.values_of(actor, &of, &partial).await?.iter().map(|value| quoted(value)).collect()
            }
        };

        // The nearer to a candidate's start the typed text appears, the better the candidate.
        let mut matches = Vec::new();
        for candidate in candidates {
            if let Some(position) = candidate.to_lowercase().find(&partial) {
                matches.push((position, candidate));
            }
        }
        matches.sort_by_key(|(position, _)| *position);
        matches.truncate(MAX_COMPLETIONS);
        let space = if before.ends_with(['=', '<', '>']) { " " } else { "" };
        Ok(matches.into_iter().map(|(_, candidate)| format!("{before}{space}{candidate}")).collect())
    }

    /// Each property of a node and each known fact, as the start of a comparison.
    async fn field_candidates(&self, actor: &Actor) -> Result<Vec<String>> {
        let paths = self.fact_paths.containing(actor, "").await?;
        let properties = Property::VARIANTS.iter().map(|property| format!("{} = ", <&str>::from(property)));
        let facts = paths.iter().map(|path| format!("facts.{path} = "));
        let contents = ["class = ", "resource = ", "packages."].map(str::to_owned);
        Ok(properties.chain(contents).chain(facts).collect())
    }

    /// Each package, as the start of a comparison.
    async fn package_candidates(&self, actor: &Actor) -> Result<Vec<String>> {
        let names = self.package_names(actor).await?;
        Ok(names.into_iter().map(|name| format!("{} ", Content::Package(name))).collect())
    }

    /// The values that an attribute can have, or else those that nodes have, each as a selector writes it.
    async fn value_candidates(&self, actor: &Actor, attribute: &Attribute) -> Result<Vec<String>> {
        if let Attribute::Own(property) = attribute
            && let Some(words) = property.words()
        {
            return Ok(words.into_iter().map(quoted).collect());
        }
        if let Attribute::Fact(path) = attribute
            && self.core.hidden_from(actor).is_some_and(|names| names.is_secret(path))
        {
            return Ok(Vec::new());
        }
        let counts = self.count_values(actor, attribute, &Selector::everything()).await?;
        let values = counts.values.iter().map(|(value, _)| value);
        Ok(values.filter(|value| is_nameable(value)).map(selector::literal).collect())
    }
}
