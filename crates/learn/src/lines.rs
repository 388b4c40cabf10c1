//! A log's bytes as lines, in bounded memory. Each line is used, or counted as skipped.

use memchr::{memchr, memchr2, memmem};

use crate::audit::Event;
use crate::call::VERSION;
use crate::usage::{Place, Usage};

/// Over twice the largest request that a server takes.
const MOST_BYTES: usize = 8 << 20;

/// A recording that this version cannot be sure to understand.
#[derive(Debug, thiserror::Error)]
#[error(
    "line {line} is in recording format {version}, and this kube-corral reads format {VERSION}; upgrade it"
)]
pub struct NewerFormat {
    line: u64,
    version: u64,
}

/// Lines that were skipped for one reason.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    /// How many.
    pub count: u64,
    /// The number of the first, counted from 1.
    pub first: u64,
}

impl Tally {
    fn add(&mut self, line: u64) {
        if self.count == 0 {
            self.first = line;
        }
        self.count += 1;
    }
}

/// The lines of one log that gave nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Skipped {
    /// JSON that breaks off.
    pub cut_off: Tally,
    /// Neither an audit event nor part of a recording.
    pub foreign: Tally,
    /// Longer than 8 MiB, even without the response.
    pub too_long: Tally,
}

/// One log being read into a [`Usage`].
#[derive(Debug)]
pub struct Log<'a> {
    usage: &'a mut Usage,
    place: Place,
    /// The start of a line whose end has not come yet.
    partial: Vec<u8>,
    after_return: bool,
    skipped: Skipped,
}

impl<'a> Log<'a> {
    /// Starts a log that reasons will call `name`.
    pub fn new(usage: &'a mut Usage, name: &str) -> Self {
        Self {
            place: usage.open(name),
            usage,
            partial: Vec::new(),
            after_return: false,
            skipped: Skipped::default(),
        }
    }

    /// Takes the next bytes, however they are cut.
    pub fn feed(&mut self, mut bytes: &[u8]) -> Result<(), NewerFormat> {
        while let Some(end) = memchr2(b'\n', b'\r', bytes) {
            let (line, ending) = (&bytes[..end], bytes[end]);
            let is_empty = line.is_empty() && self.partial.is_empty();
            if self.after_return && is_empty && ending == b'\n' {
                // The second half of a CRLF.
            } else if self.partial.is_empty() {
                self.line(line)?;
            } else {
                self.hold(line);
                self.held_line()?;
            }
            self.after_return = ending == b'\r';
            bytes = &bytes[end + 1..];
        }
        self.hold(bytes);
        Ok(())
    }

    /// Ends the log, whose last line may lack its line break.
    pub fn finish(mut self) -> Result<Skipped, NewerFormat> {
        self.held_line()?;
        Ok(self.skipped)
    }

    fn hold(&mut self, bytes: &[u8]) {
        let room = MOST_BYTES - self.partial.len();
        self.partial.extend(&bytes[..bytes.len().min(room)]);
    }

    fn held_line(&mut self) -> Result<(), NewerFormat> {
        let mut line = std::mem::take(&mut self.partial);
        if line.len() == MOST_BYTES {
            // Only a logged list is this long, and the server writes the request before it.
            let Some(end) = memmem::find(&line, br#","responseObject":"#) else {
                self.place.line += 1;
                self.skipped.too_long.add(self.place.line);
                return Ok(());
            };
            line.truncate(end);
            line.push(b'}');
        }
        self.line(&line)
    }

    fn line(&mut self, line: &[u8]) -> Result<(), NewerFormat> {
        self.place.line += 1;
        // Log collectors put a time or a node's name first.
        let Some(start) = memchr(b'{', line) else {
            if !line.trim_ascii().is_empty() {
                self.skipped.foreign.add(self.place.line);
            }
            return Ok(());
        };
        match str::from_utf8(&line[start..]) {
            Ok(text) => self.values(text),
            Err(_) => self.values(&String::from_utf8_lossy(&line[start..])),
        }
    }

    /// Usually one. But `cat` joins lines where a file lacks its last line break.
    fn values(&mut self, mut text: &str) -> Result<(), NewerFormat> {
        loop {
            let mut values = serde_json::Deserializer::from_str(text).into_iter::<Event>();
            match values.next() {
                Some(Ok(event)) if self.value(&event, &text[..values.byte_offset()])? => {}
                Some(Err(error)) if error.is_eof() => {
                    break self.skipped.cut_off.add(self.place.line);
                }
                _ => break self.skipped.foreign.add(self.place.line),
            }
            let rest = &text[values.byte_offset()..];
            match rest.find('{') {
                Some(start) => text = &rest[start..],
                None => break,
            }
        }
        Ok(())
    }

    /// Whether the value was one of ours.
    fn value(&mut self, event: &Event, text: &str) -> Result<bool, NewerFormat> {
        let (usage, place) = (&mut *self.usage, self.place);
        match event.corral_recording {
            Some(VERSION) => {
                Ok(serde_json::from_str(text).is_ok_and(|call| usage.recorded(call, place)))
            }
            Some(version) => Err(NewerFormat {
                line: place.line,
                version,
            }),
            None => {
                let events = event.items.iter().chain([event]);
                let events = events.filter(|event| event.is_event());
                Ok(events.map(|event| usage.audited(event, place)).count() > 0)
            }
        }
    }
}
