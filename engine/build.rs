//! Names the source that is being built, so that a cluster can refuse a process built from other.

use sha2::{Digest, Sha256};
use walkdir::WalkDir;

const FOLDERS: [&str; 9] = [
    "src",
    "base/src",
    "cluster/src",
    "io/src",
    "plan/src",
    "sql/src",
    "tables/src",
    "../operators/src",
    "../gpu/src",
];

fn main() -> std::io::Result<()> {
    let mut hash = Sha256::new();
    for folder in FOLDERS {
        // A packaged crate has no neighbours.
        if !std::fs::exists(folder)? {
            continue;
        }
        println!("cargo::rerun-if-changed={folder}");
        let is_visible =
            |entry: &walkdir::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
        for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_visible) {
            let path = entry?.into_path();
            if path.is_file() {
                hash.update(std::fs::read(path)?);
            }
        }
    }
    let digits: String = hash.finalize()[..6].iter().map(|byte| format!("{byte:02x}")).collect();
    println!("cargo::rustc-env=PELTON_SOURCE_HASH={digits}");
    Ok(())
}
