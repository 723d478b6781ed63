//! The text of each query: the specification's template as one statement, with its row limit.

use super::{Scale, parameters};

/// A query from 1 to 22. Pass 0 has the parameters of the published answers.
pub fn query(number: u8, scale: Scale, seed: u64, pass: u16) -> String {
    let mut text = template(number);
    // From the last, since `:1` is a prefix of `:10`.
    for (index, value) in parameters::of_pass(number, scale, seed, pass).iter().enumerate().rev() {
        text = text.replace(&format!(":{}", index + 1), value);
    }
    text
}

fn template(number: u8) -> String {
    let text = tpchgen::q_and_a::queries::query(number.into()).expect("a query from 1 to 22");
    let text = text.trim().trim_end_matches(';');
    match number {
        1 => text.replace("day (3)", "day"),
        15 => text
            .replace("create view revenue:s", "with revenue:s")
            .replace("total_revenue) as", "total_revenue) as (")
            .replace(";\nselect", "\n)\nselect")
            .replace(";\n\ndrop view revenue:s", "")
            .replace("revenue:s", "revenue0"),
        3 => format!("{text}\nlimit 10"),
        10 => format!("{text}\nlimit 20"),
        2 | 18 | 21 => format!("{text}\nlimit 100"),
        _ => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pass_is_one_whole_statement_unlike_the_first_and_the_last() {
        for number in 1..=22 {
            let texts: Vec<_> = (0..40).map(|pass| query(number, Scale::ONE, 7, pass)).collect();
            for pair in texts.windows(2) {
                assert!(!pair[1].contains([':', ';']), "{}", pair[1]);
                assert_ne!(pair[1], texts[0]);
                assert_ne!(pair[1], pair[0]);
            }
            assert!(!texts[0].contains([':', ';']), "{}", texts[0]);
        }
    }

    #[test]
    fn the_seed_decides_the_hot_parameters_only() {
        assert_eq!(query(16, Scale::ONE, 1, 0), query(16, Scale::ONE, 2, 0));
        assert_eq!(query(16, Scale::ONE, 1, 3), query(16, Scale::ONE, 1, 3));
        assert_ne!(query(16, Scale::ONE, 1, 3), query(16, Scale::ONE, 2, 3));
    }

    #[test]
    fn the_fraction_of_q11_follows_the_scale() {
        assert!(query(11, Scale::ONE, 0, 0).contains("* 0.0001\n"));
        assert!(query(11, Scale(100.0), 0, 1).contains("* 0.000001\n"));
        assert!(query(11, Scale(0.01), 0, 0).contains("* 0.01\n"));
    }
}
