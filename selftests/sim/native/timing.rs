// SPDX-License-Identifier: GPL-2.0

//! Short slices in turn, so that a change in the host's speed reaches all measures alike.

use std::{
    fmt,
    time::{Duration, Instant},
};

const SLICES: usize = 101;
const SLICE: Duration = Duration::from_millis(3);

/// Does some microseconds of work, and returns how many operations that was.
pub(crate) type Measure = Box<dyn FnMut() -> u64>;

/// Nanoseconds for one operation.
#[derive(Clone, Copy)]
pub(crate) struct Figure {
    pub(crate) median: f64,
    /// Half the distance between the quartiles.
    spread: f64,
}

impl Figure {
    fn of(mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        let quartile = |n| samples[(samples.len() - 1) * n / 4];
        Self {
            median: quartile(2),
            spread: (quartile(3) - quartile(1)) / 2.0,
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = usize::from(self.median < 100.0);
        let percent = 100.0 * self.spread / self.median;
        write!(f, "{:.decimals$} ±{percent:.0}%", self.median)
    }
}

fn slice(measure: &mut Measure) -> f64 {
    // The other measures have had the caches.
    measure();
    let (start, mut operations) = (Instant::now(), 0);
    while start.elapsed() < SLICE {
        operations += measure();
    }
    start.elapsed().as_nanos() as f64 / operations as f64
}

pub(crate) fn in_turns(measures: &mut [Measure]) -> Vec<Figure> {
    let mut samples = vec![Vec::new(); measures.len()];
    for _ in 0..SLICES {
        for (measure, samples) in measures.iter_mut().zip(&mut samples) {
            samples.push(slice(measure));
        }
    }
    samples.into_iter().map(Figure::of).collect()
}
