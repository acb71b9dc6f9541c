//! Derived seeds. Stored runs depend on them, so they must never change.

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
