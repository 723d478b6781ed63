//! Writes and reads times with Java's patterns, such as `yyyy-MM-dd'T'HH:mm[:ss]XXX`.

use chrono::{Datelike, NaiveDate};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use itertools::Itertools;
use pelton_base::zone::{DAY_SECONDS, Zone};

use crate::calendar::moment::{Clock, Moment};
use crate::calendar::zone_names::zone_named;

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const DAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const QUARTERS: [&str; 4] = ["1st", "2nd", "3rd", "4th"];
const DEEPEST: usize = 16;

enum Piece {
    Text(String),
    /// A letter, and how often it is repeated.
    Field(char, usize),
    Optional(Vec<Piece>),
}

pub(super) struct Pattern(Vec<Piece>);

fn is_valid(letter: char, count: usize) -> bool {
    match letter {
        'a' | 'F' => count == 1,
        'd' | 'H' | 'h' | 'K' | 'k' | 'm' | 's' => count <= 2,
        'D' => count <= 3,
        'G' | 'M' | 'L' | 'E' | 'Q' | 'q' | 'z' => count <= 4,
        'X' | 'x' | 'Z' => count <= 5,
        'y' => count <= 6,
        'S' => count <= 9,
        'V' => count == 2,
        'O' => count == 1 || count == 4,
        _ => false,
    }
}

fn is_number(letter: char, count: usize) -> bool {
    "yDdHhKkmsS".contains(letter) || ("ML".contains(letter) && count < 3)
}

fn name(full: &str, count: usize) -> &str {
    if count < 4 { &full[..3] } else { full }
}

fn offset_text(offset: i64, letter: char, count: usize) -> String {
    let (sign, size) = (if offset < 0 { '-' } else { '+' }, offset.abs());
    let (hours, minutes, seconds) = (size / 3600, size / 60 % 60, size % 60);
    let seconds =
        |between: &str| if seconds == 0 { String::new() } else { format!("{between}{seconds:02}") };
    match (letter, count) {
        ('X', _) | ('Z', 5) if offset == 0 => "Z".into(),
        ('O', _) | ('Z', 4) if offset == 0 => "GMT".into(),
        ('O', 1) if minutes == 0 => format!("GMT{sign}{hours}"),
        ('O', 1) => format!("GMT{sign}{hours}:{minutes:02}{}", seconds(":")),
        ('O', _) | ('Z', 4) => format!("GMT{sign}{hours:02}:{minutes:02}{}", seconds(":")),
        ('X' | 'x', 1) if minutes == 0 => format!("{sign}{hours:02}"),
        ('X' | 'x', 3) => format!("{sign}{hours:02}:{minutes:02}"),
        ('X' | 'x', 4) => format!("{sign}{hours:02}{minutes:02}{}", seconds("")),
        (_, 5) => format!("{sign}{hours:02}:{minutes:02}{}", seconds(":")),
        _ => format!("{sign}{hours:02}{minutes:02}"),
    }
}

/// The fields that have been read, by their letters.
#[derive(Clone, Default)]
struct Fields {
    numbers: Vec<(char, i64)>,
    zone: Option<Zone>,
}

impl Fields {
    fn get(&self, letter: char) -> Option<i64> {
        self.numbers.iter().find(|(own, _)| *own == letter).map(|(_, value)| *value)
    }

    /// A field that is missing is that of the start of 1970.
    fn reading(&self) -> Option<Moment> {
        let year = self
            .get('y')
            .map_or(1970, |own| if self.get('G') == Some(0) { 1 - own } else { own })
            .try_into()
            .ok()?;
        let part = |letter| u32::try_from(self.get(letter).unwrap_or(1)).ok();
        let date = match self.get('D') {
            Some(_) => NaiveDate::from_yo_opt(year, part('D')?)?,
            None => NaiveDate::from_ymd_opt(year, part('M')?, part('d')?)?,
        };
        let half = 12 * self.get('a').unwrap_or(0);
        let hours = [
            self.get('H'),
            self.get('k').map(|own| own % 24),
            self.get('K').map(|own| own + half),
            self.get('h').map(|own| own % 12 + half),
        ];
        let hour = hours.into_iter().flatten().next().unwrap_or(half);
        let is_right = |&(letter, value): &(char, i64)| {
            Some(value) == self.get(letter)
                && match letter {
                    'M' => value == i64::from(date.month()),
                    'd' => value == i64::from(date.day()),
                    'H' => value < 24,
                    'k' => (1..=24).contains(&value),
                    'K' => value < 12,
                    'h' => (1..=12).contains(&value),
                    'm' | 's' => value < 60,
                    'a' => value == hour / 12,
                    _ => true,
                }
        };
        let [minutes, seconds, nanos] = ['m', 's', 'S'].map(|letter| self.get(letter).unwrap_or(0));
        let time = || Moment {
            nanos,
            ..Moment::of_date(date).plus_seconds(hour * 3600 + minutes * 60 + seconds)
        };
        self.numbers.iter().all(is_right).then(time)
    }
}

