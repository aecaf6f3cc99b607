// SPDX-License-Identifier: GPL-2.0

//! Posting lists of requests.

use super::{contexts::provider, failure, handle, optional, tell_ledger, EINVAL};
use crate::{faults, sanitizers, state, sys::*};
use alloc::vec::Vec;
use check::model::{self, Errno, Handle, NoMemory, Opcode, Send, Sge, Ticket};
use core::{ffi::c_int, iter::once, ptr::null_mut, slice};

/// More SGEs than any device takes. A request with more is refused before its list is read.
const MAX_SGES: usize = 1024;

pub(super) fn push<T>(list: &mut Vec<T>, item: T) -> model::Result {
    list.try_reserve(1).map_err(|_| NoMemory)?;
    list.push(item);
    Ok(())
}

const _: () = assert!(size_of::<Sge>() == size_of::<ibv_sge>());

/// # Safety
///
/// `list` has `count` SGEs for as long as the result is used, unless that is none or far too many.
pub(super) unsafe fn read_sges<'a>(list: *const ibv_sge, count: usize) -> &'a [Sge] {
    if list.is_null() || count == 0 || count > MAX_SGES {
        return &[];
    }
    // SAFETY: By the contract, and the two types have one layout.
    unsafe { slice::from_raw_parts(list.cast(), count) }
}

/// A send request, whose SGEs stay where the program or its builder has them.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub(super) id: u64,
    pub(super) opcode: Opcode,
    pub(super) flags: u32,
    pub(super) sges: &'a [Sge],
    pub(super) remote_address: u64,
    pub(super) rkey: u32,
    pub(super) names: [Option<Handle>; 2],
    /// Whether it is a datagram without an address handle.
    pub(super) unaddressed: bool,
}

impl Request<'_> {
    pub(super) fn new(id: u64, opcode: Opcode, flags: u32) -> Self {
        let (sges, names) = (&[], [None; 2]);
        Self {
            id,
            opcode,
            flags,
            sges,
            remote_address: 0,
            rkey: 0,
            names,
            unaddressed: false,
        }
    }

    pub(super) fn bind(id: u64, flags: u32, window: *const ibv_mw, to: &ibv_mw_bind_info) -> Self {
        let names = [optional(window), optional(to.mr)];
        Self {
            names,
            ..Self::new(id, Opcode::Bind(to.length), flags)
        }
    }

    /// # Safety
    ///
    /// `wr` is a valid request, for a UD queue pair if `datagram`.
    unsafe fn read(wr: *const ibv_send_wr, datagram: bool) -> Self {
        // SAFETY: By the contract. The opcode and the queue pair say what the unions hold.
        unsafe {
            let (id, flags) = ((*wr).wr_id, (*wr).send_flags);
            let opcode = match (*wr).opcode {
                IBV_WR_SEND | IBV_WR_SEND_WITH_IMM | IBV_WR_SEND_WITH_INV => Opcode::Send,
                IBV_WR_RDMA_WRITE | IBV_WR_RDMA_WRITE_WITH_IMM => Opcode::Write,
                IBV_WR_RDMA_READ => Opcode::Read,
                IBV_WR_ATOMIC_CMP_AND_SWP | IBV_WR_ATOMIC_FETCH_AND_ADD => Opcode::Atomic,
                IBV_WR_BIND_MW => {
                    let bind = &(*wr).__bindgen_anon_2.bind_mw;
                    return Self::bind(id, flags, bind.mw, &bind.bind_info);
                }
                _ => return Self::new(id, Opcode::Other, flags),
            };
            let mut request = Self::new(id, opcode, flags);
            request.sges = read_sges((*wr).sg_list, (*wr).num_sge as usize);
            request.remote_address = (*wr).wr.atomic.remote_addr;
            request.rkey = match opcode {
                Opcode::Atomic => (*wr).wr.atomic.rkey,
                _ => (*wr).wr.rdma.rkey,
            };
            if datagram && opcode == Opcode::Send {
                request.address_to((*wr).wr.ud.ah);
            }
            request
        }
    }

    pub(super) fn address_to(&mut self, ah: *const ibv_ah) {
        (self.names[0], self.unaddressed) = (optional(ah), ah.is_null());
    }

    fn as_send(&self) -> Send<'_> {
        Send {
            id: self.id,
            opcode: self.opcode,
            signaled: self.flags & IBV_SEND_SIGNALED != 0,
            fence: self.flags & IBV_SEND_FENCE != 0,
            inline: self.flags & IBV_SEND_INLINE != 0,
            sges: self.sges,
            remote_address: self.remote_address,
            names: self.names,
        }
    }
}

/// The leading requests of a list that the model has recorded, and that the provider may be given.
pub(super) struct Admitted {
    qp: Handle,
    /// The ticket of the first, which the others follow.
    first: Option<Ticket>,
    count: usize,
    /// What the next request fails with, unless all were admitted.
    pub(super) refusal: Option<Errno>,
}

