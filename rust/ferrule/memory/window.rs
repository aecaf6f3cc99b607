// SPDX-License-Identifier: GPL-2.0

//! Memory windows: keys that give a peer part of a region, and that a send queue binds (IBA
//! 10.6.7).

use super::{
    cache::Handle,
    key::{outruns_owner, Grant},
    refusal::{Action, Refusal, Rule},
    region::{Backing, BoundWindows, Region},
    Accessor, Admitted, Bind, Memory, Need, Range,
};
use crate::ids::{Key, PdId, QpNumber};
use kernel::{
    prelude::*,
    processor::cpu_relax,
    sync::{atomic::Relaxed, SpinLockGuard},
};
use rdma::{
    base::{
        sync::{new_spinlock_bh, Bh, SpinLockBh},
        work::now,
    },
    mem::{Section, UserRange, Users, WindowType},
    verbs::{Access, AccessFlag},
};

/// Spins until the copies under a key that has just been withdrawn are over.
///
/// They take microseconds. The limit only turns a broken locking rule into an error.
pub(super) fn drain(users: &Users) -> Result<(), Rule> {
    const LIMIT_NS: u64 = 5_000_000_000;
    let mut deadline = None;
    while !users.is_idle() {
        if now() > *deadline.get_or_insert_with(|| now() + LIMIT_NS) {
            return Err(Rule::Busy);
        }
        cpu_relax();
    }
    Ok(())
}

/// Where a bound window points. The region counts it among its [`BoundWindows`].
#[derive(Clone, Copy)]
struct Target {
    region: Key,
    offset: u64,
    /// The only queue pair that a type 2 window serves.
    qp: Option<QpNumber>,
}

struct State {
    grant: Grant,
    target: Option<Target>,
    /// How many CPUs wait for copies under an old binding. New copies could keep them waiting.
    draining: u32,
}

#[pin_data]
pub(super) struct Window {
    kind: WindowType,
    #[pin]
    state: SpinLockBh<State>,
    users: Users,
}

impl Window {
    pub(super) fn grant(&self) -> Grant {
        self.state.with(|state| state.grant)
    }

    /// Unlocks `state`, and waits for the copies under the binding that has just ended.
    fn drain(&self, bh: &Bh, mut state: SpinLockGuard<'_, State>) -> Result<(), Rule> {
        state.draining += 1;
        drop(state);
        let result = drain(&self.users);
        self.state.lock(bh).draining -= 1;
        result
    }
}

impl State {
    fn unbind(&mut self) -> Option<Target> {
        self.grant.length = 0;
        self.target.take()
    }
}

impl Memory {
    pub(super) fn allocate_window(&self, pd: PdId, kind: WindowType) -> Result<Key> {
        let key = self.cache.take_window(&self.table)?;
        let grant = Grant::new(key, pd, Access::empty(), 0, 0);
        let window = pin_init!(Window {
            kind,
            state <- new_spinlock_bh!(State { grant, target: None, draining: 0 }),
            users: Users::default(),
        });
        let region = KBox::pin_init(window, GFP_KERNEL_ACCOUNT).and_then(|window| {
            let region = Region {
                grant,
                backing: Backing::Window(window),
                ats: false,
                windows: BoundWindows::new(),
                origin: UserRange::default(),
                handle: Handle { key, pool: None },
            };
            Ok(KBox::new(region, GFP_KERNEL_ACCOUNT)?)
        });
        self.table
            .insert(region.inspect_err(|_| self.cache.give_back_window(key))?);
        Ok(key)
    }

    pub(super) fn deallocate_window(&self, key: Key) {
        let region = self.table.remove(key);
        let Some(Backing::Window(window)) = region.as_ref().map(|region| &region.backing) else {
            return;
        };
        let bh = Bh::disable();
        let target = window.state.lock(&bh).unbind();
        self.let_go(&Section::enter(&bh), target);
        drop(bh);
        self.cache.give_back_window(window.grant().key);
    }

    /// Undoes the counts of a binding that has ended.
    fn let_go(&self, section: &Section<'_>, target: Option<Target>) {
        let Some(target) = target else { return };
        if let Some(region) = self.table.get(section, target.region) {
            region.windows.remove();
        }
        if target.qp.is_some() {
            self.tied_windows.fetch_sub(1, Relaxed);
        }
    }

