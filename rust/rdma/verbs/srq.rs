// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use super::{
    chain::post_receives,
    cq,
    upcall::{Common, Consumer, Queue, Target},
    CqOps, Device, Object, Pd, RecvChain, Upcall, User,
};
use crate::base::unsupported;
use bindings::{ib_recv_wr, ib_srq, ib_srq_attr, ib_srq_attr_mask, ib_udata, ib_xrcd};
use kernel::{
    error::{from_result, VTABLE_DEFAULT_ERROR},
    prelude::*,
    sync::Arc,
};

/// The size and limit of a shared receive queue.
#[derive(Clone, Copy)]
pub struct SrqAttributes {
    /// How many requests it holds.
    pub max_wr: u32,
    /// How many SGEs a request may have.
    pub max_sge: u32,
    /// An event is raised when fewer requests than this are left; zero if none is asked for.
    pub limit: u32,
}

/// The [`SrqAttributes`] that one `modify_srq` sets.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct SrqChange {
    pub max_wr: Option<u32>,
    pub limit: Option<u32>,
}

/// The verbs of shared receive queues. All but `post_srq` may sleep.
///
/// A driver without such queues gives only `()` for both types. One with them may leave out
/// `modify_srq`, and XRC.
#[vtable]
pub trait SrqOps: CqOps {
    /// The driver's data for a queue, which is destroyed by dropping it.
    type Srq: Send + Sync;

    /// The driver's data for an XRC domain, likewise.
    type Xrcd: Send + Sync;

