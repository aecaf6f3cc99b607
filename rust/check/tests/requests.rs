// SPDX-License-Identifier: GPL-2.0

//! Posts, their SGEs, full queues and refusals.

use crate::world::*;
use check::{model::*, rules};

const QUIET: Send<'static> = Send {
    signaled: false,
    ..SEND
};

#[test]
fn an_sge_must_lie_within_its_region() {
    let mut w = World::new();
    let empty = w.post(Send {
        sges: &[
            at(4096 - 64),
            Sge {
                length: 0,
                ..at(9999)
            },
        ],
        ..SEND
    });
    w.post(Send {
        sges: &[at(9999)],
        inline: true,
        ..SEND
    });
    w.expect(&[("zero-sge", empty)]);
    let after = w.post(Send {
        sges: &[at(4096 - 63)],
        ..SEND
    });
    let before = w.receive(
        2,
        Sge {
            address: BYTES.address - 1,
            ..BYTES
        },
    );
    let wrapping = w.receive(
        3,
        Sge {
            address: u64::MAX,
            ..BYTES
        },
    );
    w.expect(&[
        ("bad-sge", after),
        ("bad-sge", before),
        ("bad-sge", wrapping),
    ]);
}

#[test]
fn a_region_needs_the_rights_and_the_pd() {
    let (mut w, other) = (World::new(), Handle(0x201));
    w.call(|m, p| {
        m.registered(
            p,
            MR,
            Region {
                writable: false,
                ..REGION
            },
        )
    });
    w.post(SEND);
    let read = w.post(Send {
        opcode: Opcode::Read,
        ..SEND
    });
    w.expect(&[("bad-sge", read)]);

    // A PD that the model does not know may be a parent domain of the queue pair's.
    let mut w = World::new();
    w.call(|m, p| {
        m.registered(
            p,
            MR,
            Region {
                pd: other,
                ..REGION
            },
        )
    });
    w.post(SEND);
    w.expect(&[]);
    w.call(|m, p| m.created(p, Kind::Pd, other, Some(CONTEXT), &[]));
    let foreign = w.post(SEND);
    w.expect(&[("bad-sge", foreign)]);
}

#[test]
fn an_unknown_key_is_an_error_only_if_it_fails() {
    let mut w = World::new();
    let unknown = w.post(Send {
        sges: &[Sge { key: 99, ..BYTES }],
        ..SEND
    });
    w.sent(1);
    w.destroy(MR);
    let stale = w.post(SEND);
    w.expect(&[("unknown-key", unknown), ("unknown-key", stale)]);
    w.complete(Side::Send, 1, Status::PROTECTION);
    assert!(w
        .expect(&[("bad-sge", stale)])
        .contains("deregistered before the post"));
}

#[test]
fn what_is_posted_to_be_flushed_is_not_judged() {
    let mut w = World::new();
    w.modify(QpState::Error);
    w.post(Send {
        sges: &[at(9999)],
        ..SEND
    });
    w.receive(2, at(9999));
    w.expect(&[]);
    let first = w.complete(Side::Receive, 2, Status::FLUSHED);
    let second = w.complete(Side::Send, 1, Status::FLUSHED);
    w.expect(&[("flushed", first), ("flushed", second)]);
}

#[test]
fn a_send_needs_rts() {
    let mut w = World::new();
    w.modify(QpState::Rtr);
    let early = w.post(SEND);
    w.expect(&[("early-send", early)]);
}

#[test]
fn a_queue_with_nothing_signalled_is_full_for_good() {
    let mut w = World::new();
    for _ in 0..3 {
        (1..DEPTH).for_each(|_| _ = w.post(QUIET));
        w.post(SEND);
        w.sent(1);
    }
    (0..DEPTH).for_each(|_| _ = w.post(QUIET));
    w.expect(&[]);
    let last = w.post(SEND);
    w.expect(&[("sq-overrun", last)]);
}

