// SPDX-License-Identifier: GPL-2.0

//! The model's containers, against the standard library's or a plain list.

use check::model::{Extent, Map, Queue, Ranges};
use std::collections::{HashMap, VecDeque};

/// Gives numbers below a bound.
fn dice() -> impl FnMut(u64) -> u64 {
    let mut state = 1u64;
    move |bound| {
        state = state
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (state >> 24) % bound
    }
}

#[test]
fn the_map_agrees_with_the_standard_one() {
    let (mut ours, mut theirs, mut roll) = (Map::<u64, u64>::default(), HashMap::new(), dice());
    for step in 0..50_000 {
        let key = roll(4096) << 12;
        assert_eq!(ours.get(key), theirs.get(&key));
        if roll(4) == 0 {
            assert_eq!(ours.remove(key), theirs.remove(&key));
        } else {
            ours.insert(key, step).unwrap();
            theirs.insert(key, step);
        }
    }
    let mut left: Vec<_> = ours.iter().map(|(key, value)| (key, *value)).collect();
    while let Some((key, value)) = left.pop() {
        assert_eq!(theirs.remove(&key), Some(value));
        assert_eq!(ours.remove(key), Some(value));
        assert_eq!(ours.iter().count(), left.len());
    }
    assert!(theirs.is_empty());
}

#[test]
fn the_queue_agrees_with_the_standard_one() {
    let (mut ours, mut theirs, mut roll) = (Queue::default(), VecDeque::new(), dice());
    for step in 0..8000u64 {
        // It grows to several blocks, and then empties.
        let pushes = if step < 3000 { 70 } else { 35 };
        match roll(100) {
            n if n < pushes => {
                ours.push(step).unwrap();
                theirs.push_back(step);
            }
            n if n < 85 => assert_eq!(ours.pop_front(), theirs.pop_front()),
            99 => {
                ours.retain(|item| item % 97 != step % 97);
                theirs.retain(|item| item % 97 != step % 97);
            }
            _ => {
                let index = roll(theirs.len() as u64 + 2) as usize;
                assert_eq!(ours.remove(index), theirs.remove(index));
            }
        }
        assert_eq!((ours.len(), ours.back()), (theirs.len(), theirs.back()));
        if step % 50 == 0 {
            assert!(ours.iter().rev().eq(theirs.iter().rev()));
            assert!(ours.iter_mut().eq(theirs.iter_mut()));
        }
    }
}

#[test]
fn the_ranges_agree_with_a_list() {
    let (mut ours, mut list, mut roll) = (Ranges::default(), Vec::new(), dice());
    for step in 0..3000u64 {
        let scale = roll(26);
        let extent = Extent::new(roll(1 << 23), roll(1 << scale) + 1);
        let mut found: Vec<_> = ours.overlapping(extent).map(|(_, value)| *value).collect();
        found.sort_unstable();
        let wanted = list
            .iter()
            .filter(|(other, _)| extent.overlap(*other).is_some());
        assert_eq!(found, wanted.map(|(_, value)| *value).collect::<Vec<u64>>());
        if roll(3) == 0 && !list.is_empty() {
            let (extent, value) = list.remove(roll(list.len() as u64) as usize);
            assert_eq!(ours.remove(extent, |other| *other == value), Some(value));
        } else {
            ours.insert(extent, step).unwrap();
            list.push((extent, step));
        }
    }
}
