//! Prose from a profile. It is shown to the admin who approves an install, so it must not be able
//! to move a cursor, start a line of its own, or be read as markup.

use corral_manifest::text::printable;

use crate::word::checked_text;

const MAX_CHARACTERS: usize = 400;

checked_text!(
    /// A sentence or two for the admin, of at most 400 characters. Line breaks become spaces.
    Sentence,
    |text| {
        let words: Vec<_> = text.split_whitespace().collect();
        let line = words.join(" ");
        if printable(&line) != line {
            Err("the text holds a control character".into())
        } else if words.len() < 2 {
            Err(format!("{line:?} is not a sentence; the admin reads this text"))
        } else if line.chars().count() > MAX_CHARACTERS {
            Err(format!("the text is longer than {MAX_CHARACTERS} characters"))
        } else {
            Ok(line)
        }
    }
);

impl Sentence {
    /// Markdown that shows exactly this text, also in a table's cell or at the start of a line.
    pub fn markdown(&self) -> String {
        let mut escaped = String::new();
        // At the start of a line, `-`, `+`, `=` and `1.` would open a list or make a heading.
        let mut opening = true;
        for c in self.0.chars() {
            if "\\`*_[]<>|~&#$".contains(c) || (opening && c.is_ascii_punctuation()) {
                escaped.push('\\');
            }
            opening &= c.is_ascii_digit();
            escaped.push(c);
        }
        escaped
    }
}
