//! The lines of a text file, however it was saved.

use super::{SettingsError, Source};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

const MAX_FILE: u64 = 16 << 20;
const MAX_LINE: usize = 64 << 10;
const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];

pub(super) struct Text {
    path: Arc<Path>,
    content: String,
}

impl Text {
    pub(super) fn read(path: &Path) -> Result<Text, SettingsError> {
        let fail =
            |error| SettingsError::at(&Source::File { path: path.into(), line: None }, error);
        Text::decode(path, &read_bounded(path).map_err(fail)?)
    }

    /// Bytes that came from no file.
    pub(super) fn unnamed(bytes: &[u8]) -> Result<Text, SettingsError> {
        Text::decode(Path::new("input"), bytes)
    }

    fn decode(path: &Path, bytes: &[u8]) -> Result<Text, SettingsError> {
        let mut text = Text { path: path.into(), content: String::new() };
        if bytes.len() as u64 > MAX_FILE {
            let cause = "the file is larger than the limit of 16 MiB";
            return Err(SettingsError::at(&text.whole(), cause));
        }
        text.content = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n");
        if text.content.contains('\0') {
            let cause = "not text: save it as UTF-8, or as UTF-16 with a byte-order mark";
            return Err(SettingsError::at(&text.whole(), cause));
        }
        Ok(text)
    }

    pub(super) fn whole(&self) -> Source {
        Source::File { path: self.path.clone(), line: None }
    }

    /// Each line that holds more than a comment, without the comment.
    pub(super) fn lines(&self) -> impl Iterator<Item = Result<(Source, &str), SettingsError>> {
        let lines = self.content.split(['\n', '\r']).map(without_comment).zip(1..);
        lines.filter(|(line, _)| !line.is_empty()).map(|(line, number)| {
            let place = Source::File { path: self.path.clone(), line: Some(number) };
            if line.len() > MAX_LINE {
                return Err(SettingsError::at(
                    &place,
                    "the line is longer than the limit of 64 KiB",
                ));
            }
            Ok((place, line))
        })
    }
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn without_comment(line: &str) -> &str {
    let line = trim(line.split_once('#').map_or(line, |(content, _)| content));
    if line.starts_with(';') || line.starts_with("//") { "" } else { line }
}

/// Joining two files leaves a byte-order mark in the middle.
fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// Trims a field, and takes off one pair of quotes that encloses all of it.
pub(super) fn unquote(field: &str) -> &str {
    let field = trim(field);
    let inside = |&(open, close): &(char, char)| {
        field.strip_prefix(open)?.strip_suffix(close).filter(|inner| !inner.contains(close))
    };
    QUOTES.iter().find_map(inside).map_or(field, trim)
}

/// What white space separates, outside quotes. The quotes stay.
pub(super) fn words(line: &str) -> impl Iterator<Item = &str> {
    let mut closing = None;
    let separates = move |c: char| {
        closing = match closing {
            None => QUOTES.iter().find(|pair| pair.0 == c).map(|pair| pair.1),
            Some(close) => Some(close).filter(|&close| close != c),
        };
        closing.is_none() && c.is_whitespace()
    };
    line.split(separates).filter(|word| !word.is_empty())
}

/// The start of some input, quoted for a message.
pub(super) fn excerpt(text: &str) -> String {
    let end = text.char_indices().nth(60).map_or(text.len(), |(end, _)| end);
    format!("{:?}{}", &text[..end], if end < text.len() { "..." } else { "" })
}
