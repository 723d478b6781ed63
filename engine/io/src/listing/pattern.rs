//! A path with wildcards, matched part by part so that folders which cannot match are not listed.

use glob::PatternError;

pub(super) fn is_wild(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// A folder that matches brings all that it holds, so the empty pattern matches everything.
#[derive(Debug)]
pub(super) struct Pattern(Vec<glob::Pattern>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fit {
    No,
    /// Something below it may match.
    Partly,
    Fully,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, PatternError> {
        let parts = text.split('/').filter(|part| !part.is_empty());
        // Hadoop and the shells negate a set with `^` too.
        let part = |part: &str| glob::Pattern::new(&part.replace("[^", "[!"));
        parts.map(part).collect::<Result<_, _>>().map(Self)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether folders at this depth can be ruled out by their names.
    pub fn prunes(&self, depth: usize) -> bool {
        depth < self.0.len() && !(0..=depth).any(|at| self.is_any_depth(at))
    }

    fn is_any_depth(&self, at: usize) -> bool {
        self.0.get(at).is_some_and(|part| part.as_str() == "**")
    }

    pub fn fit(&self, parts: &[&str]) -> Fit {
        // How many of the pattern's parts the path so far can have used up, in rising order.
        let (mut used, mut parts) = (vec![0], parts.iter());
        loop {
            let mut next = Vec::new();
            for mut count in used {
                next.push(count);
                while self.is_any_depth(count) {
                    count += 1;
                    next.push(count);
                }
            }
            next.sort_unstable();
            next.dedup();
            let part = match (next.last(), parts.next()) {
                (None, _) => return Fit::No,
                (Some(&count), _) if count == self.0.len() => return Fit::Fully,
                (_, None) => return Fit::Partly,
                (_, Some(part)) => part,
            };
            let step = |count: usize| match self.is_any_depth(count) {
                true => Some(count),
                false => self.0[count].matches(part).then_some(count + 1),
            };
            used = next.into_iter().filter_map(step).collect();
        }
    }
}
