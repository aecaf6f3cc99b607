// SPDX-License-Identifier: GPL-2.0

//! A completion queue must have room for every completion.

use crate::check::{
    finding::{Rule, Subject},
    late::Lost,
    Watch,
};
use kernel::prelude::*;

const RULE: Rule = Rule {
    name: "cq-overrun",
    card: "loses the completion, raises IBV_EVENT_CQ_ERR and fails the queue pairs of that CQ",
    mend: "give the CQ an entry for every request that can be outstanding on all of its queues",
};

/// Says whether the completions were delivered.
pub(in crate::check) fn check(watch: &Watch, delivery: Result<(), Lost>) -> bool {
    let Err(Lost(id)) = delivery else {
        return true;
    };
    let subject = Subject {
        id: Some(id),
        ..Subject::default()
    };
    watch.report(&RULE, subject, fmt!("its completion found the CQ full"));
    false
}
