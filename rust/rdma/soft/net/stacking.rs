// SPDX-License-Identifier: GPL-2.0

//! Devices above and below each other: VLANs, bridges, bonds, macvlans, ipvlans and VRFs.
//!
//! The kernel stacks at most `MAX_NEST_DEV` devices, which bounds every recursion over them.
//!
//! C header: [`include/linux/netdevice.h`](srctree/include/linux/netdevice.h)

use crate::base::netdev::{NetDevice, Rtnl};
use kernel::sync::rcu;

/// The devices directly below `device`.
pub(super) fn lowers<'a>(
    _: &'a rcu::Guard,
    device: &'a NetDevice,
) -> impl Iterator<Item = &'a NetDevice> {
    let raw = device.as_raw();
    // SAFETY: The device is alive.
    let mut cursor = unsafe { &raw mut (*raw).adj_list.lower };
    // SAFETY: The cursor is on the device's list, which the RCU read section keeps, devices and all.
    core::iter::from_fn(move || unsafe {
        NetDevice::from_nullable(bindings::netdev_next_lower_dev_rcu(raw, &mut cursor))
    })
}

/// Whether there is any device below `device`.
#[inline]
pub(super) fn has_lowers(device: &NetDevice) -> bool {
    // SAFETY: The device is alive, and the read is a `READ_ONCE`.
    unsafe {
        let head = &raw mut (*device.as_raw()).adj_list.lower;
        (&raw const (*head).next).read_volatile() != head
    }
}

/// The devices directly above `device`, in any namespace.
fn uppers<'a>(_: &'a Rtnl, device: &'a NetDevice) -> impl Iterator<Item = &'a NetDevice> {
    let raw = device.as_raw();
    // SAFETY: The device is alive.
    let mut cursor = unsafe { &raw mut (*raw).adj_list.upper };
    // SAFETY: The cursor is on the device's list, which the RTNL lock keeps as it is.
    core::iter::from_fn(move || unsafe {
        NetDevice::from_nullable(bindings::netdev_upper_get_next_dev_rcu(raw, &mut cursor))
    })
}

/// Calls `visit` on `device` and on every device above it.
pub(super) fn for_each_above(rtnl: &Rtnl, device: &NetDevice, visit: &mut impl FnMut(&NetDevice)) {
    visit(device);
    for upper in uppers(rtnl, device) {
        for_each_above(rtnl, upper, visit);
    }
}

/// The VLAN that the RDMA core takes the GIDs of `device` to be on: the device's own, or else that
/// of the first device below it. See `rdma_read_gid_l2_fields()`.
pub(super) fn vlan_of(rcu: &rcu::Guard, device: &NetDevice) -> Option<u16> {
    device
        .vlan_id()
        .or_else(|| lowers(rcu, device).next()?.vlan_id())
}

/// The port in use, if `device` is a bond that uses one at a time.
pub(super) fn active_port<'a>(_: &'a rcu::Guard, device: &'a NetDevice) -> Option<&'a NetDevice> {
    // SAFETY: The device is alive, and is asked for its port only if it is a bond. The port
    // outlives the RCU read section.
    unsafe {
        bindings::netif_is_bond_master(device.as_raw())
            .then(|| NetDevice::from_nullable(bindings::bond_active_slave_rcu(device.as_raw())))?
    }
}

/// The index of the VRF that `device` is or belongs to, or zero.
pub(super) fn vrf_of(device: &NetDevice) -> i32 {
    // SAFETY: The device is alive.
    unsafe { bindings::l3mdev_master_ifindex(device.as_raw()) }
}

/// Whether `device` is a VRF.
pub(super) fn is_vrf(device: &NetDevice) -> bool {
    // SAFETY: The device is alive.
    unsafe { bindings::netif_is_l3_master(device.as_raw()) }
}
