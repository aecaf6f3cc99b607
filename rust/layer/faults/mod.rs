// SPDX-License-Identifier: GPL-2.0

//! `ferrule run --faults`: noting the points at which a program can be made to fail, and failing
//! one of them.
//!
//! A *point* is a call of a verb from one call stack. The hooks offer each such call to this
//! module, with the kinds of fault that can strike there. These files in the run's directory join
//! it to the command:
//!
//! - `fault` says what to do, as `plan` describes. Without it, an offer costs one load.
//! - `points` gets a JSON object on a line for each point that is learned or struck (it has the
//!   member `point`), for a process that has too many points (`lost`), and for each process that
//!   uses the verbs (neither).
//! - `arrivals` gets the pid of each process that comes to the chosen point.
//! - `resume` appears when the command has made the device fail, which a process may have no right
//!   to do. The thread that came to the point waits for that.

mod address;
mod plan;
mod points;

pub(crate) use address::Destination;

use crate::{
    process::{self, files::File},
    run,
    sys::{self, *},
};
use core::{
    ffi::{c_int, CStr},
    ptr::null,
};
use plan::{Kind, Plan};
use points::Call;

const RESUME_POLL_NS: i64 = 2_000_000;

/// The errno with which a verb that creates an object fails when its device or process is full.
fn shortage(verb: &str) -> u32 {
    match verb {
        "ibv_create_comp_channel" | "rdma_create_event_channel" => EMFILE,
        _ => ENOMEM,
    }
}

/// Whether `verb`, which creates an object, is to fail. If so, `errno` is set.
///
/// A program that creates several in a loop has more to undo at the second call than at the first,
/// so both are points.
#[inline]
pub(crate) fn creation_fails(verb: &str) -> bool {
    plan::is_on()
        && offer(&Call {
            calls: 2,
            ..Call::new(verb, shortage(verb), &[Kind::Verb])
        })
        .is_some()
}

/// Whether `verb` is to fail with `errno`, which is then set.
#[inline]
fn verb_fails(verb: &str, errno: u32) -> bool {
    plan::is_on() && offer(&Call::new(verb, errno, &[Kind::Verb])).is_some()
}

/// Whether `verb` is to fail on an id of the RDMA CM. If so, `errno` is set.
#[inline]
pub(crate) fn cm_verb_fails(verb: &str) -> bool {
    if !plan::is_on() {
        return false;
    }
    match verb {
        "rdma_bind_addr" | "rdma_listen" => verb_fails(verb, EADDRINUSE),
        "rdma_resolve_addr" => verb_fails(verb, ENODEV),
        "rdma_resolve_route" | "rdma_connect" | "rdma_accept" => verb_fails(verb, ENOMEM),
        // The others end a connection, and a program can do nothing about their failure.
        _ => false,
    }
}

/// Whether `ibv_modify_qp` is to fail. If so, `errno` is set. The way down never does.
#[inline]
pub(crate) fn modify_fails(asked: &ibv_qp_attr, mask: u32) -> bool {
    if !plan::is_on() || mask & IBV_QP_STATE == 0 {
        return false;
    }
    let verb = "ibv_modify_qp";
    match asked.qp_state {
        IBV_QPS_INIT | IBV_QPS_RTS => verb_fails(verb, ENOMEM),
        // On RoCE this looks up the peer's MAC address, which may get no answer.
        IBV_QPS_RTR if mask & IBV_QP_AV != 0 => {
            offer(&Call::new(verb, ETIMEDOUT, &[Kind::Verb, Kind::Peer])).is_some()
        }
        _ => false,
    }
}

/// Whether `verb`, which posts to the send queue of `qp`, is to fail. A post leaves `errno` alone.
///
/// # Safety
///
/// `qp` and its context are valid.
#[inline]
pub(crate) unsafe fn send_fails(verb: &str, qp: *const ibv_qp) -> bool {
    use Kind::*;

    if !plan::is_on() {
        return false;
    }
    // SAFETY: By the contract, and a device's name is a C string.
    let (number, service, link) = unsafe {
        let name = (*(*(*qp).context).device).name.as_ptr();
        ((*qp).qp_num, (*qp).qp_type, CStr::from_ptr(name))
    };
    let kinds: &[Kind] = match service {
        IBV_QPT_RC | IBV_QPT_XRC_SEND => &[Verb, Request, Connection, Peer, Port, Device],
        _ => &[Verb, Request, Peer, Port, Device],
    };
    let call = Call {
        qp: Some((link, number)),
        ..Call::new(verb, ENOMEM, kinds)
    };
    process::keeping_errno(|| offer(&call)) == Some(Verb)
}

/// Whether `verb`, which posts receives, is to fail. A post leaves `errno` alone.
#[inline]
pub(crate) fn receive_fails(verb: &str) -> bool {
    plan::is_on() && process::keeping_errno(|| verb_fails(verb, ENOMEM))
}

/// Learns of `call`, or strikes if it is at the chosen point. Returns the kind that has struck.
#[cold]
fn offer(call: &Call<'_>) -> Option<Kind> {
    let struck = process::keeping_errno(|| {
        let plan = plan::read()?;
        points::note_process();
        match plan {
            Plan::Learn => {
                points::first_time(call)?.record(call);
                None
            }
            Plan::Strike(fault) => strike(call, &fault),
        }
    });
    if struck == Some(Kind::Verb) {
        process::set_errno(call.errno as c_int);
    }
    struck
}

fn strike(call: &Call<'_>, fault: &plan::Fault) -> Option<Kind> {
    if !call.kinds.contains(&fault.kind) {
        return None;
    }
    let point = points::first_time(call)?;
    if point.id != fault.point || !points::arrives_as(fault.arrival) {
        return None;
    }
    point.record(call);
    match fault.kind {
        Kind::Peer => die(),
        Kind::Request | Kind::Connection | Kind::Port | Kind::Device if call.qp.is_some() => {
            await_command();
        }
        // The hook brings it about.
        _ => {}
    }
    Some(fault.kind)
}

fn die() {
    let (pid, signal) = (u64::from(process::pid()), u64::from(SIGKILL));
    // SAFETY: The call takes only numbers.
    unsafe { sys::syscall(SYS_kill.into(), pid, signal) };
}

fn await_command() {
    let pause = timespec {
        tv_sec: 0,
        tv_nsec: RESUME_POLL_NS,
    };
    while File::open(run::path("resume").c_str()).is_none() {
        // SAFETY: `pause` is valid for the call. glibc's wrapper would be a cancellation point.
        unsafe { sys::syscall(SYS_nanosleep.into(), &raw const pause, null::<timespec>()) };
    }
}
