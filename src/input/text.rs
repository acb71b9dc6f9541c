//! Reads a user's text file, whatever encoding their editor or spreadsheet saved it in.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::invalid;

/// The most that a config or task file may hold.
pub const MAX_CONFIG_BYTES: u64 = 64 << 20;
/// The most that a data set or table may hold, once unzipped.
pub const MAX_DATA_BYTES: u64 = 512 << 20;
/// The most that one row of a table, or one JSON record, may hold.
pub const MAX_RECORD_BYTES: usize = 16 << 20;

const MARK: &[u8] = "\u{feff}".as_bytes();
/// How the files begin that are most often taken for a table.
const OTHER_FORMATS: [(&[u8], &str); 6] = [
    (b"PK\x03\x04", "a workbook or archive, not text; save it as CSV (UTF-8)"),
    (b"\xd0\xcf\x11\xe0", "a workbook, not text; save it as CSV (UTF-8)"),
    (b"PAR1\x15", "a Parquet file, not text; export it as JSON Lines"),
    (b"\x28\xb5\x2f\xfd", "packed with zstd; unpack it, or use gzip"),
    (b"\xfd7zXZ", "packed with xz; unpack it, or use gzip"),
    (b"version https://git-lfs", "a Git LFS pointer, not the file itself; run `git lfs pull`"),
];

/// The file's text: unzipped, decoded, and with `\n` for every line end. Refuses more than `limit` bytes.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    read_bytes(path, limit).and_then(decode).map_err(|problem| invalid!("{}: {problem}", path.display()))
}

/// Text for a proposer to read. An empty file is what a failed export leaves, and would waste a run.
pub fn read_prose(path: &Path) -> Result<String> {
    let text = read_text(path, MAX_CONFIG_BYTES)?;
    if text.trim().is_empty() {
        return Err(invalid!("{}: is empty; fill it in, or do not name it", path.display()));
    }
    Ok(text)
}

fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>, String> {
    let unreadable = |error| format!("cannot be read: {error}; check the path");
    let hold = |size: u64| match size > limit {
        true => Err(format!("larger than the limit of {} MiB; use a part of it", limit >> 20)),
        false => room_for(size as usize),
    };
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err("not a regular file; name a file".into());
    }
    let mut bytes = hold(metadata.len())?;
    File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)).map_err(unreadable)?;
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(bytes);
    }
    let unzip = || flate2::read::MultiGzDecoder::new(bytes.as_slice()).take(limit + 1);
    let damaged = |error| format!("damaged gzip data: {error}; fetch the file again");
    // Measured before it is held, so that a small file cannot fill the memory.
    let mut plain = hold(std::io::copy(&mut unzip(), &mut std::io::sink()).map_err(damaged)?)?;
    unzip().read_to_end(&mut plain).map_err(damaged)?;
    Ok(plain)
}

/// An empty buffer. A plain allocation would abort under a memory cap.
fn room_for(size: usize) -> Result<Vec<u8>, String> {
    let mut buffer = Vec::new();
    buffer
        .try_reserve_exact(size)
        .map_err(|_| format!("needs {} MiB of memory, more than there is; use a part of it", size >> 20))?;
    Ok(buffer)
}

pub(super) fn decode(bytes: Vec<u8>) -> Result<String, String> {
    if let Some((_, problem)) = OTHER_FORMATS.iter().find(|(start, _)| bytes.starts_with(start)) {
        return Err((*problem).into());
    }
    let mut bytes = match Encoding::for_bom(&bytes).or_else(|| unmarked_utf16(&bytes)) {
        Some((encoding, _)) if encoding == UTF_8 => bytes,
        Some((encoding, _)) => convert(&bytes, encoding)?,
        None if str::from_utf8(&bytes).is_err() && is_western(&bytes) => convert(&bytes, WINDOWS_1252)?,
        None => bytes,
    };
    tidy_lines(&mut bytes);
    if let Some(at) = memchr::memchr(0, &bytes) {
        return Err(format!(
            "line {}: holds NUL bytes, so it is not text; save it as UTF-8",
            line_at(&bytes, at)
        ));
    }
    String::from_utf8(bytes).map_err(|error| {
        let line = line_at(error.as_bytes(), error.utf8_error().valid_up_to());
        format!("line {line}: neither UTF-8 nor Windows-1252; save the whole file as UTF-8")
    })
}

fn unmarked_utf16(bytes: &[u8]) -> Option<(&'static Encoding, usize)> {
    match bytes {
        [1..=255, 0, 1..=255, 0, ..] => Some((UTF_16LE, 0)),
        [0, 1..=255, 0, 1..=255, ..] => Some((UTF_16BE, 0)),
        _ => None,
    }
}

