// SPDX-License-Identifier: GPL-2.0

//! A UDP port that kernel code owns in each namespace where it has a link.
//!
//! Kernel sockets do not keep their namespace alive, and must be closed before it is torn down.
//! Every device of a dying namespace is first unregistered or moved out of it, so the service
//! detaches a link during [`Event::Unregister`] and closes the sockets with the last one.
//!
//! The lock order is the RTNL lock, then [`Registry::members`].
//!
//! C header: [`include/net/udp_tunnel.h`](srctree/include/net/udp_tunnel.h)

use super::{
    address,
    link::{Attachment, Meters},
    socket::{Meter, Tunnel},
    Arrival, Event, Handler, Link, NetDevice, Notifier, Observer,
};
use crate::base::{netdev::Rtnl, sync::Bh};
use core::{net::IpAddr, ptr::null};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Acquire, Atomic, Relaxed, Release},
        rcu, Arc, Mutex, UniqueArc,
    },
};

/// The sockets that the links of one namespace share.
///
/// # Invariants
///
/// - Each of `by_family` is a socket of `net` whose user data is `first`.
/// - `first` is null, or an attachment that lives until a grace period after it left the list.
pub(super) struct Sockets<H> {
    /// Only ever compared.
    net: *mut bindings::net,
    /// IPv4, then IPv6.
    by_family: [Option<Tunnel>; 2],
    pub(super) first: Atomic<*const Attachment<H>>,
}

// SAFETY: Sockets may be used and closed on any CPU, and attachments are `Send` and `Sync`.
unsafe impl<H: Handler> Send for Sockets<H> {}
// SAFETY: As above.
unsafe impl<H: Handler> Sync for Sockets<H> {}

impl<H: Handler> Sockets<H> {
    /// # Safety
    ///
    /// `net` is a namespace that is not torn down before the result is dropped.
    unsafe fn open(net: *mut bindings::net, port: u16) -> Result<Arc<Self>> {
        let unopened = Self {
            net,
            by_family: [None, None],
            first: Atomic::new(null()),
        };
        let mut sockets = UniqueArc::new(unopened, GFP_KERNEL)?;
        let first = (&raw const sockets.first).cast_mut().cast();
        for (index, family) in [bindings::AF_INET, bindings::AF_INET6]
            .into_iter()
            .enumerate()
        {
            // SAFETY: The namespace outlives the socket. `first` has the type that `receive`
            // expects, and `drop` keeps it for a grace period after closing the socket.
            sockets.by_family[index] =
                unsafe { Tunnel::open(net, family, port, first, Self::receive) }?;
        }
        Ok(sockets.into())
    }

    #[inline]
    pub(super) fn of_family(&self, ipv6: bool) -> Option<&Tunnel> {
        self.by_family[usize::from(ipv6)].as_ref()
    }

    /// Finds the attachment of `device` on the list that starts at `first`.
    ///
    /// # Safety
    ///
    /// `first` is the field of that name of a `Sockets<H>`.
    #[inline]
    unsafe fn find<'a>(
        first: &'a Atomic<*const Attachment<H>>,
        _: &'a Bh,
        device: &NetDevice,
    ) -> Option<&'a Attachment<H>> {
        let mut link = first;
        loop {
            // SAFETY: By the invariants of both types, what is on the list outlives the `Bh`.
            let attachment = unsafe { link.load(Acquire).as_ref() }?;
            if attachment.device == device.as_raw() {
                return Some(attachment);
            }
            link = &attachment.next;
        }
    }

    /// # Safety
    ///
    /// Only UDP may call this, as the `encap_rcv` of a socket that [`Sockets::open`] made.
    unsafe extern "C" fn receive(sk: *mut bindings::sock, skb: *mut bindings::sk_buff) -> c_int {
        // SAFETY: The receive path runs with bottom halves off.
        let bh = &*unsafe { Bh::assume() };
        let mut raw = bindings::net_arrival::default();
        // SAFETY: UDP passed both, in an RCU read-side section.
        unsafe { bindings::udp_describe(sk, skb, &mut raw) };

        // SAFETY: The buffer's device outlives the receive path's RCU read section.
        let mut device = unsafe { NetDevice::from_raw(raw.dev) };
        // SAFETY: `raw` describes the buffer, which is ours until we free it below.
        let mut arrival = unsafe { Arrival::new(skb, &raw) };
        let rcu;
        if let (true, Some(arrival)) = (device.is_loopback(), &mut arrival) {
            // What a local socket sends comes through `lo`, whichever device it is for.
            rcu = rcu::read_lock();
            device = address::owner(&rcu, device, arrival.headers().dest()).unwrap_or(device);
            arrival.vlan = device.vlan_id();
        } else if let (true, Some(arrival)) = (raw.vlan, &mut arrival) {
            arrival.vlan = device.vlan_id();
        }

        // SAFETY: The user data is null or `first`, which `drop` keeps for a grace period.
        let attachment = unsafe {
            let first = raw.user_data.cast::<Atomic<*const Attachment<H>>>();
            first.as_ref().and_then(|first| {
                Self::find(first, bh, device)
                    .or_else(|| Self::find(first, bh, device.under_vlans()?))
            })
        };
        if let Some(handler) = attachment.and_then(|attachment| attachment.handler(bh)) {
            match arrival {
                Some(arrival) => handler.receive(bh, arrival),
                None => handler.reject(bh),
            }
        }
        // SAFETY: Returning zero tells UDP that we took the buffer. Bottom halves are off.
        unsafe { bindings::napi_consume_skb(skb, 1) };
        0
    }
}