impl Admitted {
    /// `None` if the model is no longer fed.
    pub(super) fn new<'a>(
        verb: &str,
        qp: Handle,
        requests: impl Iterator<Item = Request<'a>> + Clone,
    ) -> Option<Self> {
        state::tell(|state| {
            let (model, recorder) = (&mut state.model, &mut state.recorder);
            let mut admitted = Self {
                qp,
                first: None,
                count: 0,
                refusal: None,
            };
            for request in requests.clone() {
                let mut objects = request.names.iter().flatten().chain([&qp]);
                if request.unaddressed {
                    model.lacking(recorder, verb);
                }
                if request.unaddressed
                    || !objects.all(|object| model.using(recorder, verb, *object))
                    || !model.locking(recorder, verb, qp)
                {
                    admitted.refusal = Some(Errno::INVALID);
                    break;
                }
                let Some(ticket) = model.posting_send(recorder, qp, &request.as_send())? else {
                    admitted.refusal = Some(Errno::NO_MEMORY);
                    break;
                };
                admitted.first.get_or_insert(ticket);
                admitted.count += 1;
            }
            tell_ledger(model, recorder, |ledger, call| {
                admitted.lend(ledger, call, requests)
            });
            Ok(admitted)
        })
    }

    /// Tells a sanitizer's ledger of those `requests` that were admitted.
    fn lend<'a>(
        &self,
        ledger: &mut sanitizers::Ledger,
        call: sanitizers::Call<'_>,
        requests: impl Iterator<Item = Request<'a>> + Clone,
    ) -> model::Result {
        let Some(first) = self.first else {
            return Ok(());
        };
        let requests = requests.take(self.count).enumerate();
        let signaled = (requests.clone()).filter(|(_, request)| request.as_send().signaled);
        let last_signaled = signaled.last().map(|(index, _)| index);
        for (index, request) in requests {
            let (post, awaited) = ((self.qp, first.after(index)), Some(index) <= last_signaled);
            ledger.sending(call, post, &request.as_send(), request.rkey, awaited)?;
        }
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.count
    }

    /// Only the first `posted` have been posted, because `culprit` was refused.
    pub(super) fn failed(&self, posted: usize, culprit: Option<Request<'_>>, errno: Errno) {
        state::note(|model, recorder| {
            if let Some(first) = self.first {
                for index in (posted..self.count).rev() {
                    model.withdraw_send(self.qp, first.after(index));
                    sanitizers::note(|ledger| ledger.withdraw_send(self.qp, first.after(index)));
                }
            }
            if let Some(culprit) = culprit {
                model.refused_send(recorder, self.qp, &culprit.as_send(), errno);
            }
        });
    }

    /// Fails the call for the first of `requests` that was not admitted, and returns its result.
    /// Providers leave `errno` alone, so setting it would hide a program that looks there.
    pub(super) fn refuse<'a>(
        &self,
        posted: usize,
        mut requests: impl Iterator<Item = Request<'a>>,
        errno: Errno,
    ) -> c_int {
        self.failed(posted, requests.nth(self.count), errno);
        errno.0
    }
}

/// The members of a linked list.
fn members<T>(
    first: *mut T,
    next: impl Fn(*mut T) -> *mut T + Clone,
) -> impl Iterator<Item = *mut T> + Clone {
    let some = |member: *mut T| (!member.is_null()).then_some(member);
    core::iter::successors(some(first), move |member| some(next(*member)))
}

/// Copies of the first `count` requests, as a list of their own. The program's may be read-only.
///
/// # Safety
///
/// `all` gives valid requests.
unsafe fn shortened(
    all: impl Iterator<Item = *mut ibv_send_wr>,
    count: usize,
) -> model::Result<Vec<ibv_send_wr>> {
    let mut copies = Vec::new();
    for wr in all.take(count) {
        // SAFETY: By the contract.
        push(&mut copies, unsafe { *wr })?;
    }
    let mut next = null_mut();
    for copy in copies.iter_mut().rev() {
        copy.next = core::mem::replace(&mut next, copy);
    }
    Ok(copies)
}

