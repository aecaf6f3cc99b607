// SPDX-License-Identifier: GPL-2.0

//! On Ethernet a service level is one of eight priorities, though its field has four bits.

use crate::check::{
    finding::{Rule, Subject},
    Watch,
};
use kernel::prelude::*;
use rdma::verbs::Address;

const RULE: Rule = Rule {
    name: "service-level",
    card: "fails ibv_modify_qp with EINVAL (hns), or keeps three bits of it",
    mend: "use a service level from 0 to 7",
};

pub(in crate::check) fn check(watch: &Watch, path: Option<Address>) -> Result {
    let level = path.map_or(0, |path| path.service_level);
    let refused = level > 7
        && watch.report(
            &RULE,
            Subject::default(),
            fmt!("the path's service level is {}", level),
        );
    (!refused).then_some(()).ok_or(EINVAL)
}
