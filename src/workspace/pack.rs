//! Writes many objects as one git pack. That takes two files, where loose objects would take thousands, each with its
//! own sync.
//!
//! We write the pack ourselves, because libgit2's pack builder needs the objects to be stored first. The format is in
//! git's `gitformat-pack`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Result, anyhow};
use flate2::Compression;
use git2::{ObjectType, Oid};
use sha1::{Digest, Sha1};
use tempfile::NamedTempFile;

const HEADER: &[u8; 12] = b"PACK\0\0\0\x02\0\0\0\0";

/// The id that git gives to an object.
pub(super) fn object_id(kind: ObjectType, data: &[u8]) -> Result<Oid> {
    let hash =
        Sha1::new().chain_update(format!("{} {}\0", kind.str(), data.len())).chain_update(data).finalize();
    Ok(Oid::from_bytes(&hash)?)
}

/// A pack that threads add to.
pub(super) struct Pack {
    folder: PathBuf,
    level: Compression,
    body: Mutex<Body>,
}

struct Body {
    file: BufWriter<NamedTempFile>,
    length: u64,
    /// Each object's offset and CRC.
    index: BTreeMap<Oid, (u64, u32)>,
}

impl Pack {
    pub fn start(store: &Path, level: Compression) -> Result<Self> {
        let folder = store.join("objects/pack");
        let mut file = BufWriter::with_capacity(1 << 18, temporary(&folder)?);
        file.write_all(HEADER)?;
        Ok(Self {
            folder,
            level,
            body: Mutex::new(Body { file, length: HEADER.len() as u64, index: BTreeMap::new() }),
        })
    }

    pub fn add(&self, kind: ObjectType, data: &[u8]) -> Result<Oid> {
        let id = object_id(kind, data)?;
        let mut record = Vec::with_capacity(data.len() + 64);
        let mut byte = if kind == ObjectType::Tree { 0x20 } else { 0x30 } | (data.len() & 15) as u8;
        let mut size = data.len() >> 4;
        while size > 0 {
            record.push(byte | 0x80);
            byte = (size & 0x7f) as u8;
            size >>= 7;
        }
        record.push(byte);
        let mut encoder = flate2::write::ZlibEncoder::new(record, self.level);
        encoder.write_all(data)?;
        let record = encoder.finish()?;
        let mut crc = flate2::Crc::new();
        crc.update(&record);
        let mut body = self.body.lock().map_err(|_| anyhow!("a thread failed while packing"))?;
        if !body.index.contains_key(&id) {
            body.file.write_all(&record)?;
            let offset = body.length;
            body.index.insert(id, (offset, crc.sum()));
            body.length += record.len() as u64;
        }
        Ok(id)
    }

    /// Makes the objects visible. Returns the pack's file and its index.
    pub fn finish(self) -> Result<[PathBuf; 2]> {
        let Body { file, index, .. } =
            self.body.into_inner().map_err(|_| anyhow!("a thread failed while packing"))?;
        let mut pack = file.into_inner().map_err(io::IntoInnerError::into_error)?;
        pack.seek(SeekFrom::Start(8))?;
        pack.write_all(&(index.len() as u32).to_be_bytes())?;
        pack.rewind()?;
        let mut hasher = Sha1::new();
        let mut buffer = vec![0; 1 << 18];
        let mut reader = BufReader::new(pack.as_file());
        while let length @ 1.. = reader.read(&mut buffer)? {
            hasher.update(&buffer[..length]);
        }
        let checksum = hasher.finalize();
        pack.write_all(&checksum)?;

        let mut table = b"\xfftOc\0\0\0\x02".to_vec();
        let ids: Vec<&[u8]> = index.keys().map(Oid::as_bytes).collect();
        table.extend(
            (0..=255).flat_map(|first| (ids.partition_point(|id| id[0] <= first) as u32).to_be_bytes()),
        );
        table.extend(ids.concat());
        table.extend(index.values().flat_map(|(_, crc)| crc.to_be_bytes()));
        let mut far = Vec::new();
        for &(offset, _) in index.values() {
            let near = i32::try_from(offset).map_or(0x8000_0000 | (far.len() / 8) as u32, |near| near as u32);
            table.extend(near.to_be_bytes());
            if near >= 0x8000_0000 {
                far.extend(offset.to_be_bytes());
            }
        }
        table.extend(far);
        table.extend(checksum);
        table.extend(Sha1::digest(&table));
        let mut index_file = temporary(&self.folder)?;
        index_file.write_all(&table)?;

        let name = Oid::from_bytes(&checksum)?;
        let paths = ["pack", "idx"].map(|ending| self.folder.join(format!("pack-{name}.{ending}")));
        for (file, path) in [pack, index_file].into_iter().zip(&paths) {
            file.as_file().sync_all()?;
            file.persist(path)?;
        }
        File::open(&self.folder)?.sync_all()?;
        Ok(paths)
    }
}

fn temporary(folder: &Path) -> io::Result<NamedTempFile> {
    let readable = std::os::unix::fs::PermissionsExt::from_mode(0o644);
    tempfile::Builder::new().prefix("tmp_").permissions(readable).tempfile_in(folder)
}
