// SPDX-License-Identifier: GPL-2.0

//! Only a fence makes a request wait for an earlier READ or atomic of its queue.
//!
//! Two cases depend on that: sending the bytes that the earlier request fills, and changing the
//! bytes that a READ fetches. Responses arrive in order, so two requests may fill one buffer.

use crate::{
    check::{finding::Rule, posts::Post, Watch},
    ids::Iova,
    memory::Range,
    queue::{Action, Remote},
};
use kernel::prelude::*;

const RULE: Rule = Rule {
    name: "missing-fence",
    card: "starts this request without waiting for the earlier one, so either may get wrong data",
    mend: "set IBV_SEND_FENCE on this request, or poll the earlier one's completion first",
};

/// The bytes that both cover. Addresses under different keys cannot be compared.
fn overlap(a: Range, b: Range) -> Option<Range> {
    let end = |range: Range| range.iova.0.saturating_add(range.len.into());
    let start = a.iova.0.max(b.iova.0);
    let len = end(a).min(end(b)).saturating_sub(start);
    (a.key == b.key && len != 0).then_some(Range {
        key: a.key,
        iova: Iova(start),
        len: len as u32,
    })
}

fn remote(Remote { iova, key }: Remote, post: Post<'_>) -> Range {
    let len = post.request.len;
    Range { key, iova, len }
}

fn sends_result(post: Post<'_>, earlier: Post<'_>) -> Option<Range> {
    let mut sent = post
        .ranges()
        .filter(|_| !post.request.action.fills_buffer());
    sent.find_map(|sent| earlier.ranges().find_map(|filled| overlap(sent, filled)))
}

fn changes_source(post: Post<'_>, earlier: Post<'_>) -> Option<Range> {
    use Action::*;
    match (post.request.action, earlier.request.action) {
        (Write(at, _) | AtomicWrite(at) | FetchAdd(at, _) | CompareSwap { at, .. }, Read(from)) => {
            overlap(remote(at, post), remote(from, earlier))
        }
        _ => None,
    }
}

/// `unfenced` are the READs and atomics that `post` does not wait for.
pub(in crate::check) fn check<'a>(
    watch: &Watch,
    post: Post<'_>,
    mut unfenced: impl Iterator<Item = Post<'a>>,
) {
    let conflict = unfenced.find_map(|earlier| {
        let local = sends_result(post, earlier).map(|range| (range, "sends bytes", "filled"));
        let remote = || changes_source(post, earlier);
        let found = local.or_else(|| Some((remote()?, "changes remote bytes", "read")));
        found.map(|found| (found, earlier.request.id))
    });
    if let Some(((range, does, done), id)) = conflict {
        watch.report(
            &RULE,
            post.subject(Some(range)),
            fmt!("it {} that wr_id {:#x} may not have {} yet", does, id, done),
        );
    }
}
