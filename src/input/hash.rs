//! Content hashes. Stored runs depend on them, so they must never change.

use std::fmt::Write;

use sha2::{Digest, Sha256};

/// The SHA-256 of all that `reader` holds, in hexadecimal.
pub fn sha256(mut reader: impl std::io::Read) -> std::io::Result<String> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    loop {
        match reader.read(&mut buffer)? {
            0 => break,
            length => hasher.update(&buffer[..length]),
        }
    }
    Ok(hasher.finalize().iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    }))
}
