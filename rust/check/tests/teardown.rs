// SPDX-License-Identifier: GPL-2.0

//! The order of teardown, draining, and leaks.

use crate::world::*;
use check::{model::*, rules};

#[test]
fn the_right_order_has_no_finding() {
    let mut w = World::new();
    w.receive(2, at(64));
    w.post(SEND);
    w.sent(1);
    for object in [MR, QP, CQ, CHANNEL, PD, CONTEXT] {
        w.destroy(object);
    }
    w.tell(|m, p| m.exiting(p));
    w.expect(&[]);
}

#[test]
fn a_request_owns_its_region_until_it_is_polled() {
    let mut w = World::new();
    w.post(Send {
        signaled: false,
        ..SEND
    });
    w.wait();
    let released = w.destroy(MR);
    w.expect(&[("released-early", released)]);
    w.post(Send {
        id: 2,
        sges: &[],
        ..SEND
    });
    w.sent(2);
    w.expect(&[("released-in-use", released)]);
}

#[test]
fn releasing_is_harmless_if_the_queue_pair_goes_too() {
    let mut w = World::new();
    let posted = w.post(SEND);
    let released = w.destroy(MR);
    let stopped = w.modify(QpState::Error);
    w.sent(1);
    assert_ne!(posted, stopped);
    w.expect(&[("released-early", released), ("work-lost", stopped)]);
}

/// The driver says that the region of request 1 was released under it.
fn driver_reports_release(w: &mut World) {
    let case = Case {
        rule: &rules::RELEASED_IN_USE,
        qp: NUMBER,
        id: Some(1),
        bytes: Some(BYTES),
        what: "",
    };
    w.tell(|m, p| m.driver_found(p, [CONTEXT].into_iter(), &case));
}

#[test]
fn a_release_that_the_driver_saw_too_is_reported_once() {
    let mut w = World::new();
    w.post(SEND);
    let released = w.destroy(MR);
    driver_reports_release(&mut w);
    w.sent(1);
    w.expect(&[("released-early", released), ("released-in-use", released)]);
}

#[test]
fn a_release_that_is_heard_of_during_the_destroy_is_reported_once() {
    let mut w = World::new();
    w.post(SEND);
    let released = w.tell(|m, p| assert!(matches!(m.destroying(p, "destroy", MR), Ok(true))));
    driver_reports_release(&mut w);
    w.call(|m, p| m.destroyed(p, MR));
    w.sent(1);
    w.expect(&[("released-early", released), ("released-in-use", released)]);
}

#[test]
fn a_receives_region_matters_when_a_message_comes() {
    let mut w = World::new();
    w.receive(1, BYTES);
    let released = w.destroy(MR);
    w.expect(&[]);
    w.complete(Side::Receive, 1, Status::PROTECTION);
    w.expect(&[("released-in-use", released)]);
}

#[test]
fn a_refused_destroy_is_an_error_unless_it_is_repeated() {
    for (repeats, in_library) in [(false, false), (true, false), (false, true)] {
        let mut w = World::new();
        w.process.in_library = in_library;
        let refused = w.tell(|m, p| m.not_destroyed(p, "destroy", CQ, Errno::BUSY));
        assert!(w
            .expect(&[("refused-call", refused)])
            .ends_with("a queue pair still uses it"));
        w.destroy(QP);
        if repeats {
            w.destroy(CQ);
        }
        w.tell(|m, p| m.exiting(p));
        let error = [refused];
        w.expect_of(
            "destroy-order",
            if repeats || in_library { &[] } else { &error },
        );
    }
}

#[test]
fn a_destroyed_object_is_not_used_again() {
    let mut w = World::new();
    w.destroy(QP);
    let used = w.tell(|m, p| assert!(!m.using(p, "post", QP)));
    let twice = w.tell(|m, p| assert!(!m.destroying(p, "destroy", QP).unwrap()));
    w.model.forget(QP);
    w.tell(|m, p| assert!(m.using(p, "post", QP)));
    w.expect(&[("used-after-destroy", used), ("used-after-destroy", twice)]);
}

#[test]
fn closing_the_device_ends_what_is_left() {
    let mut w = World::new();
    for object in [MR, QP, CQ, CHANNEL, PD] {
        w.destroy(object);
    }
    let left = w.call(|m, p| m.created(p, Kind::Pd, Handle(1), Some(CONTEXT), &[]));
    w.destroy(CONTEXT);
    let used = w.tell(|m, p| assert!(!m.using(p, "dealloc", Handle(1))));
    w.expect(&[("leak", left), ("used-after-destroy", used)]);
}

#[test]
fn many_objects_from_one_site_are_a_leak_at_the_exit() {
    let (mut w, mut site) = (World::new(), 0);
    for number in 1..=16 {
        w.tell(|m, p| m.exiting(p));
        w.expect(&[]);
        site = w.call(|m, p| m.created(p, Kind::Ah, Handle(number), Some(CONTEXT), &[]));
    }
    w.tell(|m, p| m.exiting(p));
    w.expect(&[("leak", site); 16]);
}

#[test]
fn a_queue_pair_is_drained_before_it_is_destroyed() {
    let mut w = World::new();
    w.post(SEND);
    let destroyed = w.destroy(QP);
    w.destroy(MR);
    w.expect(&[("not-drained", destroyed)]);
}

#[test]
fn a_shared_queue_waits_for_the_last_wqe() {
    for waits in [true, false] {
        let (mut w, srq) = (World::new(), Handle(0x700));
        w.call(|m, p| m.created_srq(p, srq, CONTEXT, PD, (4, 1)));
        w.call(|m, p| {
            m.created_qp(
                p,
                QP,
                NewQp {
                    srq: Some(srq),
                    ..NEW_QP
                },
            )
        });
        w.modify(QpState::Rtr);
        if waits {
            w.model.last_wqe_reached(QP);
        }
        let early = [("not-drained", w.destroy(QP))];
        w.expect(if waits { &[] } else { &early });
    }
}

#[test]
fn a_cq_is_polled_before_its_queue_pair_is_used_again() {
    for (sends, flushes, polls, is_stale) in [
        (true, false, false, true),
        (true, false, true, false),
        (false, true, false, true),
        (false, false, false, false),
    ] {
        let mut w = World::new();
        w.receive(
            2,
            Sge {
                address: BYTES.address + 1024,
                ..BYTES
            },
        );
        if sends {
            w.post(SEND);
        }
        if flushes {
            w.modify(QpState::Error);
        }
        let reset = [w.modify(QpState::Reset)];
        if polls {
            w.tell(|m, p| m.polled(p, CQ, true));
        }
        w.modify(QpState::Init);
        w.expect_of("stale-completion", if is_stale { &reset } else { &[] });
    }
}