/// Whether bytes that are not UTF-8 look like Windows-1252, in which accented letters stand alone or in pairs.
/// Other code pages (Cyrillic, Chinese, Japanese) make whole words of such bytes, and would be read as nonsense.
fn is_western(bytes: &[u8]) -> bool {
    let (mut apart, mut in_words) = (0, 0);
    for run in bytes.split(u8::is_ascii) {
        *(if run.len() < 4 { &mut apart } else { &mut in_words }) += run.len();
    }
    // Accented letters that are valid UTF-8 rule it out too: that is damage or a mix.
    apart > in_words && bytes.utf8_chunks().all(|chunk| chunk.valid().is_ascii())
}

fn convert(bytes: &[u8], encoding: &'static Encoding) -> Result<Vec<u8>, String> {
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let most = decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or(usize::MAX);
    let mut text = room_for(most)?;
    text.resize(most, 0);
    let (result, _, length) = decoder.decode_to_utf8_without_replacement(bytes, &mut text, true);
    if result != DecoderResult::InputEmpty {
        return Err(format!("not valid {}; save it again as UTF-8", encoding.name()));
    }
    text.truncate(length);
    text.shrink_to_fit();
    Ok(text)
}

/// Makes every line end `\n`. Drops the byte-order marks that joined files hold at the start of a line, and
/// the Ctrl-Z with which Windows' `copy` ends them.
fn tidy_lines(bytes: &mut Vec<u8>) {
    bytes.pop_if(|last| *last == 0x1a);
    let (mut from, mut to) = (0, 0);
    while let Some(plain) = memchr::memchr2(b'\r', MARK[0], &bytes[from..]) {
        bytes.copy_within(from..from + plain, to);
        (from, to) = (from + plain, to + plain);
        let (length, kept) = match &bytes[from..] {
            // Python's `csv` doubles the return when it writes on Windows.
            [b'\r', b'\r', b'\n', ..] | [b'\r', b'\n', ..] => (1, None),
            [b'\r', ..] => (1, Some(b'\n')),
            rest if rest.starts_with(MARK) && (to == 0 || bytes[to - 1] == b'\n') => (MARK.len(), None),
            _ => (1, Some(MARK[0])),
        };
        from += length;
        if let Some(byte) = kept {
            bytes[to] = byte;
            to += 1;
        }
    }
    bytes.drain(to..from);
}

/// The line, from 1, that holds the byte `at`.
pub(super) fn line_at(text: &[u8], at: usize) -> usize {
    memchr::memchr_iter(b'\n', &text[..at]).count() + 1
}

/// Drops the Markdown fence around text that was pasted from a chat. Lines keep their numbers.
pub(super) fn unfence(text: &mut String) {
    let inside = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("\n```"));
    if let Some(language) = inside.and_then(|inside| inside.find('\n')) {
        text.truncate(text.trim_end().len() - 3);
        let start = text.len() - text.trim_start().len();
        text.drain(start..start + 3 + language);
    }
}

/// As much of a user's text as a message should quote.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_common_encoding_gives_the_same_text() {
        let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
        for bytes in [b"caf\xe9".to_vec(), "\u{feff}café".into(), utf16("\u{feff}café"), utf16("café")] {
            assert_eq!(decode(bytes).unwrap(), "café");
        }
        assert_eq!(decode(b"a\xe7\xe3o \x93\xe9\x94".to_vec()).unwrap(), "ação “é”");
    }

    #[test]
    fn other_and_mixed_encodings_are_refused_with_the_line() {
        let saved_as = |encoding: &'static Encoding, text| encoding.encode(text).0.into_owned();
        for bytes in [
            b"caf\xc3\xa9\ncaf\xe9".to_vec(),
            saved_as(encoding_rs::WINDOWS_1251, "text\nи счёт не пришёл"),
            saved_as(encoding_rs::SHIFT_JIS, "text\nこんにちは"),
            saved_as(encoding_rs::GBK, "text\n发票在哪里"),
        ] {
            assert!(decode(bytes).unwrap_err().starts_with("line 2: neither"));
        }
    }

    #[test]
    fn line_ends_and_the_seams_of_joined_files_are_tidied() {
        let joined = "\u{feff}a\r\nb\r\rc\r\r\n\u{feff}ｄ\u{feff}\n\x1a";
        assert_eq!(decode(joined.into()).unwrap(), "a\nb\n\nc\nｄ\u{feff}\n");
    }
}
