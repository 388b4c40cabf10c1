//! The line on which a field was written. Found on demand, so that reading keeps no positions.

use granit_parser::{Event, Parser};

/// The child of an open collection that the parser is in.
enum Place {
    Item(usize),
    BeforeKey,
    Field(String),
}

/// The line in `text` of the field at a JSON pointer, or of its nearest written parent.
pub(crate) fn locate(text: &str, pointer: &str) -> usize {
    let steps = pointer.split('/').skip(1);
    let steps: Vec<_> = steps
        .map(|step| step.replace("~1", "/").replace("~0", "~"))
        .collect();
    let mut open: Vec<Place> = Vec::new();
    let mut line = 1;
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        if event.is_node() {
            let is_value = matches!(open.last(), Some(Place::Field(_)));
            let is_key = matches!(open.last(), Some(Place::BeforeKey));
            if let (true, Some(place)) = (is_key, open.last_mut()) {
                *place = Place::Field(event.scalar().map_or("", |(key, _)| key).to_owned());
            }
            let on_path = open.len() <= steps.len()
                && open.iter().zip(&steps).all(|(place, step)| match place {
                    Place::Item(index) => step.parse() == Ok(*index),
                    Place::Field(key) => key == step,
                    Place::BeforeKey => false,
                });
            // Of repeated keys the last counts, so a later match replaces an earlier one.
            if on_path && !is_value {
                line = span.start.line();
            }
            if is_key {
                continue;
            }
        }
        match event {
            Event::SequenceStart { .. } => open.push(Place::Item(0)),
            Event::MappingStart { .. } => open.push(Place::BeforeKey),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                open.pop();
                advance(&mut open);
            }
            Event::Scalar { .. } | Event::Alias { .. } => advance(&mut open),
            Event::DocumentEnd { .. } => break,
            _ => {}
        }
    }
    line
}

fn advance(open: &mut [Place]) {
    match open.last_mut() {
        Some(Place::Item(index)) => *index += 1,
        Some(place) => *place = Place::BeforeKey,
        None => {}
    }
}
