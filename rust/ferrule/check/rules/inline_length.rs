// SPDX-License-Identifier: GPL-2.0

//! Inline data must fit in one packet, for the hns provider (`check_inl_data_len`).

use crate::{
    check::{finding::Rule, posts::Post, Watch},
    queue::{Action, Data},
};
use kernel::prelude::*;
use rdma::verbs::Mtu;

const RULE: Rule = Rule {
    name: "inline-length",
    card: "fails the post with EINVAL (hns)",
    mend: "send inline only what is within both max_inline_data and the path MTU",
};

pub(in crate::check) fn check(watch: &Watch, post: Post<'_>, path_mtu: Mtu) {
    let (request, mtu) = (post.request, path_mtu.bytes());
    let connected = matches!(request.action, Action::Send(_) | Action::Write(..));
    if connected && matches!(request.data, Data::Inline) && request.len > mtu {
        watch.report(
            &RULE,
            post.subject(None),
            fmt!(
                "it has {} bytes inline, and the path MTU is {}",
                request.len,
                mtu
            ),
        );
    }
}
