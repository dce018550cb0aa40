//! "Did you mean…" for near misses.

/// Returns a sentence that suggests the candidate nearest to `typed`, if one is near enough to be a typo.
pub fn did_you_mean<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<String> {
    nearest(typed, candidates).map(|candidate| format!("Did you mean “{candidate}”?"))
}

/// Returns the candidate nearest to `typed`, if one is near enough to be a typo.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Computing the edit distance takes quadratic time, and no name is this long.
    if typed.len() > 80 {
        return None;
    }
    let typed = typed.to_lowercase();
    let max_distance = (typed.chars().count() / 3).clamp(1, 3);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(typed.len()) <= max_distance)
        .map(|candidate| (strsim::osa_distance(&typed, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= max_distance)
        .min()
        .map(|(_, candidate)| candidate)
}