impl<H> Drop for Sockets<H> {
    fn drop(&mut self) {
        self.by_family = [None, None];
        // A packet on another CPU may have read the user data already.
        wait_for_packets();
    }
}

/// Waits for a grace period, which is a short one for a holder of the RTNL lock.
fn wait_for_packets() {
    // SAFETY: It has no preconditions beyond a context that may sleep.
    unsafe { bindings::synchronize_net() };
}

/// What an attached link holds.
struct Member<H: Handler> {
    attachment: Arc<Attachment<H>>,
    sockets: Arc<Sockets<H>>,
    _meters: KBox<Meters>,
    device: ARef<NetDevice>,
    /// One entry for each join.
    groups: KVec<IpAddr>,
}

/// The attached links of a service.
#[pin_data]
pub(super) struct Registry<H: Handler> {
    #[pin]
    members: Mutex<KVec<Member<H>>>,
}

impl<H: Handler> Registry<H> {
    fn remove(&self, rtnl: &Rtnl, chosen: impl Fn(&Member<H>) -> bool) {
        let mut members = self.members.lock();
        let Some(Ok(member)) = members
            .iter()
            .position(chosen)
            .map(|index| members.remove(index))
        else {
            return;
        };
        let attachment = &*member.attachment;
        let links = members.iter().map(|other| &other.attachment.next);
        for link in Iterator::chain(links, [&member.sockets.first]) {
            if core::ptr::eq(link.load(Relaxed), attachment) {
                link.store(attachment.next.load(Relaxed), Release);
            }
        }
        attachment.sockets.store(null(), Release);
        attachment.meters.store(null(), Release);
        // INVARIANT: The member keeps the attachment and the sockets alive until after this.
        wait_for_packets();
        attachment.routes.clear();
        member
            .groups
            .iter()
            .for_each(|group| address::leave(rtnl, &member.device, *group));
    }

    pub(super) fn detach(&self, attachment: &Arc<Attachment<H>>) {
        self.remove(&Rtnl::lock(), |member| {
            Arc::ptr_eq(&member.attachment, attachment)
        });
    }

    /// Runs `action` on the member that has `attachment`, or fails with `ENODEV`.
    fn with_member(
        &self,
        attachment: &Arc<Attachment<H>>,
        action: impl FnOnce(&Rtnl, &mut Member<H>) -> Result,
    ) -> Result {
        let rtnl = Rtnl::lock();
        let mut members = self.members.lock();
        let member = members
            .iter_mut()
            .find(|member| Arc::ptr_eq(&member.attachment, attachment));
        action(&rtnl, member.ok_or(ENODEV)?)
    }

    pub(super) fn join(&self, attachment: &Arc<Attachment<H>>, group: IpAddr) -> Result {
        if !group.is_multicast() {
            return Err(EINVAL);
        }
        self.with_member(attachment, |rtnl, member| {
            member.groups.reserve(1, GFP_KERNEL)?;
            address::join(rtnl, &member.device, group)?;
            Ok(member.groups.push_within_capacity(group)?)
        })
    }

