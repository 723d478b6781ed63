//! The ways in which a whole text file can be compressed.

use std::io::{self, Read};

use datafusion::common::Result;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Compression {
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

impl Compression {
    /// What [`Self::named`] takes, for a message.
    pub const NAMES: &str = "gzip, bzip2, xz, zstd or none";
    const ALL: [Self; 4] = [Self::Gzip, Self::Bzip2, Self::Xz, Self::Zstd];

    /// The meaning of an option's value, if it has one.
    pub fn named(name: &str) -> Option<Option<Self>> {
        match name.to_lowercase().as_str() {
            "" | "none" | "uncompressed" => Some(None),
            "gzip" => Some(Some(Self::Gzip)),
            "bzip2" => Some(Some(Self::Bzip2)),
            "zstd" => Some(Some(Self::Zstd)),
            other => Self::by_extension(other).map(Some),
        }
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Gzip => "gz",
            Self::Bzip2 => "bz2",
            Self::Xz => "xz",
            Self::Zstd => "zst",
        }
    }

    pub fn by_extension(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.extension().eq_ignore_ascii_case(text))
    }

    pub fn by_name(path: &str) -> Option<Self> {
        Self::by_extension(path.rsplit_once('.')?.1)
    }

    /// The first bytes say it better than the name does: a server may have unpacked the file.
    pub fn by_signature(start: &[u8]) -> Option<Self> {
        Some(match start {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [b'B', b'Z', b'h', _, 0x31, 0x41, 0x59, ..] | [b'B', b'Z', b'h', _, 0x17, ..] => {
                Self::Bzip2
            }
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Self::Xz,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            _ => return None,
        })
    }

    pub async fn pack(self, text: Vec<u8>) -> Result<Vec<u8>> {
        let text = stream::iter([Ok(text.into())]).boxed();
        Ok(self.codec().convert_to_compress_stream(text)?.try_collect::<Vec<_>>().await?.concat())
    }

    pub fn unpack(self, bytes: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        Ok(self.codec().convert_read(bytes)?)
    }

    fn codec(self) -> FileCompressionType {
        match self {
            Self::Gzip => FileCompressionType::GZIP,
            Self::Bzip2 => FileCompressionType::BZIP2,
            Self::Xz => FileCompressionType::XZ,
            Self::Zstd => FileCompressionType::ZSTD,
        }
    }
}
