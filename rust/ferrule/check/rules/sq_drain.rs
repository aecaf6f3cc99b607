// SPDX-License-Identifier: GPL-2.0

//! The specification has the SQD state, but mlx5 and hns have no transition that leads to it.

use crate::check::{
    finding::{Rule, Subject},
    Watch,
};
use kernel::prelude::*;
use rdma::verbs::QpState;

const RULE: Rule = Rule {
    name: "sq-drain",
    card: "fails ibv_modify_qp with EINVAL (mlx5, hns)",
    mend: "stop posting, and poll for a signalled last request",
};

pub(in crate::check) fn check(watch: &Watch, to: QpState) -> Result {
    let refused = to == QpState::Sqd
        && watch.report(
            &RULE,
            Subject::default(),
            fmt!("it moves the queue pair to SQD"),
        );
    (!refused).then_some(()).ok_or(EINVAL)
}
