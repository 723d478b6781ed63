//! Tables from which a kernel changes the case of letters as the standard library does.
//!
//! A table is a sorted list of pairs, after one that holds its length. A key has a kind in its high
//! half, and a character's bytes in its low half. The first two kinds give the bytes of that
//! character in upper or lower case. The third gives the class of all characters from that one on.

use std::sync::OnceLock;

use crate::ir::LetterCase;

type Entry = [u64; 2];

const CLASS: u64 = 2;
/// The classes that decide whether a sigma ends its word.
const CASED: u64 = 1;
const IGNORED: u64 = 2;

pub(crate) fn table(case: LetterCase) -> &'static [Entry] {
    static TABLES: [OnceLock<Vec<Entry>>; 3] = [const { OnceLock::new() }; 3];
    TABLES[case as usize].get_or_init(|| {
        let upper = || mapping(LetterCase::Upper, char::to_uppercase);
        let lower = || mapping(LetterCase::Lower, char::to_lowercase);
        let mut table = vec![[0; 2]];
        table.extend(match case {
            LetterCase::Upper => upper(),
            LetterCase::Lower => [lower(), classes(candidates(), sigma_class)].concat(),
            LetterCase::Initials => {
                let in_word = classes('\0'..'\u{40001}', |own| own.is_alphanumeric().into());
                [upper(), lower(), in_word].concat()
            }
        });
        table[0][0] = table.len() as u64;
        table
    })
}

/// The characters that can have a case or be ignored by one, and the first after each run of them.
/// Asking about all would delay a first query.
fn candidates() -> impl Iterator<Item = char> {
    let runs = ['\0'..='\u{3400}', '\u{a000}'..='\u{ac00}', '\u{f900}'..='\u{1f500}'];
    runs.into_iter().chain(['\u{e0000}'..='\u{e0200}']).flatten()
}

fn key(kind: u64, character: char) -> u64 {
    let mut bytes = [0; 4];
    character.encode_utf8(&mut bytes);
    kind << 32 | u64::from(u32::from_be_bytes(bytes))
}

fn mapping<I: Iterator<Item = char>>(case: LetterCase, map: fn(char) -> I) -> Vec<Entry> {
    let entry = |own: char| {
        let bytes =
            String::from_iter(map(own)).bytes().rfold(0, |all, byte| all << 8 | u64::from(byte));
        [key(case as u64, own), bytes]
    };
    candidates().filter(|&own| !map(own).eq([own])).map(entry).collect()
}

fn classes(characters: impl Iterator<Item = char>, class: fn(char) -> u64) -> Vec<Entry> {
    let mut entries = Vec::from_iter(characters.map(|own| [key(CLASS, own), class(own)]));
    entries.dedup_by_key(|[_, class]| *class);
    entries
}

/// The standard library keeps these classes to itself, but its result shows them.
fn sigma_class(character: char) -> u64 {
    let ends_word =
        |before| String::from_iter([before, character, 'Σ']).to_lowercase().ends_with('ς');
    match ends_word('a') {
        true if ends_word(' ') => CASED,
        true => IGNORED,
        false => 0,
    }
}

#[test]
fn no_character_that_matters_is_left_out() {
    let all = || '\0'..=char::MAX;
    assert_eq!(classes(all(), sigma_class), classes(candidates(), sigma_class));
    assert!(all().skip(0x3f000).all(|own| !own.is_alphanumeric()));
    let changes = |own: &char| !own.to_uppercase().eq([*own]) || !own.to_lowercase().eq([*own]);
    assert!(all().filter(changes).eq(candidates().filter(changes)));
    assert!(all().all(|own| own.to_uppercase().map(char::len_utf8).sum::<usize>() <= 8));
}
