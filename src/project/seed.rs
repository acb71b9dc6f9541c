//! Derived seeds and content hashes. Stored runs depend on both, so neither may ever change.

use std::fmt::Write;

use sha2::{Digest, Sha256};

/// A number that depends only on the seed, a label and an index (FNV-1a, then SplitMix64's finalizer).
pub fn derive_seed(seed: u64, label: &str, index: u64) -> u64 {
    let mix = |mut z: u64| {
        z = z.wrapping_add(0x9e37_79b9_7f4a_7c15);
        z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    };
    let label = label
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, b| (hash ^ u64::from(b)).wrapping_mul(0x100_0000_01b3));
    mix(mix(mix(seed) ^ label) ^ index)
}

/// A derived seed for another program: 31 bits, which every random number library accepts.
pub fn child_seed(seed: u64, label: &str, index: u64) -> u64 {
    derive_seed(seed, label, index) >> 33
}

/// The SHA-256 of all that `reader` holds, in hexadecimal.
pub fn sha256(mut reader: impl std::io::Read) -> std::io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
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
