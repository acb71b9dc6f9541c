//! What the page shows of the files that a trial has left: a picture, the start of a text, or a transcript.

use std::fs::File;
use std::io::Read;
use std::path::{Component, Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::process::{clip, secrets};
use crate::report::for_terminal;

/// The largest picture that is put into the page.
const LARGEST_PICTURE: usize = 100_000;
/// The kinds of picture that are shown, by their first bytes. SVG is shown as the text that it is.
const PICTURES: [(&[u8], &str); 3] = [(b"\x89PNG", "png"), (b"\xff\xd8\xff", "jpeg"), (b"GIF8", "gif")];
/// How much of a transcript is read to find its end.
const LONGEST_TRANSCRIPT: usize = 4_000_000;

/// Up to `most` bytes of the file at `path` in a candidate's `evaluation` folder, and its whole size.
fn read(evaluation: &Path, path: &str, most: usize) -> Option<(Vec<u8>, u64)> {
    let is_below = Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
    let file = evaluation.join(path);
    let size = file.symlink_metadata().ok().filter(|stat| is_below && stat.is_file())?.len();
    let mut content = Vec::new();
    File::open(file).ok()?.take(most as u64).read_to_end(&mut content).ok()?;
    Some((content, size))
}

/// Text without secrets or escape sequences. Cut it only afterwards, since a secret that is divided is not found.
fn harmless(content: &[u8]) -> String {
    let text = String::from_utf8_lossy(&secrets().redact(content)).into_owned();
    for_terminal(&console::strip_ansi_codes(&text)).into_owned()
}

/// A solver's transcript in about `most` bytes. A long one loses its middle, since its end says how the work went.
pub(super) fn transcript(evaluation: &Path, path: &str, most: usize) -> Option<Value> {
    let (content, size) = read(evaluation, path, LONGEST_TRANSCRIPT)?;
    if size > content.len() as u64 {
        return preview(evaluation, path, most);
    }
    Some(json!({"text": clip(harmless(&content).trim(), most)}))
}

/// The file at `path` in a candidate's `evaluation` folder, with at most `most_text` bytes of it if it is text. It is
/// `None` for other content, and for a file that is gone.
pub(super) fn preview(evaluation: &Path, path: &str, most_text: usize) -> Option<Value> {
    let (content, size) = read(evaluation, path, LARGEST_PICTURE)?;
    if let Some((_, kind)) = PICTURES.iter().find(|(start, _)| content.starts_with(start)) {
        let address = || format!("data:image/{kind};base64,{}", BASE64_STANDARD.encode(&content));
        return (size == content.len() as u64).then(|| json!({"picture": address()}));
    }
    if content.is_empty() || content.contains(&0) {
        return None;
    }
    let text = harmless(&content);
    let head = &text[..text.floor_char_boundary(most_text)];
    let is_whole = head.len() == text.len() && size == content.len() as u64;
    Some(json!({"text": if is_whole { head.to_owned() } else { format!("{head}\n… ({size} bytes in all)") }}))
}