impl Pattern {
    pub fn of(written: &str) -> Result<Self> {
        let (mut outer, mut pieces, mut is_quoted) = (Vec::new(), Vec::new(), false);
        let close = |outer: &mut Vec<Vec<Piece>>, pieces: &mut Vec<Piece>| {
            let inner = std::mem::replace(pieces, outer.pop()?);
            pieces.push(Piece::Optional(inner));
            Some(())
        };
        let invalid = |part: String| {
            exec_datafusion_err!("'{part}' is not allowed in the pattern '{written}'")
        };
        for (count, sign) in written.chars().dedup_with_count() {
            let run = sign.to_string().repeat(count);
            match sign {
                '\'' => {
                    is_quoted ^= count % 2 == 1;
                    pieces.push(Piece::Text("'".repeat(count / 2)));
                }
                _ if is_quoted || !(sign.is_ascii_alphabetic() || "[]#{}".contains(sign)) => {
                    pieces.push(Piece::Text(run))
                }
                '[' if outer.len() + count <= DEEPEST => {
                    (0..count).for_each(|_| outer.push(std::mem::take(&mut pieces)))
                }
                ']' => (0..count)
                    .try_for_each(|_| close(&mut outer, &mut pieces))
                    .ok_or_else(|| invalid(run))?,
                _ if is_valid(sign, count) => pieces.push(Piece::Field(sign, count)),
                _ => return Err(invalid(run)),
            }
        }
        while close(&mut outer, &mut pieces).is_some() {}
        if is_quoted {
            exec_err!("the pattern '{written}' has a quote that is not closed")
        } else {
            Ok(Self(pieces))
        }
    }

    /// Fails on a field that says too little to be read.
    pub fn for_reading(self) -> Result<Self> {
        fn unreadable(pieces: &[Piece]) -> Option<char> {
            pieces.iter().find_map(|piece| match piece {
                Piece::Field(letter, _) => "EFQq".contains(*letter).then_some(*letter),
                Piece::Optional(inner) => unreadable(inner),
                Piece::Text(_) => None,
            })
        }
        unreadable(&self.0).map_or(Ok(self), |letter| {
            exec_err!("the letter {letter} of a pattern can only be written")
        })
    }

    pub fn write(&self, clock: Clock, moment: Moment) -> Result<String> {
        let mut text = String::new();
        write(&self.0, clock, moment, &mut text).map(|()| text)
    }

    /// An instant, or for a clock without a zone the time as it is written.
    pub fn read(&self, mut text: &str, clock: Clock) -> Option<Moment> {
        let mut fields = Fields::default();
        read(&self.0, &mut text, &mut fields).filter(|()| text.is_empty())?;
        let zone = fields.zone.filter(|_| clock.is_instant).unwrap_or(clock.zone);
        fields.reading().map(|own| own.plus_seconds(-zone.offset_for(own.seconds, None)))
    }
}

fn write(pieces: &[Piece], clock: Clock, moment: Moment, text: &mut String) -> Result<()> {
    let reading = clock.reading(moment);
    let date =
        reading.date().ok_or_else(|| exec_datafusion_err!("overflow: a time is out of range"))?;
    let (time, offset) =
        (reading.seconds.rem_euclid(DAY_SECONDS), reading.seconds - moment.seconds);
    let has_era = pieces.iter().any(|own| matches!(own, Piece::Field('G', _)));
    let (hour, quarter) = (time / 3600, date.month0() as usize / 3);
    let year = if has_era && date.year() < 1 { 1 - date.year() } else { date.year() };
    for piece in pieces {
        let (letter, count) = match *piece {
            Piece::Field(letter, count) => (letter, count),
            Piece::Text(ref own) => {
                *text += own;
                continue;
            }
            Piece::Optional(ref inner) => {
                write(inner, clock, moment, text)?;
                continue;
            }
        };
        let number = |value: i64| format!("{value:0count$}");
        *text += &match (letter, count) {
            ('G', 4) => ["Before Christ", "Anno Domini"][usize::from(date.year() > 0)].into(),
            ('G', _) => ["BC", "AD"][usize::from(date.year() > 0)].into(),
            ('y', 2) => number((year.abs() % 100).into()),
            ('y', _) if year < 0 => format!("-{}", number(-i64::from(year))),
            ('y', 4..) if year.to_string().len() > count => format!("+{year}"),
            ('y', _) => number(year.into()),
            ('M' | 'L', 3..) => name(MONTHS[date.month0() as usize], count).into(),
            ('M' | 'L', _) => number(date.month().into()),
            ('Q' | 'q', 4) => format!("{} quarter", QUARTERS[quarter]),
            ('Q' | 'q', 3) => format!("Q{}", quarter + 1),
            ('Q' | 'q', _) => number(quarter as i64 + 1),
            ('E', _) => name(DAYS[date.weekday().num_days_from_monday() as usize], count).into(),
            ('D', _) => number(date.ordinal().into()),
            ('d', _) => number(date.day().into()),
            ('F', _) => number((date.day0() / 7 + 1).into()),
            ('a', _) => ["AM", "PM"][hour as usize / 12].into(),
            ('H', _) => number(hour),
            ('k', _) => number((hour + 23) % 24 + 1),
            ('K', _) => number(hour % 12),
            ('h', _) => number((hour + 11) % 12 + 1),
            ('m', _) => number(time / 60 % 60),
            ('s', _) => number(time % 60),
            ('S', _) => format!("{:09}", reading.nanos)[..count].into(),
            ('V', _) if let Zone::Named(zone) = clock.zone => zone.to_string(),
            ('V' | 'z', 1..=3) if clock.zone.is_utc() => "UTC".into(),
            ('V', _) => offset_text(offset, 'X', 3),
            ('z', _) => {
                return exec_err!(
                    "the name of a zone cannot be written. Use VV or XXX in the pattern"
                );
            }
            _ => offset_text(offset, letter, count),
        };
    }
    Ok(())
}

