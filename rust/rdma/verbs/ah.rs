// SPDX-License-Identifier: GPL-2.0

//! Addresses and address handles.

use super::{device::PORT, user::Offers, Address, Object, Pd, Provider, User};
use bindings::{ib_ah, ib_udata, rdma_ah_attr};
use core::net::{IpAddr, Ipv6Addr};
use kernel::{error::from_result, prelude::*};

pub(super) fn gid_to_ip(gid: &bindings::ib_gid) -> IpAddr {
    // SAFETY: Every member of the union covers the same 16 initialised bytes.
    Ipv6Addr::from(unsafe { gid.raw }).to_canonical()
}

impl Address {
    /// # Safety
    ///
    /// `attr` has passed the core's checks for a RoCE port, which holds its source GID.
    pub(super) unsafe fn from_raw(attr: &rdma_ah_attr) -> Result<Self> {
        let grh = &attr.grh;
        // SAFETY: The caller guarantees it.
        let sgid = unsafe { grh.sgid_attr.as_ref() }.ok_or(EINVAL)?;
        let mut is_own = false;
        // SAFETY: The source GID is held, and on a RoCE port the union holds a MAC address.
        let (ifindex, mac) = unsafe {
            let ifindex = bindings::rdma_gid_ifindex(sgid, &grh.dgid, &mut is_own);
            (ifindex, attr.__bindgen_anon_1.roce.dmac)
        };
        if ifindex == 0 {
            return Err(ENODEV);
        }
        Ok(Self {
            source: gid_to_ip(&sgid.gid),
            dest: gid_to_ip(&grh.dgid),
            ifindex,
            is_own,
            hop_limit: grh.hop_limit,
            traffic_class: grh.traffic_class,
            flow_label: grh.flow_label & 0xf_ffff,
            service_level: attr.sl,
            gid_index: grh.sgid_index,
            static_rate: attr.static_rate,
            dest_mac: mac,
        })
    }

    pub(super) fn to_raw(self) -> rdma_ah_attr {
        let mut attr = rdma_ah_attr {
            sl: self.service_level,
            static_rate: self.static_rate,
            port_num: PORT,
            ah_flags: bindings::IB_AH_GRH as u8,
            type_: bindings::RDMA_AH_ATTR_TYPE_ROCE,
            ..Default::default()
        };
        attr.__bindgen_anon_1.roce.dmac = self.dest_mac;
        attr.grh.dgid.raw = match self.dest {
            IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
            IpAddr::V6(ip) => ip.octets(),
        };
        attr.grh.flow_label = self.flow_label;
        attr.grh.sgid_index = self.gid_index;
        attr.grh.hop_limit = self.hop_limit;
        attr.grh.traffic_class = self.traffic_class;
        attr
    }
}

/// The verbs of address handles.
///
/// A kernel user's handle needs nothing of the driver: its requests carry the [`Address`].
#[vtable]
pub trait AhOps: Provider {
    /// The driver's data for a process's handle, which is destroyed by dropping it.
    type Ah: Send + Sync;

    /// Creates a handle for a process. It and the drop may sleep.
    fn create_ah(pd: &Pd<Self>, address: &Address, user: User<'_>) -> Result<Self::Ah>;
}

type Ah<T> = Object<ib_ah, (Address, Option<<T as AhOps>::Ah>)>;

/// # Safety
///
/// `raw` is an address handle of a `Device<T>` that is not destroyed during `'a`.
pub(super) unsafe fn address<'a, T: AhOps>(raw: *mut ib_ah) -> &'a Address {
    // SAFETY: The caller guarantees it.
    let (address, _) = &**unsafe { Ah::<T>::from_raw(raw) };
    address
}

pub(super) fn add_ops<T: AhOps>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_ah = Ah::<T>::SIZE;
    ops.create_ah = Some(Callbacks::<T>::create);
    ops.create_user_ah = Some(Callbacks::<T>::create);
    ops.query_ah = Some(Callbacks::<T>::query);
    ops.destroy_ah = Some(Callbacks::<T>::destroy);
}

struct Callbacks<T>(T);

/// The core calls each of these with the arguments that `struct ib_device_ops` describes, on a
/// handle of a `Device<T>`, `create` first and `destroy` last. That is their safety requirement.
#[allow(clippy::missing_safety_doc)]
impl<T: AhOps> Callbacks<T> {
    unsafe extern "C" fn create(
        raw: *mut ib_ah,
        init: *mut bindings::rdma_ah_init_attr,
        udata: *mut ib_udata,
    ) -> c_int {
        // SAFETY: The arguments are valid and checked, and nothing else uses the handle yet.
        from_result(|| unsafe {
            let address = Address::from_raw(&*(*init).ah_attr)?;
            let data = match udata.is_null() {
                true => None,
                false => {
                    let offers = Offers::new();
                    let user = User::new(udata, &offers).ok_or(EINVAL)?;
                    Some(T::create_ah(Pd::from_raw((*raw).pd), &address, user)?)
                }
            };
            Ah::<T>::init(raw, (address, data));
            Ok(0)
        })
    }

    unsafe extern "C" fn query(raw: *mut ib_ah, attr: *mut rdma_ah_attr) -> c_int {
        // SAFETY: The handle is alive and `attr` is writable.
        unsafe { attr.write(address::<T>(raw).to_raw()) };
        0
    }

    unsafe extern "C" fn destroy(raw: *mut ib_ah, _flags: u32) -> c_int {
        // SAFETY: This is the handle's last use.
        drop(unsafe { Ah::<T>::take(raw) });
        0
    }
}
