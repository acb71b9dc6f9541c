//! Turns bytes into UTF-8 with `encoding_rs`. `chardetng` chooses the encoding where nothing states it.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::error::out_of_memory;

/// The detector sees only words with this many non-ASCII bytes in a row, which other alphabets have and Western text
/// does not. From prices and units such as `£5`, `10 €` or `10µg` it would conclude Japanese, Russian or Chinese.
const TELLING_RUN: usize = 4;
const SAMPLE_BYTES: usize = 4096;
/// With a Western top-level domain, the detector answers Windows-1252 where the sample shows nothing else.
const WESTERN_DOMAIN: &[u8] = b"fr";

/// The encoding that a byte-order mark shows, or else the `stated` one. `None` means that it must be guessed.
pub(super) fn known_encoding(bytes: &[u8], stated: Option<&'static Encoding>) -> Option<&'static Encoding> {
    let marked = Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
    marked.or(stated).or_else(|| match bytes {
        // The detector does not know UTF-16.
        [1..=255, 0, 1..=255, 0, ..] => Some(UTF_16LE),
        [0, 1..=255, 0, 1..=255, ..] => Some(UTF_16BE),
        _ => is_mostly_utf8(bytes).then_some(UTF_8),
    })
}

/// UTF-8 with a few damaged bytes is still UTF-8. Reading it as a code page would garble all its other accents.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let valid = bytes.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).filter(|c| !c.is_ascii());
    let damaged = || bytes.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty());
    str::from_utf8(bytes).is_ok() || valid.count() >= damaged().count()
}

pub(super) fn guess_encoding(bytes: &[u8]) -> &'static Encoding {
    let ends_word = |byte: &u8| byte.is_ascii_whitespace() || b",;\"".contains(byte);
    let is_telling = |word: &&[u8]| word.split(u8::is_ascii).any(|run| run.len() >= TELLING_RUN);
    let words = bytes.split_inclusive(ends_word).filter(is_telling);
    let sample: Vec<u8> = words.flatten().copied().take(SAMPLE_BYTES).collect();
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample, sample.len() < SAMPLE_BYTES);
    detector.guess(Some(WESTERN_DOMAIN), Utf8Detection::Deny)
}

/// The bytes as UTF-8, or `None` if they are not valid in `encoding`.
pub(super) fn to_utf8(bytes: &[u8], encoding: &'static Encoding) -> Result<Option<String>, String> {
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let most = decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or(usize::MAX);
    let mut text = String::new();
    text.try_reserve_exact(most).map_err(|_| out_of_memory(most))?;
    let (result, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
    text.shrink_to_fit();
    Ok((result == DecoderResult::InputEmpty).then_some(text))
}