    /// Creates an XRC domain.
    fn create_xrcd(&self) -> Result<Self::Xrcd> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Lets the targets of `domain` fill a new queue, and complete in `cq`. Returns the number by
    /// which their peers name it.
    fn join_xrcd(&self, _srq: &mut Self::Srq, _domain: &Self::Xrcd, _cq: &Self::Cq) -> Result<u32> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Creates a queue of at least the given size.
    fn create_srq(
        _pd: &Pd<Self>,
        _attributes: SrqAttributes,
        _upcall: Arc<Upcall>,
        _user: Option<User<'_, Self::Context>>,
    ) -> Result<Self::Srq> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Makes the whole change, or none of it.
    fn modify_srq(
        _srq: &Self::Srq,
        _change: SrqChange,
        _user: Option<User<'_, Self::Context>>,
    ) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Reports the actual size and limit.
    fn query_srq(_srq: &Self::Srq) -> SrqAttributes {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Adds a kernel user's requests, with no others among them. Any context.
    fn post_srq(_srq: &Self::Srq, _chain: RecvChain<'_>) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }
}

type Srq<T> = Object<ib_srq, Queue<<T as SrqOps>::Srq>>;

/// # Safety
///
/// `raw` is a shared receive queue of a `Device<T>` that is not destroyed during `'a`.
pub(super) unsafe fn data<'a, T: SrqOps>(raw: *mut ib_srq) -> &'a T::Srq {
    // SAFETY: The caller guarantees it.
    &unsafe { Srq::<T>::from_raw(raw) }.data
}

pub(super) type Xrcd<T> = Object<ib_xrcd, <T as SrqOps>::Xrcd>;

pub(super) fn add_ops<T: SrqOps>(ops: &mut bindings::ib_device_ops) {
    if T::HAS_CREATE_XRCD {
        ops.size_ib_xrcd = Xrcd::<T>::SIZE;
        ops.alloc_xrcd = Some(Callbacks::<T>::create_xrcd);
        ops.dealloc_xrcd = Some(Callbacks::<T>::destroy_xrcd);
    }
    if T::HAS_CREATE_SRQ {
        ops.size_ib_srq = Srq::<T>::SIZE;
        ops.create_srq = Some(Callbacks::<T>::create);
        ops.destroy_srq = Some(Callbacks::<T>::destroy);
        ops.query_srq = Some(Callbacks::<T>::query);
        ops.post_srq_recv = Some(Callbacks::<T>::post);
    }
    if T::HAS_MODIFY_SRQ {
        ops.modify_srq = Some(Callbacks::<T>::modify);
    }
}

struct Callbacks<T>(T);

/// The core calls each of these with the arguments that `struct ib_device_ops` describes, on a
/// queue or domain of a `Device<T>`, `create` first and `destroy` last. That is their safety requirement.
#[allow(clippy::missing_safety_doc)]
impl<T: SrqOps> Callbacks<T> {
    unsafe extern "C" fn create(
        raw: *mut ib_srq,
        init: *mut bindings::ib_srq_init_attr,
        udata: *mut ib_udata,
    ) -> c_int {
        // SAFETY: The arguments are valid, and nothing else uses the queue yet. `common` is
        // dropped on failure or by `destroy`.
        from_result(|| unsafe {
            let xrc = T::HAS_JOIN_XRCD && (*init).srq_type == bindings::IB_SRQT_XRC;
            if !xrc && (*init).srq_type != bindings::IB_SRQT_BASIC {
                return Err(unsupported());
            }
            let (pd, attr) = (Pd::<T>::from_raw((*raw).pd), &raw mut (*init).attr);
            let common = Common::new(&**pd.device(), Target::Srq(raw), Consumer::of(udata))?;
            let wanted = SrqAttributes {
                max_wr: (*attr).max_wr,
                max_sge: (*attr).max_sge,
                limit: (*attr).srq_limit,
            };
            let user = User::new(udata, &common.offers);
            let mut data = T::create_srq(pd, wanted, common.upcall.clone(), user)?;
            if xrc {
                // The core has filled this part of the union, and holds both objects.
                let (cq, names) = ((*raw).ext.cq, &mut (*raw).ext.__bindgen_anon_1.xrc);
                let domain = Some(names.xrcd)
                    .filter(|xrcd| !xrcd.is_null())
                    .ok_or(EINVAL)?;
                let (domain, cq) = (Xrcd::<T>::from_raw(domain), cq::data::<T>(cq));
                names.srq_num = pd.device().join_xrcd(&mut data, domain, cq)?;
            }
            Srq::<T>::init(raw, Queue { data, common });
            Ok(Self::query(raw, attr))
        })
    }

    unsafe extern "C" fn destroy(raw: *mut ib_srq, _: *mut ib_udata) -> c_int {
        // SAFETY: This is the queue's last use.
        drop(unsafe { Srq::<T>::take(raw) });
        0
    }

    unsafe extern "C" fn create_xrcd(raw: *mut ib_xrcd, _: *mut ib_udata) -> c_int {
        // SAFETY: The core allocated `size_ib_xrcd` bytes and set the device.
        from_result(|| unsafe {
            Xrcd::<T>::init(raw, Device::<T>::from_raw((*raw).device).create_xrcd()?);
            Ok(0)
        })
    }

    unsafe extern "C" fn destroy_xrcd(raw: *mut ib_xrcd, _: *mut ib_udata) -> c_int {
        // SAFETY: This is the domain's last use.
        drop(unsafe { Xrcd::<T>::take(raw) });
        0
    }

    unsafe extern "C" fn modify(
        raw: *mut ib_srq,
        attr: *mut ib_srq_attr,
        ib_srq_attr_mask(mask): ib_srq_attr_mask,
        udata: *mut ib_udata,
    ) -> c_int {
        const MAX_WR: u32 = ib_srq_attr_mask::IB_SRQ_MAX_WR.0;
        const LIMIT: u32 = ib_srq_attr_mask::IB_SRQ_LIMIT.0;
        // SAFETY: The queue is alive, and the fields that `mask` names are set.
        from_result(|| unsafe {
            if mask & !(MAX_WR | LIMIT) != 0 {
                return Err(EINVAL);
            }
            let srq = Srq::<T>::from_raw(raw);
            let change = SrqChange {
                max_wr: (mask & MAX_WR != 0).then(|| (*attr).max_wr),
                limit: (mask & LIMIT != 0).then(|| (*attr).srq_limit),
            };
            T::modify_srq(&srq.data, change, User::new(udata, &srq.common.offers))?;
            Ok(0)
        })
    }

    unsafe extern "C" fn query(raw: *mut ib_srq, attr: *mut ib_srq_attr) -> c_int {
        // SAFETY: The queue is alive and `attr` is writable.
        unsafe {
            let actual = T::query_srq(data::<T>(raw));
            attr.write(ib_srq_attr {
                max_wr: actual.max_wr,
                max_sge: actual.max_sge,
                srq_limit: actual.limit,
            });
        }
        0
    }

    unsafe extern "C" fn post(
        raw: *mut ib_srq,
        wr: *const ib_recv_wr,
        bad: *mut *const ib_recv_wr,
    ) -> c_int {
        // SAFETY: The queue is alive, and the other arguments are passed on as they came.
        unsafe { post_receives(wr, bad, |chain| T::post_srq(data::<T>(raw), chain)) }
    }
}