    pub(super) fn admit_window<'s>(
        &'s self,
        bh: &Bh,
        section: &'s Section<'_>,
        window: &'s Window,
        accessor: &Accessor,
        range: Range,
        need: Need,
    ) -> Result<Admitted<'s>, Refusal> {
        let refuse = |rule| Refusal::access(range, need, rule);
        if need.is_local() {
            return Err(refuse(Rule::RemoteOnly));
        }
        let state = window.state.lock(bh);
        let target = state.target.filter(|_| state.draining == 0);
        let target = target.ok_or_else(|| refuse(Rule::NotValid))?;
        let offset = state.grant.admit(accessor.pd, range, need)?;
        if target.qp.is_some_and(|qp| qp != accessor.qp) {
            return Err(refuse(Rule::OtherQueuePair));
        }
        let region = self.table.get(section, target.region);
        Ok(Admitted {
            region: region.ok_or_else(|| refuse(Rule::NotValid))?,
            offset: target.offset + offset,
            user: Some(window.users.enter()),
        })
    }

    /// Checks the region's side of a binding, and counts the window there.
    fn aim(
        &self,
        section: &Section<'_>,
        accessor: &Accessor,
        kind: WindowType,
        bind: &Bind,
    ) -> Result<Target, Refusal> {
        let refuse = |rule| Refusal::new(Action::Bind, bind.region, bind.iova, bind.length, rule);
        let region = self.table.get(section, bind.region);
        let region = region.ok_or_else(|| refuse(Rule::NoSuchKey))?;
        let refuse = |rule| refuse(rule).against(region.grant.granted());
        let rights = region.grant.access;
        let offset = region
            .grant
            .locate(bind.region, accessor.pd, bind.iova.0, bind.length);
        let offset = offset.map_err(refuse)?;
        let of_process = matches!(region.backing, Backing::Pinned(_) | Backing::Odp(_));
        if !of_process
            || !rights.contains(AccessFlag::WindowBind)
            || rights.contains(AccessFlag::ZeroBased)
        {
            return Err(refuse(Rule::NotBindable));
        }
        if outruns_owner(bind.access, rights) {
            return Err(refuse(Rule::WriteWithoutLocalWrite));
        }
        if !region.windows.add() {
            return Err(refuse(Rule::Busy));
        }
        let qp = (kind == WindowType::Two).then_some(accessor.qp);
        self.tied_windows.add(i32::from(qp.is_some()), Relaxed);
        Ok(Target {
            region: bind.region,
            offset,
            qp,
        })
    }

    /// Carries out BIND_MW. No [`Hold`](super::Hold) may be alive.
    pub(crate) fn bind(&self, bh: &Bh, accessor: &Accessor, bind: Bind) -> Result<(), Refusal> {
        let refuse = |rule| Refusal::new(Action::Bind, bind.window, bind.iova, bind.length, rule);
        let section = Section::enter(bh);
        let entry = self.table.get(&section, bind.window);
        let entry = entry.ok_or_else(|| refuse(Rule::NoSuchKey))?;
        let Backing::Window(window) = &entry.backing else {
            return Err(refuse(Rule::NotWindow));
        };
        if entry.grant.pd != accessor.pd {
            return Err(refuse(Rule::OtherDomain));
        }
        let mut state = window.state.lock(bh);
        match window.kind {
            WindowType::One if bind.access.contains(AccessFlag::ZeroBased) => {
                return Err(refuse(Rule::BadBinding));
            }
            WindowType::Two if bind.length == 0 => return Err(refuse(Rule::BadBinding)),
            WindowType::Two if state.target.is_some() => return Err(refuse(Rule::StillValid)),
            _ => {}
        }
        // Binding a type 1 window to nothing is how it is unbound.
        let target = (bind.length != 0).then(|| self.aim(&section, accessor, window.kind, &bind));
        let old = core::mem::replace(&mut state.target, target.transpose()?);
        let key = Key::from_parts(bind.window.index(), bind.new_key.variant());
        state.grant = Grant::new(key, accessor.pd, bind.access, bind.iova.0, bind.length);
        self.let_go(&section, old);
        old.map_or(Ok(()), |_| window.drain(bh, state))
            .map_err(refuse)
    }

    pub(super) fn invalidate_window(
        &self,
        bh: &Bh,
        section: &Section<'_>,
        window: &Window,
        accessor: &Accessor,
        key: Key,
        remote: bool,
    ) -> Result<(), Rule> {
        let mut state = window.state.lock(bh);
        if window.kind == WindowType::One {
            return Err(Rule::NotInvalidatable);
        }
        if key != state.grant.key {
            return Err(Rule::StaleKey);
        }
        // The owner may withdraw a window through any of its queue pairs, a peer only through one.
        if remote
            && state
                .target
                .is_some_and(|target| target.qp != Some(accessor.qp))
        {
            return Err(Rule::OtherQueuePair);
        }
        self.let_go(section, state.unbind());
        window.drain(bh, state)
    }

    /// Unbinds the type 2 windows of a destroyed queue pair, whose number will be reused. Sleeps.
    pub(crate) fn forget_qp(&self, qp: QpNumber) {
        if self.tied_windows.load(Relaxed) == 0 {
            return;
        }
        self.cache.for_each_window(|index| {
            let bh = Bh::disable();
            let section = Section::enter(&bh);
            let entry = self.table.get(&section, Key::from_parts(index, 0));
            if let Some(Backing::Window(window)) = entry.map(|entry| &entry.backing) {
                let mut state = window.state.lock(&bh);
                if state.target.is_some_and(|target| target.qp == Some(qp)) {
                    self.let_go(&section, state.unbind());
                }
            }
        });
    }
}
