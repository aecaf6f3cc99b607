// SPDX-License-Identifier: GPL-2.0

//! IP addresses in the stack's form, and the devices that have them or listen to them.
//!
//! C header: [`include/linux/inetdevice.h`](srctree/include/linux/inetdevice.h)

use crate::base::netdev::{NetDevice, Rtnl};
use core::net::IpAddr;
use kernel::{error::to_result, prelude::*, sync::rcu};

/// An address laid out as a `struct in6_addr`. One of IPv4 is mapped, and so is the last word.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct RawAddress(pub(super) [u32; 4]);

impl RawAddress {
    #[inline]
    pub(super) fn new(address: IpAddr) -> Self {
        let bits = match address {
            IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
            IpAddr::V6(address) => address.to_bits(),
        };
        Self([96, 64, 32, 0].map(|shift| ((bits >> shift) as u32).to_be()))
    }

    /// The address as a `__be32`, if it is one of IPv4.
    #[inline]
    pub(super) fn v4(&self) -> u32 {
        self.0[3]
    }

    /// The address in the size of its family, for as long as `self` lives.
    #[inline]
    pub(super) fn as_ptr(&self, ipv6: bool) -> *const c_void {
        self.0[if ipv6 { 0 } else { 3 }..].as_ptr().cast()
    }

    /// The address as a `struct in6_addr`, for as long as `self` lives.
    #[inline]
    pub(super) fn v6(&self) -> *const bindings::in6_addr {
        self.0.as_ptr().cast()
    }
}

/// The device that has `address` in the namespace of `neighbour`.
pub(super) fn owner<'a>(
    _: &'a rcu::Guard,
    neighbour: &'a NetDevice,
    address: IpAddr,
) -> Option<&'a NetDevice> {
    let (net, raw) = (neighbour.net(), RawAddress::new(address));
    // SAFETY: A device's namespace, and the devices found in it, outlive the RCU read section.
    unsafe {
        NetDevice::from_nullable(match address {
            IpAddr::V4(_) => bindings::__ip_dev_find(net, raw.v4(), false),
            IpAddr::V6(_) => bindings::ipv6_dev_find(net, raw.v6(), core::ptr::null_mut()),
        })
    }
}

/// Makes `device` receive a multicast group. Joins are counted.
pub(super) fn join(_: &Rtnl, device: &NetDevice, group: IpAddr) -> Result {
    let (device, raw) = (device.as_raw(), RawAddress::new(group));
    // SAFETY: The device is alive, and the RTNL lock keeps its IPv4 state so.
    unsafe {
        if group.is_ipv6() {
            return to_result(bindings::ipv6_dev_mc_inc(device, raw.v6()));
        }
        let ipv4 = bindings::in_dev_get_rtnl(device);
        if ipv4.is_null() {
            return Err(ENODEV);
        }
        bindings::ip_mc_inc_group(ipv4, raw.v4());
    }
    Ok(())
}

/// Undoes one [`join`].
pub(super) fn leave(_: &Rtnl, device: &NetDevice, group: IpAddr) {
    let (device, raw) = (device.as_raw(), RawAddress::new(group));
    // SAFETY: The device is alive, and the RTNL lock keeps its IPv4 state so.
    unsafe {
        let ipv4 = bindings::in_dev_get_rtnl(device);
        if group.is_ipv6() {
            bindings::ipv6_dev_mc_dec(device, raw.v6());
        } else if !ipv4.is_null() {
            bindings::ip_mc_dec_group(ipv4, raw.v4());
        }
    }
}
