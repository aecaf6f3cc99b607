// SPDX-License-Identifier: GPL-2.0

//! Runs many seeds, and replays the first that fails with its trace.

use crate::{random::Random, scenario::Scenario, world::World};
use std::{
    env, panic,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

fn run(seed: u64, trace: bool) {
    let random = Random::new(seed);
    let scenario = Scenario::choose(&random);
    if trace {
        println!("seed {seed} (replay it with SEED={seed}): {scenario:?}");
    }
    World::new(scenario, random, trace).simulate();
}

fn variable(name: &str) -> Option<u64> {
    let text = env::var(format!("FERRULE_{name}"))
        .ok()
        .filter(|text| !text.is_empty())?;
    Some(
        text.parse()
            .unwrap_or_else(|_| panic!("{name}={text} is not a number")),
    )
}

#[test]
fn every_seed_ends_well() {
    if let Some(seed) = variable("SEED") {
        return run(seed, true);
    }
    let usual = if variable("LONG") == Some(1) {
        100_000
    } else {
        10_000
    };
    let count = variable("SEEDS").unwrap_or(usual);
    let (next, failed) = (AtomicU64::new(0), AtomicU64::new(count));
    let worker = || loop {
        let seed = next.fetch_add(1, Relaxed);
        if seed >= failed.load(Relaxed) {
            break;
        }
        if panic::catch_unwind(|| run(seed, false)).is_err() {
            failed.fetch_min(seed, Relaxed);
        }
    };
    let cpus = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..cpus).for_each(|_| _ = scope.spawn(worker)));
    let failed = failed.into_inner();
    if failed < count {
        let replayed = panic::catch_unwind(|| run(failed, true)).is_err();
        panic!(
            "seed {failed} fails{}",
            if replayed {
                ""
            } else {
                ", but not when it is replayed"
            }
        );
    }
    println!("{count} seeds ended well");
}
