//! Reads a user's text file, whatever encoding their editor or spreadsheet saved it in.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::invalid;

/// The most that a config or task file may hold.
pub const MAX_CONFIG_BYTES: u64 = 64 << 20;
/// The most that a data set or table may hold, once unzipped.
pub const MAX_DATA_BYTES: u64 = 512 << 20;

/// The file's text, unzipped and decoded. Refuses more than `limit` bytes.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    let name = path.display();
    let unreadable = |error| invalid!("{name}: cannot be read: {error}; check the path");
    let too_large = || invalid!("{name}: larger than the limit of {} MiB; use a part of it", limit >> 20);
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(invalid!("{name}: not a regular file; name a file"));
    }
    if metadata.len() > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)).map_err(unreadable)?;
    if bytes.starts_with(&[0x1f, 0x8b]) {
        let unzip = || flate2::read::MultiGzDecoder::new(bytes.as_slice()).take(limit + 1);
        let damaged = |error| invalid!("{name}: damaged gzip data: {error}; fetch the file again");
        // Measured before it is held, so that a small file cannot fill the memory.
        let size = std::io::copy(&mut unzip(), &mut std::io::sink()).map_err(damaged)?;
        if size > limit {
            return Err(too_large());
        }
        let mut plain = Vec::with_capacity(size as usize);
        unzip().read_to_end(&mut plain).map_err(damaged)?;
        bytes = plain;
    }
    decode(bytes).map_err(|problem| invalid!("{name}: {problem}"))
}

fn decode(bytes: Vec<u8>) -> Result<String, String> {
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(&[0xd0, 0xcf, 0x11, 0xe0]) {
        return Err("a workbook or archive, not text; save it as CSV (UTF-8)".into());
    }
    let text = match Encoding::for_bom(&bytes).or_else(|| unmarked_utf16(&bytes)) {
        Some((encoding, mark)) => encoding
            .decode_without_bom_handling_and_without_replacement(&bytes[mark..])
            .ok_or_else(|| format!("not valid {}; save it again as UTF-8", encoding.name()))?
            .into_owned(),
        None => String::from_utf8(bytes).or_else(|error| {
            let (bytes, valid) = (error.as_bytes(), error.utf8_error().valid_up_to());
            // Accented letters that are valid UTF-8 rule out Windows-1252: this is damage or a mix.
            if bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) {
                let line = bytes[..valid].iter().filter(|&&byte| byte == b'\n').count() + 1;
                return Err(format!("line {line}: not valid {}; save the whole file as UTF-8", UTF_8.name()));
            }
            Ok(WINDOWS_1252.decode_without_bom_handling(bytes).0.into_owned())
        })?,
    };
    if text.contains('\0') {
        return Err("holds NUL bytes, so it is not text; save it as UTF-8".into());
    }
    Ok(text)
}

fn unmarked_utf16(bytes: &[u8]) -> Option<(&'static Encoding, usize)> {
    match bytes {
        [1..=255, 0, 1..=255, 0, ..] => Some((UTF_16LE, 0)),
        [0, 1..=255, 0, 1..=255, ..] => Some((UTF_16BE, 0)),
        _ => None,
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
    }

    #[test]
    fn mixed_encodings_are_refused_with_the_line() {
        assert!(decode(b"caf\xc3\xa9\ncaf\xe9".to_vec()).unwrap_err().starts_with("line 2"));
    }
}
