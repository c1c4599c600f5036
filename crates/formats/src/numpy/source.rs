//! Where an array's bytes lie, and how to get at them a block at a time.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use flate2::Crc;
use flate2::bufread::DeflateDecoder;
use rayon::prelude::*;

use super::SharedBytes;
use crate::error::{Origin, Result};

#[derive(Clone)]
enum Place {
    Memory(SharedBytes),
    Plain { path: PathBuf, start: u64 },
    Deflated { path: PathBuf, start: u64 },
}

/// A run of `len` bytes. Reading by offset, not through a mapping, keeps the file out of the process's memory.
#[derive(Clone)]
pub struct Source {
    pub origin: Origin,
    pub len: u64,
    place: Place,
    /// The CRC-32 that a zip archive records for the whole run.
    checksum: Option<u32>,
}

impl Source {
    pub fn memory(origin: Origin, bytes: &[u8]) -> Self {
        Self::shared(origin, std::sync::Arc::new(bytes.to_vec()))
    }

    pub fn shared(origin: Origin, bytes: SharedBytes) -> Self {
        Self { origin, len: (*bytes).as_ref().len() as u64, place: Place::Memory(bytes), checksum: None }
    }

    pub fn file(path: PathBuf) -> Result<Self> {
        let origin = Origin::of(&path);
        let len = path.metadata().map_err(|cause| origin.io(cause))?.len();
        Ok(Self { origin, len, place: Place::Plain { path, start: 0 }, checksum: None })
    }

    pub fn stored_member(origin: Origin, path: PathBuf, start: u64, len: u64, checksum: u32) -> Self {
        Self { origin, len, place: Place::Plain { path, start }, checksum: Some(checksum) }
    }

    pub fn deflated_member(origin: Origin, path: PathBuf, start: u64, len: u64, checksum: u32) -> Self {
        Self { origin, len, place: Place::Deflated { path, start }, checksum: Some(checksum) }
    }

    /// Up to `limit` bytes from the front.
    pub fn front(&self, limit: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.len.min(limit as u64) as usize];
        self.reader_at(0)
            .and_then(|mut reader| reader.read_exact(&mut bytes))
            .map_err(|cause| self.origin.io(cause))?;
        Ok(bytes)
    }

    /// Cuts what follows the first `skip` bytes into blocks, and hands them to `consume` in order, with their numbers.
    pub fn stream(
        &self,
        skip: usize,
        block_len: usize,
        mut consume: impl FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let mut reader = self.reader_at(0).map_err(|cause| self.origin.io(cause))?;
        let mut buffer = Vec::new();
        let mut checksum = self.read_block(&mut reader, 0, skip, &mut buffer)?;
        for (block, start) in (skip as u64..self.len).step_by(block_len).enumerate() {
            checksum.combine(&self.read_block(&mut reader, start, block_len, &mut buffer)?);
            consume(block, &mut buffer)?;
        }
        self.verify(&checksum)
    }

    /// As [`Self::stream`], with one of `sinks` for each block, and in parallel unless the bytes are compressed.
    pub fn scatter<S: Send>(
        &self,
        skip: usize,
        block_len: usize,
        sinks: Vec<S>,
        consume: impl Fn(usize, &mut [u8], S) -> Result<()> + Sync,
    ) -> Result<()> {
        if let Place::Deflated { .. } = self.place {
            let mut sinks = sinks.into_iter();
            let mut next_sink = || sinks.next().expect("a sink for each block");
            return self.stream(skip, block_len, |block, bytes| consume(block, bytes, next_sink()));
        }
        let read = |start: u64, len: usize, buffer: &mut Vec<u8>| {
            let mut reader = self.reader_at(start).map_err(|cause| self.origin.io(cause))?;
            self.read_block(&mut reader, start, len, buffer)
        };
        let blocks: Vec<Result<Crc>> = (sinks.into_par_iter().enumerate())
            .map_init(Vec::new, |buffer, (block, sink)| {
                let checksum = read((skip + block * block_len) as u64, block_len, buffer)?;
                consume(block, buffer, sink).map(|()| checksum)
            })
            .collect();
        let mut checksum = read(0, skip, &mut Vec::new())?;
        for block in blocks {
            checksum.combine(&block?);
        }
        self.verify(&checksum)
    }

    /// Compressed bytes can be read from offset 0 only.
    fn reader_at(&self, offset: u64) -> io::Result<Box<dyn Read + '_>> {
        let open = |path, start| File::open(path).and_then(|mut file| file.seek(SeekFrom::Start(start)).map(|_| file));
        Ok(match &self.place {
            Place::Memory(bytes) => Box::new(&(**bytes).as_ref()[offset as usize..]),
            Place::Plain { path, start } => Box::new(open(path, start + offset)?),
            Place::Deflated { path, start } => Box::new(DeflateDecoder::new(BufReader::new(open(path, *start)?))),
        })
    }

    fn read_block(&self, reader: &mut dyn Read, start: u64, len: usize, buffer: &mut Vec<u8>) -> Result<Crc> {
        buffer.resize((self.len - start).min(len as u64) as usize, 0);
        reader.read_exact(buffer).map_err(|cause| self.origin.io(cause))?;
        let mut checksum = Crc::new();
        if self.checksum.is_some() {
            checksum.update(buffer);
        }
        Ok(checksum)
    }

    fn verify(&self, found: &Crc) -> Result<()> {
        if self.checksum.is_some_and(|expected| expected != found.sum()) {
            return Err(self.origin.invalid("is damaged: its checksum does not match"));
        }
        Ok(())
    }
}
