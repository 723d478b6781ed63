//! DataFusion's spill files.
//!
//! A nameless file must stay open, and a query spills to thousands. So each is a list of blocks in
//! one of a few real files.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use parking_lot::Mutex;

use pelton_base::scratch::ScratchFile;

const BLOCK_BYTES: usize = 128 << 10;
/// More than one, since a file system lets one thread at a time write to a file.
const VOLUMES: usize = 16;

pub(super) struct SpillFiles {
    parent: Arc<Path>,
    volumes: [Mutex<Weak<Volume>>; VOLUMES],
    turn: AtomicUsize,
}

impl SpillFiles {
    /// Touches no disk until something spills.
    pub fn new(parent: &Path) -> Self {
        Self { parent: parent.into(), volumes: Default::default(), turn: AtomicUsize::new(0) }
    }

    fn next_volume(&self) -> pelton_base::Result<Arc<Volume>> {
        let mut slot = self.volumes[self.turn.fetch_add(1, Ordering::Relaxed) % VOLUMES].lock();
        if let Some(volume) = slot.upgrade() {
            return Ok(volume);
        }
        let volume = Arc::new(Volume {
            file: ScratchFile::new(&self.parent)?,
            free_blocks: Mutex::default(),
        });
        *slot = Arc::downgrade(&volume);
        Ok(volume)
    }
}

impl TempFileFactory for SpillFiles {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        let volume = self.next_volume().map_err(pelton_base::Error::into_engine)?;
        Ok(Arc::new(Handle::new(volume)))
    }
}

/// A real file. It closes, and so frees its space, with the last spill file in it.
struct Volume {
    file: ScratchFile,
    /// Where each starts.
    free_blocks: Mutex<Vec<u64>>,
}

impl Volume {
    fn allocate(&self) -> u64 {
        let reused = self.free_blocks.lock().pop();
        reused.unwrap_or_else(|| self.file.reserve(BLOCK_BYTES).start)
    }
}

struct Contents {
    volume: Arc<Volume>,
    blocks: Vec<u64>,
    length: usize,
}

impl Contents {
    /// Where a position lies in the volume, and how much of its block follows.
    fn locate(&self, position: usize) -> (u64, usize) {
        let within = position % BLOCK_BYTES;
        (self.blocks[position / BLOCK_BYTES] + within as u64, BLOCK_BYTES - within)
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.length == self.blocks.len() * BLOCK_BYTES {
            self.blocks.push(self.volume.allocate());
        }
        let (offset, room) = self.locate(self.length);
        let bytes = &bytes[..room.min(bytes.len())];
        self.volume.file.write_at(offset, bytes).map_err(io::Error::other)?;
        self.length += bytes.len();
        Ok(bytes.len())
    }

    fn read(&self, position: usize) -> Result<Option<Bytes>> {
        if position == self.length {
            return Ok(None);
        }
        let (offset, room) = self.locate(position);
        let place = offset..offset + room.min(self.length - position) as u64;
        self.volume.file.read(place).map(Some).map_err(pelton_base::Error::into_engine)
    }
}

impl Drop for Contents {
    fn drop(&mut self) {
        self.volume.free_blocks.lock().extend(self.blocks.iter().rev());
    }
}

#[derive(Clone)]
struct Handle(Arc<Mutex<Contents>>);

impl Handle {
    fn new(volume: Arc<Volume>) -> Self {
        Self(Arc::new(Mutex::new(Contents { volume, blocks: Vec::new(), length: 0 })))
    }
}

impl SpillFile for Handle {
    fn size(&self) -> Option<u64> {
        Some(self.0.lock().length as u64)
    }

    /// The file may grow meanwhile: a queue between threads is read while it is written.
    fn read_stream(&self) -> Result<BoxStream<'static, Result<Bytes>>> {
        let (file, mut position) = (self.clone(), 0);
        let blocks = std::iter::from_fn(move || {
            let bytes = file.0.lock().read(position).transpose()?;
            Some(bytes.inspect(|bytes| position += bytes.len()))
        });
        Ok(stream::iter(blocks).boxed())
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(Writer(BufWriter::new(self.clone()))))
    }
}

impl Write for Handle {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().append(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Writer(BufWriter<Handle>);

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl SpillWriter for Writer {
    fn finish(&mut self) -> Result<()> {
        Ok(self.flush()?)
    }
}

#[cfg(test)]
mod tests {
    use futures::TryStreamExt;

    use super::*;
    use pelton_base::Wait;

    fn contents(file: &Handle) -> Vec<u8> {
        file.read_stream().unwrap().try_collect::<Vec<_>>().wait().unwrap().concat()
    }

    #[test]
    fn files_that_share_a_volume_keep_their_bytes_and_reuse_its_blocks() {
        let parent = tempfile::tempdir().unwrap();
        let volume = SpillFiles::new(parent.path()).next_volume().unwrap();
        let [mut first, mut second, mut third] = [(); 3].map(|()| Handle::new(volume.clone()));
        let bytes: Vec<u8> = (0..3 * BLOCK_BYTES).map(|at| (at % 251) as u8).collect();
        for part in bytes.chunks(50_000) {
            first.write_all(&vec![0; part.len()]).unwrap();
            second.write_all(part).unwrap();
        }
        drop(first);
        third.write_all(&bytes[1..]).unwrap();
        assert!(contents(&second) == bytes && contents(&third) == bytes[1..]);
        assert_eq!(volume.file.size(), 6 * BLOCK_BYTES as u64);
        assert_eq!(parent.path().read_dir().unwrap().count(), 0);
    }
}
