// SPDX-License-Identifier: GPL-2.0

//! A send slot is free only once a completion of its own or a later request has been polled.

use crate::check::{finding::Rule, posts::Post, Watch};
use kernel::prelude::*;

const RULE: Rule = Rule {
    name: "sq-overrun",
    card: "fails the post with ENOMEM: it frees slots only when a completion is polled",
    mend: "signal at least one request in max_send_wr, and poll for it before the queue is full",
};

/// Of the `posted` requests, completions cover `reported`, and polled ones at most `polled`.
pub(in crate::check) fn check(
    watch: &Watch,
    post: Post<'_>,
    posted: u64,
    reported: u64,
    polled: Option<u64>,
) {
    let depth = u64::from(watch.depth);
    let (count, which) = match polled.map(|polled| posted.saturating_sub(polled)) {
        _ if posted.saturating_sub(reported) > depth => (posted - reported, "no completion"),
        // The provider tells what ibv_next_poll has read only at ibv_end_poll. A program may have
        // refilled the whole queue by then.
        Some(unpolled) if unpolled > 2 * depth => (unpolled, "no polled completion"),
        _ => return,
    };
    watch.report(
        &RULE,
        post.subject(None),
        fmt!(
            "{} requests have {} yet, and max_send_wr is {}",
            count,
            which,
            depth
        ),
    );
}
