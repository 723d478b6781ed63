//! Regular expressions. The pattern, its flags and its replacement must be literals.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use parking_lot::Mutex;
use pelton_base::java_regex::{Piece, from_java, pieces_of};
use pelton_gpu::Regex;
use pelton_gpu::ir::{Expr, Function, Maker, Matches, Replacement};
use regex_automata::PatternID;
use regex_automata::nfa::thompson::NFA;
use regex_automata::util::captures::GroupInfo;
use regex_automata::util::interpolate;

use super::making::text;
use crate::lower::types::Typed;
use crate::lower::{Lowered, Refusal, refuse};

/// A plan is lowered from several of its operators, and a table can take tens of milliseconds to build.
fn regex(pattern: &str, groups: &[usize]) -> Lowered<Arc<Regex>> {
    const KEPT: usize = 32;
    type Built = HashMap<(String, Vec<usize>), Result<Arc<Regex>, String>>;
    static BUILT: LazyLock<Mutex<Built>> = LazyLock::new(Mutex::default);
    let key = (pattern.to_owned(), groups.to_vec());
    let known = BUILT.lock().get(&key).cloned();
    let regex = known.unwrap_or_else(|| {
        let regex = Regex::new(pattern, groups).map(Arc::new);
        let mut built = BUILT.lock();
        if built.len() == KEPT {
            built.clear();
        }
        built.entry(key).or_insert(regex).clone()
    });
    regex.map_err(Refusal)
}

fn groups_of(pattern: &str) -> Lowered<GroupInfo> {
    regex(pattern, &[])?;
    NFA::new(pattern)
        .map(|nfa| nfa.group_info().clone())
        .map_err(|cause| Refusal(cause.to_string()))
}

fn literal(value: &Typed) -> Lowered<&str> {
    value
        .known_text()
        .map_or_else(|| refuse!("a regular expression on the GPU must be a literal"), Ok)
}

fn with_flags(pattern: &Typed, flags: &str) -> Lowered<String> {
    Ok(if flags.is_empty() {
        literal(pattern)?.into()
    } else {
        format!("(?{flags}){}", literal(pattern)?)
    })
}

pub(super) fn is_match(text: Typed, pattern: &Typed, flags: &str) -> Lowered<Expr> {
    let regex = regex(&with_flags(pattern, flags)?, &[])?;
    Ok(Function::IsMatch(regex).of([text.matching(&DataType::Utf8)?]))
}

/// DataFusion's functions. `None` if there is no such function for these arguments.
pub(super) fn call(name: &str, arguments: &[Typed]) -> Lowered<Option<Expr>> {
    let flags = |rest: &[Typed]| match rest.first().map(literal).transpose()? {
        Some("") => refuse!("the flags of a regular expression are empty"),
        flags => Ok(flags.unwrap_or_default().to_owned()),
    };
    Ok(Some(match (name, arguments) {
        ("regexp_like", [text, pattern, rest @ ..]) => {
            is_match(text.clone(), pattern, &flags(rest)?)?
        }
        ("regexp_replace", [text, pattern, new, rest @ ..]) => {
            let flags = flags(rest)?;
            let pattern = with_flags(pattern, &flags.replace('g', ""))?;
            let pieces = rust_pieces(literal(new)?, &groups_of(&pattern)?);
            let which = if flags.contains('g') { Matches::Apart } else { Matches::First };
            replace(text.clone().matching(&DataType::Utf8)?, &pattern, pieces, which)?
        }
        _ => return Ok(None),
    }))
}

/// Spark's functions, likewise.
pub(super) fn java_call(name: &str, arguments: &[Typed]) -> Lowered<Option<Expr>> {
    let ("regexp_extract" | "regexp_replace", [own, pattern, third, ..]) = (name, arguments) else {
        return Ok(None);
    };
    let pattern = from_java(literal(pattern)?, false)?;
    let (groups, mut own) = (groups_of(&pattern)?.all_group_len(), own.expr.clone());
    if pattern.contains('$') {
        // Java's `$` also matches before a last line break. The CPU says whether that matters.
        let ends_with = |pattern| Function::Like.of([own.clone(), text(pattern)]);
        own = Function::FailIf.of([ends_with("%\n") | ends_with("%\r"), own]);
    }
    let missing = || refuse!("the regular expression has no such group");
    Ok(Some(if name == "regexp_extract" {
        match third.known_integer().and_then(|group| usize::try_from(group).ok()) {
            Some(group) if group < groups => {
                Function::Capture(regex(&pattern, &[group])?).of([own])
            }
            _ => return missing(),
        }
    } else {
        let pieces = pieces_of(literal(third)?, groups)?;
        if pieces.iter().any(|piece| matches!(piece, Piece::Group(group) if *group >= groups)) {
            return missing();
        }
        replace(own, &pattern, pieces, Matches::All)?
    }))
}

/// The pieces of a replacement in the syntax of the `regex` crate, where DataFusion also takes `\1`.
fn rust_pieces(new: &str, groups: &GroupInfo) -> Vec<Piece> {
    let (mut spelled, mut rest) = (String::new(), new);
    while let Some(sign) = rest.chars().next() {
        let after = rest.strip_prefix(r"\\").or(rest.strip_prefix('\\')).unwrap_or_default();
        let (number, later) = after.split_at(after.bytes().take_while(u8::is_ascii_digit).count());
        if number.is_empty() {
            spelled.push(sign);
            rest = &rest[sign.len_utf8()..];
        } else {
            spelled += &format!("${{{number}}}");
            rest = later;
        }
    }
    let (mut pieces, mut last) = (Vec::new(), String::new());
    let group = |group, before: &mut String| {
        pieces.extend([Piece::Text(std::mem::take(before)), Piece::Group(group)]);
    };
    interpolate::string(&spelled, group, |name| groups.to_index(PatternID::ZERO, name), &mut last);
    pieces.push(Piece::Text(last));
    pieces
}

fn replace(text: Expr, pattern: &str, pieces: Vec<Piece>, which: Matches) -> Lowered<Expr> {
    let mut groups = vec![0];
    let pieces = pieces.into_iter().filter_map(|piece| match piece {
        Piece::Text(text) => (!text.is_empty()).then_some(Replacement::Text(text)),
        Piece::Group(group) => {
            groups.extend((!groups.contains(&group)).then_some(group));
            groups.iter().position(|&own| own == group).map(Replacement::Capture)
        }
    });
    let pieces = pieces.collect();
    Ok(Function::Make(Maker::ReplaceMatches(regex(pattern, &groups)?, pieces, which)).of([text]))
}
