// SPDX-License-Identifier: GPL-2.0

//! A window covers at most 2 GiB, for the mlx5 provider (`set_bind_wr`).

use crate::{
    check::{finding::Rule, posts::Post, Watch},
    queue::Action,
};
use kernel::prelude::*;

const RULE: Rule = Rule {
    name: "window-length",
    card: "fails the post with EOPNOTSUPP (mlx5)",
    mend: "bind several windows of up to 2 GiB, or give the peer the region's own key",
};

const MAX_LENGTH: u64 = 1 << 31;

pub(in crate::check) fn check(watch: &Watch, post: Post<'_>) {
    match post.request.action {
        Action::Bind(bind) if bind.length > MAX_LENGTH => {
            let subject = post.subject(None);
            watch.report(
                &RULE,
                subject,
                fmt!("it binds a window to {} bytes", bind.length),
            );
        }
        _ => {}
    }
}