pub(super) unsafe extern "C" fn post_send(
    qp: *mut ibv_qp,
    first: *mut ibv_send_wr,
    bad: *mut *mut ibv_send_wr,
) -> c_int {
    // Some providers let a program do without it, but it says how many requests were posted.
    let mut unwanted = null_mut();
    let bad = if bad.is_null() {
        &raw mut unwanted
    } else {
        bad
    };
    // SAFETY: The verb's contract.
    unsafe {
        if faults::send_fails("ibv_post_send", qp) {
            *bad = first;
            return ENOMEM as c_int;
        }
        let post = |list| {
            let result = provider!((*qp).context, ops.post_send(qp, list, bad));
            super::waits::stir();
            result
        };
        let all = || members(first, |wr: *mut ibv_send_wr| (*wr).next);
        let datagram = (*qp).qp_type == IBV_QPT_UD;
        let requests = || all().map(|wr| Request::read(wr, datagram));
        let Some(admitted) = Admitted::new("ibv_post_send", handle(qp), requests()) else {
            return post(first);
        };

        let count = admitted.len();
        let mut copies = Vec::new();
        if admitted.refusal.is_some() {
            copies = shortened(all(), count).unwrap_or_default();
        }
        let list = match admitted.refusal {
            None => first,
            Some(errno) if copies.is_empty() => {
                *bad = first;
                return admitted.refuse(0, requests(), errno);
            }
            Some(_) => copies.as_mut_ptr(),
        };
        let result = post(list);
        if result != 0 {
            let errno = failure(result);
            let posted = members(list, |wr| (*wr).next).position(|wr| wr == *bad);
            // With no request to blame, the doorbell has failed after all were queued.
            let posted = posted.unwrap_or(if bad.read().is_null() { count } else { 0 });
            *bad = all().nth(posted).unwrap_or(*bad);
            admitted.failed(posted, requests().nth(posted), errno);
            return result;
        }
        admitted.refusal.map_or(0, |errno| {
            *bad = all().nth(count).unwrap_or(first);
            admitted.refuse(count, requests(), errno)
        })
    }
}

pub(super) unsafe extern "C" fn bind_mw(
    qp: *mut ibv_qp,
    window: *mut ibv_mw,
    bind: *mut ibv_mw_bind,
) -> c_int {
    // SAFETY: The verb's contract.
    let request = unsafe {
        Request::bind(
            (*bind).wr_id,
            (*bind).send_flags,
            window,
            &(*bind).bind_info,
        )
    };
    let admitted = Admitted::new("ibv_bind_mw", handle(qp), once(request));
    if let Some(
        admitted @ Admitted {
            refusal: Some(errno),
            ..
        },
    ) = &admitted
    {
        return admitted.refuse(0, once(request), *errno);
    }
    // SAFETY: The verb's contract.
    let result = unsafe { provider!((*window).context, ops.bind_mw(qp, window, bind)) };
    super::waits::stir();
    match admitted {
        Some(admitted) if result != 0 => admitted.failed(0, Some(request), failure(result)),
        _ => {}
    }
    result
}

/// Has `post` post a list of receives to `queue`.
///
/// # Safety
///
/// As for `ibv_post_recv`.
unsafe fn post_receives(
    verb: &str,
    queue: Handle,
    first: *mut ibv_recv_wr,
    bad: *mut *mut ibv_recv_wr,
    post: impl FnOnce(*mut *mut ibv_recv_wr) -> c_int,
) -> c_int {
    // SAFETY: By the contract.
    unsafe {
        let mut unwanted = null_mut();
        let bad = if bad.is_null() {
            &raw mut unwanted
        } else {
            bad
        };
        if faults::receive_fails(verb) {
            *bad = first;
            return ENOMEM as c_int;
        }
        let from = |start| members(start, |wr: *mut ibv_recv_wr| (*wr).next);
        let sges = |wr: *mut ibv_recv_wr| read_sges((*wr).sg_list, (*wr).num_sge as usize);
        let may = state::record(|model, recorder| {
            if !model.using(recorder, verb, queue) {
                return Ok(false);
            }
            for wr in from(first) {
                model.posting_receive(recorder, queue, (*wr).wr_id, sges(wr))?;
                tell_ledger(model, recorder, |ledger, call| {
                    ledger.receiving(call, queue, (*wr).wr_id, sges(wr))
                });
            }
            Ok(true)
        });
        if may == Some(false) {
            *bad = first;
            return EINVAL;
        }
        let result = post(bad);
        if result != 0 && !first.is_null() {
            let errno = failure(result);
            let culprit = from(first).find(|wr| *wr == *bad).unwrap_or(first);
            state::record(|model, recorder| {
                for wr in from(culprit) {
                    model.withdraw_receive(queue, (*wr).wr_id);
                    sanitizers::note(|ledger| ledger.withdraw_receive(queue, (*wr).wr_id));
                }
                model.refused_receive(recorder, queue, (*culprit).wr_id, sges(culprit), errno);
                Ok(())
            });
        }
        result
    }
}

pub(super) unsafe extern "C" fn post_recv(
    qp: *mut ibv_qp,
    first: *mut ibv_recv_wr,
    bad: *mut *mut ibv_recv_wr,
) -> c_int {
    // SAFETY: The verb's contract.
    unsafe {
        let post = |bad| provider!((*qp).context, ops.post_recv(qp, first, bad));
        post_receives("ibv_post_recv", handle(qp), first, bad, post)
    }
}

pub(super) unsafe extern "C" fn post_srq_recv(
    srq: *mut ibv_srq,
    first: *mut ibv_recv_wr,
    bad: *mut *mut ibv_recv_wr,
) -> c_int {
    // SAFETY: The verb's contract.
    unsafe {
        let post = |bad| provider!((*srq).context, ops.post_srq_recv(srq, first, bad));
        post_receives("ibv_post_srq_recv", handle(srq), first, bad, post)
    }
}
