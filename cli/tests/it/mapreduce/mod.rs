//! `pelton mapreduce`.

mod children;
mod protocol;

use crate::support::{Folder, Outcome};

const MASTERS: [&str; 2] = ["--master=local[2]", "--master=local-cluster[2]"];

/// A folder with the file `in`.
fn with_input(content: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::new();
    folder.write("in", content);
    folder
}

/// From `in` to a new `out`.
fn job(folder: &Folder, flags: &[&str]) -> Outcome {
    std::fs::remove_dir_all(folder.path("out")).ok();
    folder.run(&[&["mapreduce", "-input", "in", "-output", "out"], flags].concat())
}

/// The parts that a job which must succeed has written, with any byte but ASCII escaped.
#[track_caller]
fn parts(folder: &Folder, flags: &[&str]) -> Vec<String> {
    let outcome = job(folder, flags);
    assert_eq!((outcome.status, outcome.out.as_str()), (Some(0), ""), "{outcome:?}");
    let names = folder.list("out");
    let expected = (1..names.len()).map(|number| format!("part-{:05}", number - 1));
    assert_eq!(names, Vec::from_iter(["_SUCCESS".into()].into_iter().chain(expected)));
    let shown =
        |byte: u8| if byte.is_ascii() { char::from(byte).into() } else { format!("<{byte:x}>") };
    let read = |name| {
        std::fs::read(folder.path("out").join(name)).unwrap().into_iter().map(shown).collect()
    };
    names[1..].iter().map(read).collect()
}