#[test]
fn posting_until_refused_is_no_error() {
    let mut w = World::new();
    (0..DEPTH).for_each(|_| _ = w.post(SEND));
    let refused = w.post(Send { id: 5, ..SEND });
    w.sent(1);
    w.post(Send { id: 5, ..SEND });
    w.expect(&[("queue-full", refused)]);

    let ignored = w.post(Send { id: 6, ..SEND });
    let next = w.post(Send { id: 7, ..SEND });
    w.expect(&[
        ("queue-full", ignored),
        ("refusal-ignored", ignored),
        ("queue-full", next),
    ]);
}

#[test]
fn a_card_refuses_for_itself() {
    let mut w = World::on(false);
    (0..1000).for_each(|_| _ = w.post(QUIET));
    w.destroy(MR);
    w.expect(&[]);
}

#[test]
fn a_withdrawn_request_owns_nothing() {
    let mut w = World::new();
    let ticket = w
        .model
        .posting_send(&mut w.process, QP, &SEND)
        .unwrap()
        .unwrap();
    w.model.withdraw_send(QP, ticket);
    w.destroy(MR);
    w.destroy(QP);
    w.expect(&[]);
}

#[test]
fn bytes_are_compared_by_address() {
    let (mut w, alias) = (
        World::new(),
        Region {
            key: 8,
            iova: 0,
            ..REGION
        },
    );
    let same = [Sge {
        address: 63,
        length: 1,
        key: 8,
    }];
    w.call(|m, p| m.registered(p, Handle(0x601), alias));
    w.post(Send {
        opcode: Opcode::Read,
        ..SEND
    });
    w.post(Send {
        sges: &[at(64)],
        ..QUIET
    });
    let unfenced = w.post(Send {
        sges: &same,
        ..QUIET
    });
    w.post(Send {
        sges: &same,
        fence: true,
        ..QUIET
    });
    w.expect(&[("buffer-in-use", unfenced)]);
}

#[test]
fn a_receive_owns_its_buffer_until_it_is_polled() {
    let mut w = World::new();
    w.receive(1, BYTES);
    w.complete(Side::Receive, 1, Status::SUCCESS);
    w.receive(1, BYTES);
    let twice = w.receive(2, BYTES);
    w.expect(&[("buffer-in-use", twice)]);
}

#[test]
fn a_reply_does_not_end_its_request() {
    let mut w = World::new();
    w.receive(9, at(64));
    w.post(SEND);
    w.post(SEND);
    w.expect(&[]);
    w.complete(Side::Receive, 9, Status::SUCCESS);
    let again = w.post(SEND);
    w.expect(&[("reply-first", again)]);
}

#[test]
fn a_cq_must_hold_what_is_outstanding() {
    let mut w = World::new();
    let created = w.call(|m, p| m.created_cq(p, CQ, CONTEXT, None, 2));
    w.receive(1, at(128));
    w.post(QUIET);
    w.post(SEND);
    w.expect(&[]);
    w.receive(2, at(64));
    w.expect(&[("cq-too-small", created)]);
}

#[test]
fn receives_come_before_the_connection() {
    for early in [true, false] {
        let mut w = World::new();
        if early {
            w.receive(1, at(0));
        }
        w.tell(|m, p| m.connecting(p, QP));
        let late = [("late-receive", w.receive(2, at(64)))];
        w.expect(if early { &[] } else { &late });
    }
}

#[test]
fn a_stall_needs_someone_who_waits() {
    let mut w = World::new();
    w.post(SEND);
    w.wait();
    w.sent(1);
    let stuck = w.post(SEND);
    w.spin();
    w.expect_of("stall", &[stuck]);
}

