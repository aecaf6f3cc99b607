// SPDX-License-Identifier: GPL-2.0

//! Objects that are missing, foreign or forgotten, and the extended verbs' sections.

use crate::world::*;
use check::{model::*, rules};

const OTHER: Handle = Handle(0x1000);

#[test]
fn an_object_is_not_null() {
    let mut w = World::new();
    let called = w.tell(|m, p| m.lacking(p, "verb"));
    w.expect(&[("null-object", called)]);
}

#[test]
fn the_parts_of_an_object_are_of_one_context() {
    let (mut w, cq, unknown) = (World::new(), Handle(0x1400), Handle(9));
    w.call(|m, p| m.opened(p, OTHER, Limits::default()));
    w.call(|m, p| m.created_cq(p, cq, OTHER, None, 1));
    w.tell(|m, p| m.combining(p, "create", &[CONTEXT, PD, unknown, CQ].map(Some)));
    let mixed = w.tell(|m, p| m.combining(p, "create", &[Some(PD), None, Some(cq)]));
    w.expect(&[("wrong-context", mixed)]);
}

#[test]
fn what_librdmacm_made_is_for_it_to_destroy() {
    for by_library in [true, false] {
        let mut w = World::new();
        w.process.in_library = true;
        w.call(|m, p| m.opened(p, OTHER, Limits::default()));
        w.recreate(NEW_QP);
        w.process.in_library = by_library;
        w.destroy(QP);
        let closed = [("not-owned", w.destroy(OTHER))];
        w.expect(if by_library { &[] } else { &closed });
    }
}

#[test]
fn any_busy_object_must_be_destroyed_again() {
    let (mut w, window) = (World::new(), Handle(0x700));
    w.call(|m, p| m.created(p, Kind::Window, window, Some(CONTEXT), &[Some(PD)]));
    w.post(Send {
        opcode: Opcode::Bind(1),
        sges: &[],
        names: [Some(window), Some(MR)],
        ..SEND
    });
    let bound = w.tell(|m, p| m.not_destroyed(p, "dereg", MR, Errno::INVALID));
    let attached = w.tell(|m, p| m.not_destroyed(p, "destroy", QP, Errno::BUSY));
    w.tell(|m, p| m.not_destroyed(p, "dealloc", window, Errno::INVALID));
    w.tell(|m, p| m.exiting(p));
    let text = w.expect_of("destroy-order", &[bound, attached]);
    assert!(text.contains("a memory window still") && text.contains("a multicast group still"));
}

#[test]
fn what_is_left_after_a_teardown_is_a_leak() {
    let mut w = World::new();
    for object in [MR, QP, CQ, CHANNEL] {
        w.destroy(object);
    }
    w.tell(|m, p| m.exiting(p));
    assert!(w.expect(&[("leak", 0)]).starts_with("a PD"));
}

#[test]
fn an_object_whose_siblings_went_is_a_leak() {
    let (mut w, mut site) = (World::new(), 0);
    for number in 1..=2 {
        site = w.call(|m, p| m.created(p, Kind::Ah, Handle(number), Some(CONTEXT), &[]));
    }
    w.destroy(Handle(1));
    w.tell(|m, p| m.exiting(p));
    w.expect(&[("leak", site)]);
}

#[test]
fn a_child_leaks_nothing_of_its_parents() {
    let mut w = World::new();
    w.destroy(QP);
    w.model.forked();
    w.tell(|m, p| m.exiting(p));
    w.expect(&[]);
}

#[test]
fn a_process_waits_for_its_last_request() {
    for ends_at_once in [true, false] {
        let mut w = World::new();
        let lost = [w.post(SEND)];
        if !ends_at_once {
            w.wait();
        }
        w.tell(|m, p| m.succeeding(p));
        w.expect_of("work-lost", if ends_at_once { &lost } else { &[] });
    }
}

#[test]
fn a_buffer_outlasts_its_requests() {
    let mut w = World::new();
    w.tell(|m, p| m.freeing(p, MR));
    w.post(SEND);
    let sending = w.tell(|m, p| m.freeing(p, MR));
    w.sent(1);
    w.receive(2, at(64));
    let receiving = w.tell(|m, p| m.freeing(p, MR));
    w.modify(QpState::Error);
    w.tell(|m, p| m.freeing(p, MR));
    w.expect(&[("freed-in-use", sending), ("freed-in-use", receiving)]);
}

#[test]
fn fork_is_prepared_for_before_any_registration() {
    let mut w = World::default();
    w.tell(|m, p| m.preparing_for_fork(p));
    w.call(|m, p| m.registered(p, MR, REGION));
    let late = w.tell(|m, p| m.preparing_for_fork(p));
    w.expect(&[("late-fork-init", late)]);
}

