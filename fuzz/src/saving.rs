//! The same text, as another editor would have saved it.

/// UTF-16 with a byte order mark and CRLF. `None` if `file` is not plain UTF-8 with LF to begin with.
pub(crate) fn as_on_windows(file: &[u8]) -> Option<Vec<u8>> {
    let text = str::from_utf8(file).ok()?;
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide = windows.encode_utf16().flat_map(u16::to_le_bytes);
    (!text.contains(['\r', '\u{feff}'])).then(|| wide.collect())
}