    pub(super) fn leave(&self, attachment: &Arc<Attachment<H>>, group: IpAddr) {
        // A detached link has left all its groups.
        let _ = self.with_member(attachment, |rtnl, member| {
            let index = member.groups.iter().position(|joined| *joined == group);
            let group = member.groups.remove(index.ok_or(ENOENT)?)?;
            address::leave(rtnl, &member.device, group);
            Ok(())
        });
    }
}

/// Detaches the links of devices that go away, which is all of them when it is unregistered.
struct Reaper<H: Handler>(Arc<Registry<H>>);

impl<H: Handler> Observer for Reaper<H> {
    fn event(&self, device: &NetDevice, event: Event) {
        if event == Event::Unregister {
            // SAFETY: Observers run under the lock.
            let rtnl = unsafe { Rtnl::assume() };
            self.0.remove(&rtnl, |member| *member.device == *device);
        }
    }
}

/// A UDP port, over IPv4 and IPv6. It is bound in a namespace while a [`Link`] is attached there.
///
/// Creating and dropping a service sleep as a [`Notifier`] does, so a module keeps one for life.
///
/// # Examples
///
/// ```
/// use rdma::{
///     base::sync::Bh,
///     soft::net::{Arrival, Handler, Link, NetDevice, Service},
/// };
///
/// struct Discard;
///
/// impl Handler for Discard {
///     fn receive(&self, _: &Bh, arrival: Arrival<'_>) {
///         pr_debug!("{} datagrams\n", arrival.left());
///     }
///
///     fn reject(&self, _: &Bh) {}
/// }
///
/// fn serve(service: &Service<Discard>, device: &NetDevice) -> Result<Link<Discard>> {
///     let link = service.attach(device)?;
///     link.listen(Discard)?;
///     Ok(link)
/// }
/// ```
pub struct Service<H: Handler> {
    port: u16,
    reaper: Notifier<Reaper<H>>,
}

impl<H: Handler> Service<H> {
    /// Creates the service, which binds nothing yet.
    pub fn new(port: u16) -> Result<Self> {
        let registry = pin_init!(Registry { members <- new_mutex!(KVec::new()) });
        let reaper = Notifier::register(Reaper(Arc::pin_init(registry, GFP_KERNEL)?))?;
        Ok(Self { port, reaper })
    }

    /// Attaches `device`. Sleeps and takes the RTNL lock.
    ///
    /// Fails with `EADDRINUSE` if another socket of the namespace has the port, with `EEXIST` if
    /// the device is attached already, and with `ENODEV` if it is going away.
    pub fn attach(&self, device: &NetDevice) -> Result<Link<H>> {
        let registry = &self.reaper.observer().0;
        let attachment = Arc::new(Attachment::new(device)?, GFP_KERNEL)?;

        let _rtnl = Rtnl::lock();
        let mut members = registry.members.lock();
        let net = device.net();
        // SAFETY: Under the RTNL lock the device stays in its namespace, which so stays allocated.
        if !(device.is_registered() && unsafe { bindings::check_net(net) }) {
            return Err(ENODEV);
        }
        if members.iter().any(|member| *member.device == *device) {
            return Err(EEXIST);
        }
        members.reserve(1, GFP_KERNEL)?;

        let sockets = match members.iter().find(|member| member.sockets.net == net) {
            Some(neighbour) => neighbour.sockets.clone(),
            // SAFETY: Only members keep the sockets, and the reaper removes each before its device
            // has left the namespace.
            None => unsafe { Sockets::open(net, self.port) }?,
        };
        // SAFETY: As for the sockets.
        let meters = KBox::new(
            unsafe { [Meter::open(net)?, Meter::open(net)?] },
            GFP_KERNEL,
        )?;
        let meters_address = &raw const *meters;
        members.push_within_capacity(Member {
            _meters: meters,
            attachment: attachment.clone(),
            sockets: sockets.clone(),
            device: device.into(),
            groups: KVec::new(),
        })?;

        // INVARIANT: The member keeps both alive until `Registry::remove` has undone this.
        attachment.sockets.store(Arc::as_ptr(&sockets), Release);
        attachment.meters.store(meters_address, Release);
        attachment.next.store(sockets.first.load(Relaxed), Release);
        sockets.first.store(Arc::as_ptr(&attachment), Release);
        Ok(Link {
            registry: registry.clone(),
            attachment,
        })
    }
}

/// Whether `error` is `EADDRINUSE`, for which the kernel crate has no constant.
pub fn is_port_taken(error: Error) -> bool {
    error.to_errno() == -(bindings::EADDRINUSE as c_int)
}
