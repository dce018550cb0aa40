//! Suggests how a query in PQL could go on.

use strum::VariantArray;

use crate::Entity;

const MAX_COMPLETIONS: usize = 20;

/// Completes the entity or field at the end of `typed`. Each suggestion includes what was typed before that.
///
/// `fact_paths` are offered after `facts.`, in an entity that has facts.
pub fn completions(typed: &str, fact_paths: &[String]) -> Vec<String> {
    let before = typed.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "_.?".contains(c));
    let partial = &typed[before.len()..];
    let Some(open) = open_entities(before) else { return Vec::new() };
    let last_word = before.split_whitespace().next_back().unwrap_or_default();
    let candidates: Vec<_> = match open.last() {
        _ if last_word.is_empty() || last_word == "in" => Entity::VARIANTS.iter().map(Entity::to_string).collect(),
        Some(Some(entity)) if starts_field(last_word) => fields_of(*entity, fact_paths),
        _ => Vec::new(),
    };
    let matching = candidates.into_iter().filter(|name| name.starts_with(partial) && name != partial);
    matching.take(MAX_COMPLETIONS).map(|name| format!("{before}{name}")).collect()
}

fn starts_field(last_word: &str) -> bool {
    last_word.ends_with(['{', '[', '(', ',', '!']) || ["and", "or", "by"].contains(&last_word)
}

fn fields_of(entity: Entity, fact_paths: &[String]) -> Vec<String> {
    let facts = fact_paths.iter().filter(|_| entity == Entity::Inventory).map(|path| format!("facts.{path}"));
    entity.fields().map(|(name, _)| name.to_owned()).chain(facts).collect()
}

/// The entity of each bracket and brace that is open at the end of the text, or `None` if a quote is open.
///
/// A bracket that starts a list of values has no entity.
fn open_entities(text: &str) -> Option<Vec<Option<Entity>>> {
    let mut open = Vec::new();
    let mut last_closed = None;
    let mut quote = None;
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        match (quote, character) {
            (Some(_), '\\') => _ = characters.next(),
            (Some(opening), _) if character == opening => quote = None,
            (None, '"' | '\'') => quote = Some(character),
            (None, '[' | '{') => {
                let earlier = text[..at].trim_end();
                let word = earlier.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default();
                open.push(if earlier.ends_with(']') { last_closed } else { word.parse().ok() });
            }
            (None, ']' | '}') => last_closed = open.pop().flatten(),
            _ => {}
        }
    }
    quote.is_none().then_some(open)
}

#[cfg(test)]
mod tests {
    use super::completions;
    use crate::pql;

    fn last_words(typed: &str) -> Vec<String> {
        let found = completions(typed, &["os.family".into()]);
        found.iter().map(|text| text.rsplit([' ', '[']).next().unwrap().to_owned()).collect()
    }

    #[test]
    fn the_fields_are_those_of_the_innermost_entity() {
        assert_eq!(last_words("pack"), ["packages", "package_inventory"]);
        assert_eq!(last_words("resources[ti"), ["title"]);
        assert_eq!(last_words("inventory[certname] { facts.o"), ["facts.os.family"]);
        assert_eq!(last_words("nodes { certname in resources[certname] { title = '}' and ty"), ["type"]);
        assert_eq!(last_words("nodes { resources { line = 1 } and deact"), ["deactivated"]);
        assert!(last_words("nodes { certname = 'a and c").is_empty());
    }

    #[test]
    fn a_mistake_has_its_position() {
        let column = |text| pql::read(text).unwrap_err().column;
        assert_eq!(column("nodes { certname = }"), Some(20));
        assert_eq!(column("nodes { certname = 'é' and nmae.x = 1 }"), Some(28));
        assert_eq!(column(" nods {}"), Some(2));
    }
}
