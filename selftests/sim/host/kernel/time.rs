// SPDX-License-Identifier: GPL-2.0

//! Points and spans of time. There is no clock: whoever needs the time is told it.

use core::{marker::PhantomData, ops};

#[derive(Clone, Copy)]
pub struct Monotonic;

#[derive(Clone, Copy)]
pub struct Instant<C>(Delta, PhantomData<C>);

impl<C> Instant<C> {
    /// The start of a simulation.
    pub const ZERO: Self = Self(Delta::ZERO, PhantomData);
}

impl<C> ops::Add<Delta> for Instant<C> {
    type Output = Self;

    fn add(self, time: Delta) -> Self {
        Self(self.0 + time, PhantomData)
    }
}

impl<C> ops::Sub for Instant<C> {
    type Output = Delta;

    fn sub(self, earlier: Self) -> Delta {
        self.0 - earlier.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Delta(i64);

impl Delta {
    pub const ZERO: Self = Self(0);

    pub const fn from_nanos(nanos: i64) -> Self {
        Self(nanos)
    }

    pub const fn from_micros(micros: i64) -> Self {
        Self(micros * 1000)
    }

    pub const fn from_millis(millis: i64) -> Self {
        Self::from_micros(millis * 1000)
    }

    pub const fn from_secs(secs: i64) -> Self {
        Self::from_millis(secs * 1000)
    }

    pub const fn as_nanos(self) -> i64 {
        self.0
    }

    pub const fn as_millis(self) -> i64 {
        self.0 / 1_000_000
    }

    pub fn is_negative(self) -> bool {
        self.0 < 0
    }
}

impl ops::Add for Delta {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl ops::Sub for Delta {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl ops::Mul<i64> for Delta {
    type Output = Self;

    fn mul(self, factor: i64) -> Self {
        Self(self.0 * factor)
    }
}
