//! The queries' parameters: the specification's validation values, and its substitution rules.

use std::ops::RangeInclusive;

use rand::rngs::StdRng;
use rand::seq::index::sample;
use rand::{Rng, SeedableRng};
use tpchgen::distribution::{Distribution, Distributions};

use super::Scale;

/// The values of a query's placeholders. No hot pass repeats the first pass or the one before it.
pub fn of_pass(query: u8, scale: Scale, seed: u64, pass: u16) -> Vec<String> {
    let validation: Vec<_> =
        VALIDATION[usize::from(query) - 1].split('|').map(str::to_owned).collect();
    let mut dice = Dice(StdRng::seed_from_u64(seed.rotate_left(8) ^ u64::from(query)));
    let mut values = validation.clone();
    for _ in 0..pass {
        let previous = values.clone();
        while values == previous || values == validation {
            values = dice.parameters(query);
        }
    }
    if query == 11 {
        let fraction = format!("{:.12}", 0.0001 / scale.0);
        values.push(fraction.trim_end_matches('0').trim_end_matches('.').to_owned());
    }
    values
}

const VALIDATION: [&str; 22] = [
    "90",
    "15|BRASS|EUROPE",
    "BUILDING|1995-03-15",
    "1993-07-01",
    "ASIA|1994-01-01",
    "1994-01-01|0.06|24",
    "FRANCE|GERMANY",
    "BRAZIL|AMERICA|ECONOMY ANODIZED STEEL",
    "green",
    "1993-10-01",
    "GERMANY",
    "MAIL|SHIP|1994-01-01",
    "special|requests",
    "1995-09-01",
    "1996-01-01",
    "Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9",
    "Brand#23|MED BOX",
    "300",
    "Brand#12|Brand#23|Brand#34|1|10|20",
    "forest|1994-01-01|CANADA",
    "SAUDI ARABIA",
    "13|31|23|29|30|18|17",
];

struct Dice(StdRng);

impl Dice {
    fn parameters(&mut self, query: u8) -> Vec<String> {
        let lists = Distributions::static_default();
        match query {
            1 => vec![self.number(60..=120)],
            2 => vec![self.number(1..=50), self.part_type().1, self.one_of(lists.regions())],
            3 => {
                let segment = self.one_of(lists.market_segments());
                vec![segment, format!("1995-03-{:0>2}", self.number(1..=31))]
            }
            4 | 15 => vec![self.month((1993, 1), (1997, 10))],
            5 => vec![self.one_of(lists.regions()), self.year()],
            6 => vec![self.year(), format!("0.0{}", self.number(2..=9)), self.number(24..=25)],
            7 => self.two_of(lists.nations()),
            8 => {
                let nation = self.0.random_range(0..lists.nations().size());
                // A nation's cumulative weight is its region's key.
                let region = lists.nations().get_weight(nation) as usize;
                vec![
                    lists.nations().get_value(nation).to_owned(),
                    lists.regions().get_value(region).to_owned(),
                    self.one_of(lists.part_types()),
                ]
            }
            9 => vec![self.one_of(lists.part_colors())],
            10 => vec![self.month((1993, 2), (1995, 1))],
            11 | 21 => vec![self.one_of(lists.nations())],
            12 => [self.two_of(lists.ship_modes()), vec![self.year()]].concat(),
            13 => vec![
                self.pick(&["special", "pending", "unusual", "express"]),
                self.pick(&["packages", "requests", "accounts", "deposits"]),
            ],
            14 => vec![self.month((1993, 1), (1997, 12))],
            16 => [vec![self.brand(), self.part_type().0], self.distinct(8, 1..=50)].concat(),
            17 => vec![self.brand(), self.one_of(lists.part_containers())],
            18 => vec![self.number(312..=315)],
            19 => {
                let brands = [self.brand(), self.brand(), self.brand()];
                [brands, [1..=10, 10..=20, 20..=30].map(|range| self.number(range))].concat()
            }
            20 => vec![self.one_of(lists.part_colors()), self.year(), self.one_of(lists.nations())],
            _ => self.distinct(7, 10..=34),
        }
    }

    fn number(&mut self, range: RangeInclusive<usize>) -> String {
        self.0.random_range(range).to_string()
    }

    fn distinct(&mut self, count: usize, range: RangeInclusive<usize>) -> Vec<String> {
        let offsets = sample(&mut self.0, range.end() - range.start() + 1, count);
        offsets.iter().map(|offset| (range.start() + offset).to_string()).collect()
    }

    fn pick(&mut self, words: &[&str]) -> String {
        words[self.0.random_range(0..words.len())].to_owned()
    }

    fn one_of(&mut self, list: &Distribution) -> String {
        self.pick(list.get_values())
    }

    fn two_of(&mut self, list: &Distribution) -> Vec<String> {
        let indices = sample(&mut self.0, list.size(), 2);
        indices.iter().map(|index| list.get_value(index).to_owned()).collect()
    }

    /// A type's first two words, and its last.
    fn part_type(&mut self) -> (String, String) {
        let name = self.one_of(Distributions::static_default().part_types());
        let (style, metal) = name.rsplit_once(' ').expect("a part type has three words");
        (style.to_owned(), metal.to_owned())
    }

    fn brand(&mut self) -> String {
        format!("Brand#{}{}", self.number(1..=5), self.number(1..=5))
    }

    fn year(&mut self) -> String {
        format!("{}-01-01", self.number(1993..=1997))
    }

    /// The first day of a month between two, each given as a year and a month.
    fn month(&mut self, first: (u32, u32), last: (u32, u32)) -> String {
        let [first, last] = [first, last].map(|(year, month)| year * 12 + month - 1);
        let month = self.0.random_range(first..=last);
        format!("{}-{:02}-01", month / 12, month % 12 + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn q8_pairs_a_nation_with_its_own_region() {
        let drawn: Vec<_> = (1..200).map(|pass| of_pass(8, Scale::ONE, 0, pass)).collect();
        for (nation, region) in [("KENYA", "AFRICA"), ("JAPAN", "ASIA"), ("IRAN", "MIDDLE EAST")] {
            let values = drawn.iter().find(|values| values[0] == nation).unwrap();
            assert_eq!(values[1], region);
        }
    }
}
