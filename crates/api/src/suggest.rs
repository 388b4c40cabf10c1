//! The nearest known word to a misspelt one.

/// The candidate that `word` most likely was meant to be, if any is close.
pub fn suggest<S: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let word = word.to_lowercase();
    let reach = (word.chars().count() / 3).max(1);
    candidates
        .into_iter()
        .map(|known| {
            let distance = strsim::damerau_levenshtein(&word, &known.as_ref().to_lowercase());
            (distance, known)
        })
        .filter(|(distance, _)| *distance <= reach)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, known)| known)
}

/// `; did you mean "x"?` to end a message with, or nothing.
pub fn did_you_mean<S: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = S>) -> String {
    suggest(word, candidates).map_or_else(String::new, |known| {
        format!("; did you mean {:?}?", known.as_ref())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_word_is_suggested() {
        let known = ["pods", "secrets", "services"];
        assert_eq!(suggest("secerts", known), Some("secrets"));
        assert_eq!(suggest("Pod", known), Some("pods"));
        assert_eq!(suggest("nodes", known), None);
    }
}
