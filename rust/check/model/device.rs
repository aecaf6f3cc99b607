// SPDX-License-Identifier: GPL-2.0

//! What only the device sees. The model adds the calls that each such case comes from.

use super::{Finding, Handle, Model, Observer, QpType, Role, Sge, Subject};
use crate::rules::{self, Rule};

/// A finding of the driver's.
pub struct Case<'a> {
    /// The rule that is broken.
    pub rule: &'static Rule,
    /// The number of the queue pair.
    pub qp: u32,
    /// The request's `wr_id`.
    pub id: Option<u64>,
    /// Its bytes.
    pub bytes: Option<Sge>,
    /// The particulars.
    pub what: &'a str,
}

/// The rules that the model applies to every post and change of a queue pair that it knows.
static OWN: [&Rule; 10] = [
    &rules::ATOMIC_LENGTH,
    &rules::DATAGRAM_LENGTH,
    &rules::EMPTY_SGE,
    &rules::INLINE_LENGTH,
    &rules::PATH_MTU,
    &rules::QUEUE_FULL,
    &rules::SERVICE_LEVEL,
    &rules::SQ_DRAIN,
    &rules::SQ_OVERRUN,
    &rules::WINDOW_LENGTH,
];

impl Model {
    /// The driver has found `case`, on a device on which the process has these `contexts`. The model
    /// must be told before it is told of the request's completion.
    pub fn driver_found(
        &mut self,
        observer: &mut dyn Observer,
        mut contexts: impl Iterator<Item = Handle>,
        case: &Case<'_>,
    ) {
        let handle = contexts.find_map(|context| self.qp_numbers.get((context, case.qp)).copied());
        if handle.is_some() && OWN.contains(&case.rule) {
            return;
        }
        if case.rule == &rules::RELEASED_IN_USE {
            self.anticipate_release(observer, handle, case);
        }
        let mut subject = handle
            .and_then(|qp| self.blame(qp, case))
            .unwrap_or_default();
        (subject.qp, subject.id, subject.bytes) = (Some(case.qp), case.id, case.bytes);
        observer.report(&Finding {
            rule: case.rule,
            subject,
            what: format_args!("{}", case.what),
        });
    }

    /// One thread may hear of a release from the driver before another's destroy has returned. Then
    /// the object counts as released already, so that the case is blamed on that destroy.
    fn anticipate_release(
        &mut self,
        observer: &mut dyn Observer,
        qp: Option<Handle>,
        case: &Case<'_>,
    ) {
        let Some(qp) = qp.and_then(|qp| self.qps.get(qp)) else {
            return;
        };
        let sends = qp.sends.queue.iter();
        let sends = sends.filter(|send| Some(send.id) == case.id);
        let ending = sends.flat_map(|send| send.names.iter()).find_map(|name| {
            let object = self.objects.get(*name)?;
            Some((*name, object.kind, object.ending?))
        });
        if let Some((name, kind, destroyed)) = ending {
            self.released_under_sends(observer, name, kind, destroyed);
        }
    }

    /// The calls that made the queue pair `handle` refuse its peer, whose request named `bytes`.
    fn blame_target(&self, handle: Handle, bytes: Option<Sge>) -> Option<Subject> {
        let qp = self.qps.get(handle)?;
        let (context, nothing) = (qp.new.context, Subject::default());
        if let Some(registered) = self.registration(context, bytes) {
            return Some(Subject::at(Role::Registered, registered));
        }
        if let Some(former) = bytes.and_then(|bytes| self.regions.former(context, bytes.key)) {
            let destroyed = Subject::at(Role::Destroyed, former.destroyed);
            return Some(destroyed.and(Role::Registered, former.registered));
        }
        // A datagram that is dropped leaves its receive at the head of the queue.
        let receives = self.receives.get(qp.new.srq.unwrap_or(handle));
        let subject = match receives.and_then(|all| all.queue.front()) {
            Some(receive) if qp.new.service == QpType::Ud => {
                nothing.and(Role::Posted, receive.stack)
            }
            _ => nothing,
        };
        let subject = subject.and(Role::Initialised, qp.settings.initialised);
        Some(subject.and(Role::Configured, qp.settings.responder()))
    }

    /// The stacks of `case`, which is of the queue pair `handle`.
    fn blame(&mut self, handle: Handle, case: &Case<'_>) -> Option<Subject> {
        if case.rule == &rules::PEER_REFUSED {
            return self.blame_target(handle, case.bytes);
        }
        let (context, created) = (self.qps.get(handle)?.new.context, self.creation(handle));
        let registered = self.registration(context, case.bytes);
        let releases = case.rule == &rules::RELEASED_IN_USE;
        let qp = self.qps.get_mut(handle)?;

        // Many requests may have one `wr_id`, so their bytes decide between them.
        let same_id = |id| Some(id) == case.id;
        let position = |exact: bool| {
            qp.sends.queue.iter().position(|send| {
                let fits = if releases {
                    send.released.is_some()
                } else {
                    !exact || send.bytes == case.bytes
                };
                same_id(send.id) && fits
            })
        };
        if let Some(index) = position(true).or_else(|| position(false)) {
            let send = qp.sends.queue.iter_mut().nth(index)?;
            return Some(match send.released.take_if(|_| releases) {
                Some((_, destroyed)) => send.release(Subject::default(), destroyed),
                None => Subject::at(Role::Posted, send.stack).and(Role::Registered, registered),
            });
        }

        let qp = self.qps.get(handle)?;
        let receives = self.receives.get(qp.new.srq.unwrap_or(handle));
        let receive = receives.and_then(|all| all.queue.iter().find(|receive| same_id(receive.id)));
        let Some(receive) = receive else {
            return Some(
                Subject::default()
                    .and(Role::Registered, registered)
                    .and(Role::Created, created),
            );
        };
        let post = Subject::at(Role::Posted, receive.stack).and(Role::Registered, registered);
        Some(
            self.released_under_receive(context, case.qp, *receive)
                .unwrap_or(post),
        )
    }
}
