// SPDX-License-Identifier: GPL-2.0

//! Starting a request: its place in the order, its checks and its sequence numbers.

use super::{memory, Blocked, Request, Requester};
use crate::{
    inject::FAIL_QP,
    queue::Action,
    transport::{buffer::Source, journal::Cause, Cx},
};
use rdma::verbs::Status;

impl Requester {
    /// Returns the request that is being sent, after starting it if it is new.
    #[inline]
    pub(super) fn start(&mut self, cx: Cx<'_>) -> Result<Request, Blocked> {
        let request = self.queue.get(self.next).filter(|r| r.failed.is_none());
        let mut request = *request.ok_or(Blocked)?;
        if request.started {
            return Ok(request);
        }
        let wants_response = request.action.wants_response();
        if request.fence && self.responses_due != 0
            || wants_response && self.responses_due >= self.settings.max_rd_atomic.max(1)
        {
            return Err(Blocked);
        }
        let packets = self.admit(cx, &request)?;
        (request.first, request.end) = self.window.assign(packets);
        self.responses_due += u8::from(wants_response);
        let kept = self.queue.get_mut(self.next).ok_or(Blocked)?;
        (kept.first, kept.end, kept.started) = (request.first, request.end, true);
        Ok(request)
    }

    /// Checks a new request and says how many sequence numbers it takes. One that takes none
    /// changes a key of this side, and is carried out here.
    #[inline]
    fn admit(&mut self, cx: Cx<'_>, request: &Request) -> Result<u32, Blocked> {
        let (keys, who) = (&cx.port().memory, &cx.qp.who);
        let refused = |status| move |refusal| (status, Cause::Refused(refusal));
        let result = match request.action {
            Action::Invalid(bad) => Err((bad.status(), Cause::Rule(bad.words()))),
            _ if FAIL_QP.strikes() => Err((Status::General, Cause::Rule("a failure was injected"))),
            // An earlier request may need the key for a retransmission or a response.
            Action::Invalidate(key) if self.queue.uses(key) => return Err(Blocked),
            Action::Invalidate(key) => (keys.invalidate(cx.bh, who, key, false).map(|()| 0))
                .map_err(refused(Status::LocalOperation)),
            Action::Register(register) => (keys.fast_register(cx.bh, who, register).map(|()| 0))
                .map_err(refused(Status::LocalOperation)),
            Action::Bind(bind) => {
                (keys.bind(cx.bh, who, bind).map(|()| 0)).map_err(refused(Status::WindowBind))
            }
            action if action.fills_buffer() && self.settings.max_rd_atomic == 0 => Err((
                Status::LocalOperation,
                Cause::Rule("max_rd_atomic is zero, which allows no READ or atomic"),
            )),
            action => {
                let packets = match action {
                    Action::Send(_) | Action::Write(..) | Action::Read(_) => {
                        request.len.div_ceil(self.settings.mtu.bytes()).max(1)
                    }
                    _ => 1,
                };
                match memory(cx, &self.queue, self.next, request) {
                    Source::Memory(buffer) => buffer.check(cx, 0),
                    Source::Bytes(_) => Ok(()),
                }
                .map(|()| packets)
                .map_err(|cause| (Status::LocalProtection, cause))
            }
        };
        result.map_err(|(status, cause)| self.fail(cx, self.next, status, cause))
    }
}