#[test]
fn a_completion_may_outlast_its_queue_pair() {
    let stray = |qp| Completion {
        qp,
        id: 1,
        status: Status::FLUSHED,
        side: Side::Send,
    };
    for resets in [true, false] {
        let mut w = World::new();
        w.tell(|m, p| m.completed(p, CQ, stray(NUMBER)));
        w.receive(1, BYTES);
        let end = if resets {
            w.modify(QpState::Reset)
        } else {
            w.destroy(QP)
        };
        w.tell(|m, p| m.completed(p, CQ, stray(NUMBER + 1)));
        w.expect(&[]);
        w.tell(|m, p| m.completed(p, CQ, stray(NUMBER)));
        w.expect(&[("stale-completion", end)]);
    }
}

#[test]
fn receives_are_drained_if_their_cq_lives_on() {
    let mut w = World::new();
    w.receive(1, BYTES);
    let destroyed = w.destroy(QP);
    w.expect(&[]);
    w.spin();
    w.expect(&[("not-drained", destroyed)]);
}

#[test]
fn a_refused_peer_is_traced_to_the_region() {
    let mut w = World::new();
    let refuse = |w: &mut World, bytes| {
        let case = Case {
            rule: &rules::PEER_REFUSED,
            qp: NUMBER,
            id: None,
            bytes,
            what: "",
        };
        w.tell(|m, p| m.driver_found(p, [CONTEXT].into_iter(), &case));
    };
    let rights = w.modify(QpState::Init);
    refuse(&mut w, None);
    let registered = w.call(|m, p| m.registered(p, MR, REGION));
    refuse(&mut w, Some(BYTES));
    let destroyed = w.destroy(MR);
    refuse(&mut w, Some(BYTES));
    w.expect_of("peer-refused", &[rights, registered, destroyed]);
}

#[test]
fn a_section_is_begun_and_ended_once() {
    let mut w = World::new();
    w.tell(|m, p| assert!(m.locking(p, "start", CQ)));
    w.call(|m, p| m.entered(p, "start", CQ));
    let twice = w.tell(|m, p| assert!(!m.locking(p, "start", CQ)));
    w.process.thread = 1;
    w.tell(|m, p| assert!(m.locking(p, "start", CQ) && m.continuing(p, "next", CQ)));
    w.tell(|m, p| assert!(m.leaving(p, "end", CQ)));
    let extra = w.tell(|m, p| assert!(!m.leaving(p, "end", CQ)));
    let open = w.call(|m, p| m.entered(p, "start", QP));
    w.wait();
    w.expect(&[
        ("unpaired-call", twice),
        ("unpaired-call", extra),
        ("stall", open),
    ]);
}

#[test]
fn an_extended_call_is_asked_for() {
    let mut w = World::new();
    let called = w.tell(|m, p| m.not_requested(p, "read", "FLAG", CQ));
    w.expect(&[("not-requested", called)]);
}

#[test]
fn the_receives_of_xrc_complete_on_their_queues_cq() {
    let (mut w, srq) = (World::new(), Handle(0x700));
    w.call(|m, p| m.created_srq(p, srq, CONTEXT, PD, (4, 1)));
    w.call(|m, _| m.made_xrc(srq, CQ));
    for status in [Status::SUCCESS, Status::LENGTH] {
        let posted = [(
            "failed-completion",
            w.call(|m, p| m.posting_receive(p, srq, 5, &[BYTES])),
        )];
        let completion = Completion {
            qp: 99,
            id: 5,
            status,
            side: Side::Receive,
        };
        w.tell(|m, p| assert_eq!(m.completed(p, CQ, completion), Some(Side::Receive)));
        w.expect(if status == Status::LENGTH {
            &posted
        } else {
            &[]
        });
    }
}

#[test]
fn shared_receives_count_if_they_have_one_cq() {
    for second_cq in [CQ, OTHER] {
        let (mut w, srq) = (World::new(), Handle(0x700));
        let small = [(
            "cq-too-small",
            w.call(|m, p| m.created_cq(p, CQ, CONTEXT, None, 2)),
        )];
        w.call(|m, p| m.created_srq(p, srq, CONTEXT, PD, (4, 1)));
        w.call(|m, p| m.posting_receive(p, srq, 0, &[]));
        for cq in [CQ, second_cq] {
            w.recreate(NewQp {
                srq: Some(srq),
                recv_cq: Some(cq),
                ..NEW_QP
            });
        }
        for id in 1..3 {
            w.call(|m, p| m.posting_receive(p, srq, id, &[]));
        }
        w.expect(if second_cq == CQ { &small } else { &[] });
    }
}