#[test]
fn a_refusal_names_the_limit() {
    let mut w = World::new();
    let mut refuse = |object, attempt| {
        let line = w.tell(|m, p| m.refused(p, "verb", Some(object), attempt, Errno::INVALID));
        w.expect(&[("refused-call", line)])
    };
    let wide = Attempt::Qp(Capacity {
        max_send_sge: 14,
        ..Capacity::default()
    });
    assert_eq!(
        refuse(PD, wide),
        "verb failed with EINVAL: max_send_sge is 14, and max_sge is 13"
    );
    let to = |state| Change {
        state: Some(state),
        ..Change::default()
    };
    assert!(refuse(QP, Attempt::Modify(QP, to(QpState::Rtr))).ends_with("from RTS to RTR"));
    let port = Some(Port {
        mtu: 1024,
        ethernet: true,
    });
    let by_lid = Change {
        is_global: Some(false),
        port,
        ..Change::default()
    };
    assert!(refuse(QP, Attempt::Modify(QP, by_lid)).contains("is_global"));

    w.modify(QpState::Reset);
    let bare = Attempt::Modify(
        QP,
        Change {
            mask: 0b11001,
            ..to(QpState::Init)
        },
    );
    let line = w.tell(|m, p| m.refused(p, "verb", Some(QP), bare, Errno::INVALID));
    assert!(w
        .expect(&[("refused-call", line)])
        .ends_with("needs IBV_QP_PORT"));
}

#[test]
fn a_child_does_not_see_its_parents_pages() {
    for shared in [false, true] {
        let mut w = World::new();
        w.process.shared_memory = shared;
        w.model.forked();
        let posted = [("used-after-fork", w.post(SEND))];
        w.expect(if shared { &[] } else { &posted });
        let received = [("used-after-fork", w.receive(1, at(64)))];
        w.expect(if shared { &[] } else { &received });
        w.call(|m, p| m.registered(p, MR, REGION));
        (0..2 * DEPTH).for_each(|_| _ = w.post(QUIET));
        let used = w.tell(|m, p| assert!(m.using(p, "poll", CQ)));
        w.expect(&[("inherited", used)]);
    }
}

#[test]
fn the_drivers_findings_get_their_call_sites() {
    let mut w = World::new();
    w.post(SEND);
    let second = w.post(Send {
        sges: &[at(64)],
        ..SEND
    });
    for rule in [&rules::BUFFER_CHANGED, &rules::ATOMIC_LENGTH] {
        let case = Case {
            rule,
            qp: NUMBER,
            id: Some(1),
            bytes: Some(at(64)),
            what: "",
        };
        w.tell(|m, p| m.driver_found(p, [CONTEXT].into_iter(), &case));
    }
    w.expect(&[("buffer-changed", second)]);
}

#[test]
fn a_refused_receive_says_why() {
    let mut w = World::new();
    let refuse = |w: &mut World, rule, sges: &[Sge]| {
        let line = w.tell(|m, p| m.refused_receive(p, QP, 1, sges, Errno::INVALID));
        w.expect_of(rule, &[line])
    };
    assert!(refuse(&mut w, "refused-call", &[]).ends_with("with EINVAL"));
    assert!(refuse(&mut w, "refused-call", &[BYTES; 2]).ends_with("its queue takes 1"));
    (0..16).for_each(|index| _ = w.receive(index, at(64 * index)));
    assert!(refuse(&mut w, "queue-full", &[]).ends_with("its queue takes 16"));
    w.modify(QpState::Reset);
    assert!(refuse(&mut w, "refused-call", &[]).ends_with("in RESET"));
    w.recreate(NewQp {
        srq: Some(Handle(0x700)),
        ..NEW_QP
    });
    assert!(refuse(&mut w, "refused-call", &[]).ends_with("a shared receive queue"));
}

#[test]
fn every_failure_is_a_warning() {
    let mut w = World::new();
    let wide = Send {
        sges: &[BYTES; 3],
        ..SEND
    };
    let refused = w.tell(|m, p| m.refused_send(p, QP, &wide, Errno::INVALID));
    assert!(w
        .expect(&[("refused-call", refused)])
        .ends_with("max_send_sge is 2"));
    let posted = w.post(SEND);
    w.complete(Side::Send, 1, Status::NO_RECEIVE);
    w.call(|m, p| m.took_async_event(p, QP, Some("IBV_EVENT_QP_FATAL")));
    let kept = w.tell(|m, p| m.not_destroyed(p, "destroy", QP, Errno::INVALID));
    w.expect(&[
        ("failed-completion", posted),
        ("async-error", 0),
        ("refused-call", kept),
    ]);
}
