//! Reads a user's text file, whatever encoding their editor or spreadsheet saved it in.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use encoding_rs::{Encoding, UTF_8};

use super::encoding::{guess_encoding, known_encoding, to_utf8};
use super::error::{invalid, out_of_memory};
use super::warning::warn;

/// The most that a config or task file may hold.
pub const MAX_CONFIG_BYTES: u64 = 64 << 20;
/// The most that a data set or table may hold, once unzipped.
pub(super) const MAX_DATA_BYTES: u64 = 512 << 20;
/// The most that one row of a table, or one JSON record, may hold.
pub(super) const MAX_RECORD_BYTES: usize = 16 << 20;

const MARK: &[u8] = "\u{feff}".as_bytes();
/// The first bytes of the formats that are most often given in place of a table, and what to say of each.
const OTHER_FORMATS: [(&[u8], &str); 6] = [
    (b"PK\x03\x04", "a workbook or archive, not text; save it as CSV (UTF-8)"),
    (b"\xd0\xcf\x11\xe0", "a workbook, not text; save it as CSV (UTF-8)"),
    (b"PAR1\x15", "a Parquet file, not text; only a table may be Parquet, and it must not be gzipped"),
    (b"\x28\xb5\x2f\xfd", "packed with zstd; unpack it, or use gzip"),
    (b"\xfd7zXZ", "packed with xz; unpack it, or use gzip"),
    (b"version https://git-lfs", "a Git LFS pointer, not the file itself; run `git lfs pull`"),
];

/// The file's text: unzipped, decoded, and with `\n` for every line end. Refuses more than `limit` bytes.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    read_encoded(path, limit, None, "save it as UTF-8")
}

/// [`read_text`] for a file whose encoding may be `stated`. `remedy` tells the user how to correct a wrong one.
pub(super) fn read_encoded(
    path: &Path,
    limit: u64,
    stated: Option<&'static Encoding>,
    remedy: &str,
) -> Result<String> {
    let name = path.display();
    let decoded = read_bytes(path, limit).and_then(|bytes| decode(bytes, stated, remedy));
    let decoded = decoded.map_err(|problem| invalid!("{name}: {problem}"))?;
    if let Some(guess) = decoded.guess.map(Encoding::name) {
        warn(&format!("{name}: not UTF-8, so it was read as {guess}; if that guess is wrong, {remedy}"));
    }
    Ok(decoded.text)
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
    // The data is unzipped once just to measure it, so that a small file cannot fill the memory.
    let mut plain = hold(std::io::copy(&mut unzip(), &mut std::io::sink()).map_err(damaged)?)?;
    unzip().read_to_end(&mut plain).map_err(damaged)?;
    Ok(plain)
}

fn room_for(size: usize) -> Result<Vec<u8>, String> {
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(size).map_err(|_| out_of_memory(size))?;
    Ok(buffer)
}

#[derive(Debug)]
pub(super) struct Decoded {
    pub text: String,
    /// The encoding, if it had to be guessed.
    guess: Option<&'static Encoding>,
}

pub(super) fn decode(
    mut bytes: Vec<u8>,
    stated: Option<&'static Encoding>,
    remedy: &str,
) -> Result<Decoded, String> {
    if let Some((_, problem)) = OTHER_FORMATS.iter().find(|(start, _)| bytes.starts_with(start)) {
        return Err((*problem).into());
    }
    let known = known_encoding(&bytes, stated);
    let encoding = known.unwrap_or_else(|| guess_encoding(&bytes));
    if encoding != UTF_8 {
        let text = to_utf8(&bytes, encoding)?;
        bytes = text.ok_or_else(|| format!("not valid {}; {remedy}", encoding.name()))?.into_bytes();
    }
    tidy_lines(&mut bytes);
    if let Some(at) = memchr::memchr(0, &bytes) {
        return Err(format!("line {}: holds NUL bytes, so it is not text; {remedy}", line_at(&bytes, at)));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        let line = line_at(error.as_bytes(), error.utf8_error().valid_up_to());
        format!("line {line}: not valid UTF-8; correct that line, or {remedy}")
    })?;
    Ok(Decoded { text, guess: known.is_none().then_some(encoding) })
}

