// SPDX-License-Identifier: GPL-2.0

//! An atomic's result goes to one SGE of 8 bytes.
//!
//! Of rdma-core's providers, hns takes the length for that of the operand and refuses most others,
//! irdma looks only at the first SGE, and mlx5 gives every SGE 8 bytes.

use crate::{
    check::{finding::Rule, posts::Post, Watch},
    queue::Action,
};
use kernel::prelude::*;

const RULE: Rule = Rule {
    name: "atomic-length",
    card:
        "fails the post with EINVAL (hns), or stores 8 bytes at the first SGE whatever its length",
    mend: "give an atomic exactly one SGE, of 8 bytes",
};

pub(in crate::check) fn check(watch: &Watch, post: Post<'_>) {
    use Action::*;
    let first = post.sges.first().map_or(0, |sge| sge.len);
    let total: u64 = post.sges.iter().map(|sge| u64::from(sge.len)).sum();
    if matches!(post.request.action, CompareSwap { .. } | FetchAdd(..)) && (first, total) != (8, 8)
    {
        watch.report(
            &RULE,
            post.subject(None),
            fmt!(
                "the atomic's SGEs have {} bytes, and the first has {}",
                total,
                first
            ),
        );
    }
}
