//! Compresses the chunks that leave a machine, for as long as that saves enough.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

const LEAST_BYTES: usize = 4 << 10;
const CHUNKS_AHEAD: usize = 2;

/// Only an address of this machine can be bound.
pub(super) fn is_far(address: &str) -> bool {
    address.parse().is_ok_and(|own: SocketAddr| UdpSocket::bind((own.ip(), 0)).is_err())
}

/// Gives each chunk with its length, if it was compressed.
pub(super) fn compress(
    chunks: BoxStream<'static, io::Result<Bytes>>,
    is_wanted: bool,
) -> BoxStream<'static, io::Result<(Option<usize>, Bytes)>> {
    let pays = Arc::new(AtomicBool::new(is_wanted));
    let each = move |chunk: Bytes| {
        let pays = Arc::clone(&pays);
        async move {
            if chunk.len() < LEAST_BYTES || !pays.load(Relaxed) {
                return Ok((None, chunk));
            }
            let length = chunk.len();
            let small = tokio::task::spawn_blocking(move || lz4_flex::compress(&chunk)).await?;
            pays.fetch_and(small.len() < length / 4 * 3, Relaxed);
            Ok((Some(length), small.into()))
        }
    };
    chunks.map_ok(each).try_buffered(CHUNKS_AHEAD).boxed()
}

pub(super) fn decompress(length: Option<usize>, body: Bytes) -> Result<Bytes, String> {
    const MOST_GAIN: usize = 256;
    let Some(length) = length else { return Ok(body) };
    let whole = lz4_flex::decompress(&body, length.min(body.len() * MOST_GAIN));
    whole.map(Bytes::from).map_err(|cause| format!("a chunk is damaged: {cause}"))
}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

    use super::*;

    #[test]
    fn it_stops_where_it_gains_nothing_and_changes_no_byte() {
        let hash = |at| BuildHasherDefault::<DefaultHasher>::new().hash_one(at) as u8;
        let (plain, noise) = (Bytes::from(vec![7; 9000]), Bytes::from_iter((0..9000).map(hash)));
        let chunks = [vec![plain; 2], vec![noise; 6]].concat();
        let stream = futures::stream::iter(chunks.clone()).map(Ok).boxed();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let sent: Vec<_> = runtime.block_on(compress(stream, true).try_collect()).unwrap();
        assert!(sent[1].1.len() < 100 && sent[7].0.is_none());
        assert!(
            sent.into_iter().map(|(length, body)| decompress(length, body).unwrap()).eq(chunks)
        );
        assert!(!is_far("127.0.0.1:7077"));
    }
}