fn skip(text: &mut &str, start: &str) -> Option<()> {
    let (own, rest) = text.split_at_checked(start.len())?;
    own.eq_ignore_ascii_case(start).then(|| *text = rest)
}

fn read(pieces: &[Piece], text: &mut &str, fields: &mut Fields) -> Option<()> {
    for (at, piece) in pieces.iter().enumerate() {
        match *piece {
            Piece::Text(ref own) => skip(text, own)?,
            Piece::Optional(ref inner) => {
                let (mut rest, mut more) = (*text, fields.clone());
                if read(inner, &mut rest, &mut more).is_some() {
                    (*text, *fields) = (rest, more);
                }
            }
            Piece::Field(letter, count) if is_number(letter, count) => {
                // A number of any width leaves digits for the fixed ones right after it.
                let later = pieces[at + 1..].iter().map_while(|own| match *own {
                    Piece::Field(letter, count @ 2..)
                        if is_number(letter, count) && letter != 'S' =>
                    {
                        Some(count)
                    }
                    _ => None,
                });
                let value = read_number(text, letter, count, later.sum())?;
                fields.numbers.push((if letter == 'L' { 'M' } else { letter }, value));
            }
            Piece::Field(letter @ ('M' | 'L' | 'a' | 'G'), count) => {
                let (letter, first, names) = match letter {
                    'a' => ('a', 0, vec!["AM", "PM"]),
                    'G' if count == 4 => ('G', 0, vec!["Before Christ", "Anno Domini"]),
                    'G' => ('G', 0, vec!["BC", "AD"]),
                    _ => ('M', 1, MONTHS.map(|own| name(own, count)).into()),
                };
                fields.numbers.push((
                    letter,
                    first + names.iter().position(|own| skip(text, own).is_some())? as i64,
                ));
            }
            Piece::Field(letter, count) => {
                let length = text
                    .find(|own: char| !own.is_ascii_alphanumeric() && !"+-:/_".contains(own))
                    .unwrap_or(text.len());
                let fits = |own: &str, zone: Zone| {
                    "Vz".contains(letter) || {
                        let is_zero =
                            zone.is_utc() && letter == 'X' && own == offset_text(0, 'x', count);
                        zone.is_fixed()
                            && (is_zero
                                || own.eq_ignore_ascii_case(&offset_text(
                                    zone.offset_at(0),
                                    letter,
                                    count,
                                )))
                    }
                };
                let (end, zone) = (1..=length).rev().find_map(|end| {
                    Some((
                        end,
                        zone_named(&text[..end]).ok().filter(|own| fits(&text[..end], *own))?,
                    ))
                })?;
                (*text, fields.zone) = (&text[end..], Some(zone));
            }
        }
    }
    Some(())
}

fn read_number(text: &mut &str, letter: char, count: usize, reserved: usize) -> Option<i64> {
    let sign = text
        .chars()
        .next()
        .filter(|own| letter == 'y' && count != 2 && (*own == '-' || (*own == '+' && count > 3)));
    *text = &text[usize::from(sign.is_some())..];
    let (least, most) = match (letter, count) {
        ('S', _) => (1, count),
        ('D', _) => (count, 3),
        ('y', 3) | (_, 1) => (count, 18),
        ('y', 4..) if sign.is_some() => (count, 18),
        _ => (count, count),
    };
    let ahead = text.bytes().take_while(u8::is_ascii_digit).count();
    let (digits, rest) =
        text.split_at(ahead.saturating_sub(reserved).clamp(least, most).min(ahead));
    *text = rest;
    let value = digits.parse::<i64>().ok().filter(|_| digits.len() >= least)?;
    Some(match (letter, count, sign) {
        ('S', ..) => value * 10_i64.pow(9 - digits.len() as u32),
        ('y', 2, _) => 2000 + value,
        (.., Some('-')) => -value,
        _ => value,
    })
}
