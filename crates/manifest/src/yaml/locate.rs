//! The line on which a field was written. Found on demand, so that reading keeps no positions.

use std::collections::HashMap;

use granit_parser::{Event, Parser};

/// The child of an open collection that the parser is in.
enum Place {
    Item(usize),
    BeforeKey,
    /// The value of the field with this number.
    Field(usize),
}

/// The line of every field and item of one document.
#[derive(Debug)]
pub(crate) struct Lines {
    /// By number; the document itself is 0.
    lines: Vec<usize>,
    /// Each one's number, by its parent's and its own key or index.
    children: HashMap<(usize, String), usize>,
}

/// The line in `text` of the field at a JSON pointer, or of its nearest written parent.
pub(crate) fn locate(text: &str, pointer: &str) -> usize {
    Lines::new(text).find(pointer)
}

impl Lines {
    pub(crate) fn new(text: &str) -> Self {
        let mut index = Self {
            lines: vec![1],
            children: HashMap::new(),
        };
        let (mut open, mut node): (Vec<(usize, Place)>, _) = (Vec::new(), 0);
        for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
            let line = span.start.line();
            match open.last_mut() {
                _ if !event.is_node() => {}
                None => index.lines[0] = line,
                Some((parent, Place::Item(at))) => node = index.add(*parent, at.to_string(), line),
                Some((_, Place::Field(field))) => node = *field,
                Some((parent, place)) => {
                    let key = event.scalar().map_or("", |(key, _)| key);
                    *place = Place::Field(index.add(*parent, key.into(), line));
                    continue;
                }
            }
            match event {
                Event::SequenceStart { .. } => open.push((node, Place::Item(0))),
                Event::MappingStart { .. } => open.push((node, Place::BeforeKey)),
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    open.pop();
                    advance(&mut open);
                }
                Event::Scalar { .. } | Event::Alias { .. } => advance(&mut open),
                Event::DocumentEnd { .. } => break,
                _ => {}
            }
        }
        index
    }

    /// Of repeated keys the last counts, so a later one replaces an earlier.
    fn add(&mut self, parent: usize, step: String, line: usize) -> usize {
        self.children.insert((parent, step), self.lines.len());
        self.lines.push(line);
        self.lines.len() - 1
    }

    /// The line of the field at a JSON pointer, or of its nearest written parent.
    pub(crate) fn find(&self, pointer: &str) -> usize {
        let mut node = 0;
        for step in pointer.split('/').skip(1) {
            let step = step.replace("~1", "/").replace("~0", "~");
            match self.children.get(&(node, step)) {
                Some(child) => node = *child,
                None => break,
            }
        }
        self.lines[node]
    }
}

fn advance(open: &mut [(usize, Place)]) {
    match open.last_mut() {
        Some((_, Place::Item(index))) => *index += 1,
        Some((_, place)) => *place = Place::BeforeKey,
        None => {}
    }
}
