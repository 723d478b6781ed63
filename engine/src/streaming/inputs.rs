//! Hadoop's lists of inputs, which have commas between their paths and patterns such as `{a,b}`.

/// The position of the brace that closes the one at the start of a text.
fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 0;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })
}

/// Cuts a text at the commas that are outside braces.
fn split(text: &str) -> Vec<&str> {
    let (mut parts, mut start, mut at) = (Vec::new(), 0, 0);
    while let Some(&byte) = text.as_bytes().get(at) {
        if byte == b'{' {
            at += closing_brace(&text[at..]).unwrap_or(0);
        } else if byte == b',' {
            parts.push(&text[start..at]);
            start = at + 1;
        }
        at += 1;
    }
    parts.push(&text[start..]);
    parts
}

pub(crate) fn paths(list: &str) -> impl Iterator<Item = &str> {
    split(list).into_iter().filter(|path| !path.is_empty())
}

/// The locations that a path stands for, once each of its braces is replaced by a choice.
pub(crate) fn choices(path: &str) -> Vec<String> {
    let mut openings = path.match_indices('{');
    let braces = openings.find_map(|(open, _)| Some((open, open + closing_brace(&path[open..])?)));
    let Some((open, close)) = braces else { return vec![path.into()] };
    let (before, after) = (&path[..open], &path[close + 1..]);
    let chosen = split(&path[open + 1..close]).into_iter();
    chosen.flat_map(|choice| choices(&format!("{before}{choice}{after}"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_cut_at_commas_outside_braces_and_braces_nest() {
        let all = Vec::from_iter(paths("a,logs/{01,0{2,3}}/{x,}*,b{").map(choices));
        let logs =
            ["01/x*", "01/*", "02/x*", "02/*", "03/x*", "03/*"].map(|end| format!("logs/{end}"));
        assert_eq!(all, [vec!["a".to_owned()], logs.to_vec(), vec!["b{".to_owned()]]);
    }
}