/// Makes every line end `\n`. Drops the byte-order marks that joined files hold at the start of a line, and
/// the Ctrl-Z with which Windows' `copy` ends them.
fn tidy_lines(bytes: &mut Vec<u8>) {
    bytes.pop_if(|last| *last == 0x1a);
    // The bytes are moved down in place, since a copy would double the memory.
    let mut from = 0;
    let mut to = 0;
    while let Some(plain) = memchr::memchr2(b'\r', MARK[0], &bytes[from..]) {
        bytes.copy_within(from..from + plain, to);
        from += plain;
        to += plain;
        let starts_line = to == 0 || bytes[to - 1] == b'\n';
        match &bytes[from..] {
            // Python's `csv` doubles the carriage return when it writes on Windows.
            [b'\r', b'\r', b'\n', ..] | [b'\r', b'\n', ..] => from += 1,
            rest if starts_line && rest.starts_with(MARK) => from += MARK.len(),
            rest => {
                bytes[to] = if rest[0] == b'\r' { b'\n' } else { rest[0] };
                from += 1;
                to += 1;
            }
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

#[cfg(test)]
mod tests {
    use encoding_rs::{GBK, SHIFT_JIS, UTF_16LE, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252};

    use super::*;

    fn read(bytes: impl Into<Vec<u8>>, stated: Option<&'static Encoding>) -> Result<Decoded, String> {
        decode(bytes.into(), stated, "mend it")
    }

    fn utf16(text: &str) -> Vec<u8> {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    }

    #[test]
    fn unicode_is_read_without_a_guess() {
        let big_endian = b"\0c\0a\0f\0\xe9".to_vec();
        for bytes in ["café".into(), "\u{feff}café".into(), utf16("\u{feff}café"), utf16("café"), big_endian]
        {
            let decoded = read(bytes, None).unwrap();
            assert_eq!(decoded.text, "café");
            assert_eq!(decoded.guess, None);
        }
    }

    #[test]
    fn a_code_page_is_guessed_even_from_one_western_letter() {
        let western = ["café", "£5", "naïve", "5 µm", "±1", "è", "ação “é”", "Größe"];
        let others = [(WINDOWS_1251, "и счёт не пришёл"), (SHIFT_JIS, "こんにちは"), (GBK, "发票在哪里")];
        for (encoding, cell) in western.map(|cell| (WINDOWS_1252, cell)).into_iter().chain(others) {
            let text = format!("input,expected\n{cell},1\n");
            let decoded = read(encoding.encode(&text).0, None).unwrap();
            assert_eq!(decoded.text, text);
            assert_eq!(decoded.guess, Some(encoding));
        }
    }

    #[test]
    fn a_long_column_of_one_western_symbol_is_read_as_written() {
        let cells = [
            "£#",
            "#°",
            "#½",
            "§#",
            "€#",
            "#,50\u{a0}€",
            "€\u{a0}#",
            "§\u{a0}#",
            "#µg",
            "«\u{a0}été #\u{a0}»",
        ];
        for cell in cells {
            for rows in [1, 5, 2000] {
                let text: String =
                    (0..rows).map(|row| cell.replace('#', &row.to_string()) + ";1\n").collect();
                assert!(read(WINDOWS_1252.encode(&text).0, None).unwrap().text == text, "{cell} × {rows}");
            }
        }
    }

    #[test]
    fn a_stated_encoding_is_used_unless_the_file_has_a_mark() {
        for (bytes, stated) in [
            (WINDOWS_1250.encode("Łódź").0.into_owned(), WINDOWS_1250),
            (utf16("Łódź"), UTF_16LE),
            ("\u{feff}Łódź".into(), WINDOWS_1250),
        ] {
            let decoded = read(bytes, Some(stated)).unwrap();
            assert_eq!(decoded.text, "Łódź");
            assert_eq!(decoded.guess, None);
        }
    }

    #[test]
    fn bytes_that_do_not_fit_their_encoding_are_refused() {
        let damaged = "line 2: not valid UTF-8; correct that line, or mend it";
        assert_eq!(read(b"caf\xc3\xa9\rcaf\xe9", None).unwrap_err(), damaged);
        assert_eq!(read(b"a\ncaf\xe9", Some(UTF_8)).unwrap_err(), damaged);
        assert_eq!(read(b"\xff\xfea\0b", None).unwrap_err(), "not valid UTF-16LE; mend it");
        assert!(read(utf16("Łódź"), None).unwrap_err().contains("NUL bytes"));
    }

    #[test]
    fn line_ends_and_the_marks_in_joined_files_are_tidied() {
        let joined = "\u{feff}a\r\nb\r\rc\r\r\n\u{feff}ｄ\u{feff}\n\x1a";
        assert_eq!(read(joined, None).unwrap().text, "a\nb\n\nc\nｄ\u{feff}\n");
    }
}
