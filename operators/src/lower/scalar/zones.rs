//! Time zones whose offset changes. An instant is turned into what the zone's clock shows, the rules
//! for a fixed offset work on that reading, and the result is turned back.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, TimeUnit};
use parking_lot::Mutex;
use pelton_base::zone::{KNOWN_SECONDS, PERIOD, Zone};
use pelton_gpu::Range;
use pelton_gpu::ir::{Comparison, Expr, Function, Steps};

use super::calendar::floor_divide;
use crate::lower::Lowered;
use crate::lower::types::{Typed, per_second, times};

/// A zone's offsets in seconds, for timestamps of one unit.
#[derive(Clone)]
pub(super) struct Offsets {
    unit: TimeUnit,
    by_instant: Arc<Steps>,
    /// By the clock's reading. The two differ for one that comes twice.
    by_reading: [Arc<Steps>; 2],
}

impl Offsets {
    /// `None` unless the type is that of timestamps in such a zone.
    pub fn of(data_type: &DataType) -> Lowered<Option<Self>> {
        static KNOWN: LazyLock<Mutex<HashMap<Arc<str>, Offsets>>> = LazyLock::new(Mutex::default);
        let DataType::Timestamp(unit, Some(name)) = data_type else { return Ok(None) };
        let zone = Zone::of(Some(name))?;
        Ok((!zone.is_fixed()).then(|| {
            let mut known = KNOWN.lock();
            Self {
                unit: *unit,
                ..known.entry(Arc::clone(name)).or_insert_with(|| Self::list(zone)).clone()
            }
        }))
    }

    fn list(zone: Zone) -> Self {
        let changes = zone.changes();
        let instants = [-KNOWN_SECONDS].into_iter().chain(changes.iter().copied());
        let values = Vec::from_iter(instants.map(|instant| zone.offset_at(instant)));
        // `shift` gets the offsets before and after a change.
        let steps = |shift: fn(i64, i64) -> i64| {
            let shifted =
                changes.iter().zip(values.windows(2)).map(|(at, own)| at + shift(own[0], own[1]));
            Arc::new(Steps { changes: shifted.collect(), values: values.clone(), period: PERIOD })
        };
        let by_reading = [steps(i64::max), steps(|_, after| after)];
        Self { unit: TimeUnit::Second, by_instant: steps(|_, _| 0), by_reading }
    }

    fn look_up(&self, steps: &Arc<Steps>, ticks: &Expr) -> Expr {
        let known = Range::new((-KNOWN_SECONDS).into(), KNOWN_SECONDS.into());
        let seconds = floor_divide(ticks.clone(), per_second(self.unit)).within(known);
        times(Function::Step(Arc::clone(steps)).of([seconds]), per_second(self.unit))
    }

    /// The ticks by which the clock is ahead of UTC at an instant.
    pub fn at(&self, instant: &Expr) -> Expr {
        self.look_up(&self.by_instant, instant)
    }

    /// What the clock shows at an instant. It may pass 64 bits.
    pub fn reading(&self, instant: &Expr) -> Typed {
        Typed::new(instant.clone() + self.at(instant), &DataType::Timestamp(self.unit, None))
    }

    /// A reading that comes twice is the first, unless the second has the `preferred` offset.
    pub fn instant(&self, reading: Expr, preferred: Option<Expr>) -> Expr {
        let [first, second] = self.by_reading.each_ref().map(|steps| self.look_up(steps, &reading));
        reading
            - match preferred {
                Some(own) => own.clone().when(second.compare(Comparison::Equal, own), first),
                None => first,
            }
    }
}
