//! `COPY`, `INSERT` and the library's writer.

mod formats;
mod inserting;
mod joining;
mod modes;
mod partitions;
mod plans;
mod rivals;

use std::path::Path;

/// The files below a folder, hidden ones too, and its empty folders. Names of jobs are left out.
fn tree(folder: &str) -> Vec<String> {
    let mut names = Vec::new();
    for entry in Path::new(folder).read_dir().unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.file_type().unwrap().is_dir() {
            let inner = tree(entry.path().to_str().unwrap());
            names.extend(inner.is_empty().then(|| format!("{name}/")));
            names.extend(inner.iter().map(|file| format!("{name}/{file}")));
        } else if name.starts_with("part-") && name.len() > 43 {
            names.push(format!("{}{}", &name[..10], &name[43..]));
        } else {
            names.push(name);
        }
    }
    names.sort();
    names
}

/// The paths of a folder's data files, sorted.
fn parts(folder: &str) -> Vec<String> {
    let paths = glob::glob(&format!("{folder}/**/part-*")).unwrap();
    paths.map(|path| path.unwrap().to_str().unwrap().into()).collect()
}
