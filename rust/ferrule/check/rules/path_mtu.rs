// SPDX-License-Identifier: GPL-2.0

//! A path's MTU cannot exceed its port's, though between queue pairs of one host nothing shows it.

use crate::check::{
    finding::{Rule, Subject},
    Watch,
};
use kernel::prelude::*;
use rdma::verbs::Mtu;

const RULE: Rule = Rule {
    name: "path-mtu",
    card: "refuses ibv_modify_qp, or takes it and runs out of retries at the first full packet",
    mend: "set path_mtu to the smaller active_mtu of the two ports, from ibv_query_port",
};

/// Fails as bnxt_re does.
pub(in crate::check) fn check(watch: &Watch, mtu: Mtu, port_mtu: Mtu) -> Result {
    let (mtu, port) = (mtu.bytes(), port_mtu.bytes());
    let refused = mtu > port
        && watch.report(
            &RULE,
            Subject::default(),
            fmt!("the path MTU is {}, and the port's is {}", mtu, port),
        );
    (!refused).then_some(()).ok_or(EINVAL)
}
