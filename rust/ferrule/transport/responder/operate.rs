// SPDX-License-Identifier: GPL-2.0

//! The requests that want a response: READ, the atomics and FLUSH.

use super::{
    execute::{check_length, region, remote, Waiter},
    Executor, Halt,
};
use crate::{
    ids::Iova,
    memory::{Need, Range},
    transport::{buffer::Buffer, journal::Cause, Cx},
    wire::{Nak, Op, Reth},
};
use rdma::{
    base::sync::smp_mb,
    verbs::{AccessFlag, Sge},
};

impl Executor {
    fn admit_response(&self, right: AccessFlag, why: &'static str) -> Result<(), Halt> {
        self.allow(right, why)?;
        match self.settings.max_dest_rd_atomic {
            0 => Err(Halt::invalid("max_dest_rd_atomic is zero")),
            _ => Ok(()),
        }
    }

    /// Checks a READ as far as the queue pair is concerned. Its key is checked as it is read.
    #[inline]
    pub(in crate::transport) fn admit_read(&self, reth: Reth) -> Result<Sge, Halt> {
        let why = "the queue pair's access flags allow no remote READ";
        self.admit_response(AccessFlag::RemoteRead, why)?;
        check_length(reth)?;
        Ok(region(reth.iova, reth.key, reth.len))
    }

    /// The memory of an admitted READ.
    #[inline]
    pub(in crate::transport) fn readable<'a>(cx: Cx<'a>, region: &'a Sge) -> Buffer<'a> {
        remote(cx, region, Need::RemoteRead)
    }

    /// Carries out an atomic or a FLUSH, and returns the word that an atomic found.
    pub(in crate::transport) fn operate(
        &mut self,
        cx: Cx<'_>,
        (waiter, gate): Waiter<'_, '_>,
        op: &Op,
        payload: &[u8],
    ) -> Result<u64, Halt> {
        const MISALIGNED: &str = "an atomic's address is not a multiple of 8";
        let mut on_word =
            |iova: Iova, key, need, f: &dyn Fn(rdma::base::Span<'_>) -> Option<u64>| {
                let word = region(iova, key, 8);
                (iova.0 % 8 == 0)
                    .then_some(())
                    .ok_or(Halt::invalid(MISALIGNED))?;
                let hold = remote(cx, &word, need).hold(waiter, gate, 0, 8);
                let hold = hold.map_err(Halt::at_region)?;
                hold.span(0).and_then(f).ok_or(Halt::invalid(MISALIGNED))
            };
        let no_atomics = "the queue pair's access flags allow no remote atomic";
        let original = match (*op, <[u8; 8]>::try_from(payload)) {
            (Op::AtomicWrite(Reth { iova, key, len: 8 }), Ok(bytes)) => {
                let why = "the queue pair's access flags allow no remote WRITE";
                self.allow(AccessFlag::RemoteWrite, why)?;
                let store =
                    |span: rdma::base::Span<'_>| span.store(u64::from_ne_bytes(bytes)).map(|()| 0);
                on_word(iova, key, Need::RemoteWrite, &store)?
            }
            _ if !payload.is_empty() => {
                return Err(Halt::invalid("its payload has a wrong length"))
            }
            (Op::FetchAdd { iova, key, add }, _) => {
                self.admit_response(AccessFlag::RemoteAtomic, no_atomics)?;
                on_word(iova, key, Need::RemoteAtomic, &|span| span.fetch_add(add))?
            }
            (
                Op::CompareSwap {
                    iova,
                    key,
                    compare,
                    swap,
                },
                _,
            ) => {
                self.admit_response(AccessFlag::RemoteAtomic, no_atomics)?;
                let exchange = |span: rdma::base::Span<'_>| span.compare_swap(compare, swap);
                on_word(iova, key, Need::RemoteAtomic, &exchange)?
            }
            (
                Op::Flush {
                    reth,
                    placement,
                    whole_region,
                },
                _,
            ) => self.flush(cx, reth, placement, whole_region).map(|()| 0)?,
            _ => return Err(Halt::invalid("its payload has a wrong length")),
        };
        self.count_message();
        Ok(original)
    }

    /// Earlier writes were made by a CPU, so a barrier is all that global visibility takes.
    fn flush(&self, cx: Cx<'_>, reth: Reth, placement: u8, whole_region: bool) -> Result<(), Halt> {
        if !matches!(placement, 1..=3) {
            return Err(Halt::invalid("a FLUSH names no known placement type"));
        }
        let (key, iova, len) = (reth.key, reth.iova, if whole_region { 0 } else { reth.len });
        for (bit, right, need) in [
            (1, AccessFlag::FlushGlobal, Need::FlushGlobal),
            (2, AccessFlag::FlushPersistent, Need::FlushPersistent),
        ] {
            if placement & bit != 0 {
                let range = Range { key, iova, len };
                let checked = cx.port().memory.check(cx.bh, &cx.qp.who, range, need);
                checked
                    .map_err(|why| Halt::reject(Nak::RemoteAccess, None, Cause::Refused(why)))?;
                self.allow(right, "the queue pair's access flags allow no such FLUSH")?;
            }
        }
        smp_mb();
        Ok(())
    }
}
