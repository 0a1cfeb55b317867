//! "Did you mean": the known names that are closest to a misspelt one.

const MOST_SUGGESTIONS: usize = 3;
/// Longer names are not compared: the edit distance is quadratic, and they are no typing mistakes.
const LONGEST_NAME: usize = 128;

/// Up to three of the `known` names that `wrong` could be a misspelling of, best first.
pub fn closest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    if wrong.len() > LONGEST_NAME {
        return Vec::new();
    }
    let wrong = folded(wrong);
    let mut scored: Vec<_> = known
        .into_iter()
        .filter(|name| name.len() <= LONGEST_NAME)
        .filter_map(|name| Some((distance(&wrong, &folded(name))?, name)))
        .collect();
    scored.sort_by_key(|&(distance, _)| distance);
    scored.into_iter().take(MOST_SUGGESTIONS).map(|(_, name)| name).collect()
}

/// The `known` name that `wrong` is most likely a misspelling of.
pub fn best<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    closest(wrong, known).into_iter().next()
}

/// A sentence to append to a message, with its leading space; empty if nothing is close.
pub fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    best(wrong, known).map(|name| format!(" Did you mean '{name}'?")).unwrap_or_default()
}

/// The name in lower case and without separators, because those are the commonest mistakes.
fn folded(name: &str) -> String {
    name.chars().filter(|c| !"_-. ".contains(*c)).flat_map(char::to_lowercase).collect()
}

/// The edit distance, if the names are close enough for one to be suggested for the other.
fn distance(a: &str, b: &str) -> Option<usize> {
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    let edits = strsim::osa_distance(a, b);
    let is_near = edits <= long.chars().count().div_ceil(3) && edits < short.chars().count();
    let is_part = short.len() >= 3 && long.contains(short);
    (is_near || is_part).then_some(edits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_close_names_and_nothing_else() {
        let known = ["amount", "order_id", "get_weather", "x"];
        for (wrong, expected) in [
            ("ammount", Some("amount")),
            ("orderId", Some("order_id")),
            ("order", Some("order_id")),
            ("get_waether", Some("get_weather")),
            ("y", None),
            ("colour", None),
        ] {
            assert_eq!(best(wrong, known), expected, "{wrong}");
        }
    }
}
