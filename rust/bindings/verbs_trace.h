/* SPDX-License-Identifier: GPL-2.0 */
/* The tracepoints of requests, of their failures and of a program's mistakes. */

#undef TRACE_SYSTEM
#define TRACE_SYSTEM ferrule
#undef TRACE_SYSTEM_VAR
#define TRACE_SYSTEM_VAR ferrule_verbs

#if !defined(_RDMA_VERBS_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _RDMA_VERBS_TRACE_H

#include <linux/tracepoint.h>

TRACE_EVENT(post_send,
	    TP_PROTO(const char *device, u32 qp, u64 wr_id, const char *opcode, u32 length,
		     bool signaled, bool fence, u64 remote_addr, u32 rkey),
	    TP_ARGS(device, qp, wr_id, opcode, length, signaled, fence, remote_addr, rkey),
	    TP_STRUCT__entry(__string(device, device)
			     __string(opcode, opcode)
			     __field(u64, wr_id)
			     __field(u64, remote_addr)
			     __field(u32, qp)
			     __field(u32, length)
			     __field(u32, rkey)
			     __field(bool, signaled)
			     __field(bool, fence)),
	    TP_fast_assign(__assign_str(device);
			   __assign_str(opcode);
			   __entry->wr_id = wr_id;
			   __entry->remote_addr = remote_addr;
			   __entry->qp = qp;
			   __entry->length = length;
			   __entry->rkey = rkey;
			   __entry->signaled = signaled;
			   __entry->fence = fence;),
	    TP_printk("%s qp=%u wr_id=0x%llx opcode=%s length=%u signaled=%d fence=%d remote_addr=0x%llx rkey=0x%x",
		      __get_str(device), __entry->qp, __entry->wr_id, __get_str(opcode),
		      __entry->length, __entry->signaled, __entry->fence, __entry->remote_addr,
		      __entry->rkey));

TRACE_EVENT(take_recv,
	    TP_PROTO(const char *device, u32 qp, u64 wr_id, u64 length),
	    TP_ARGS(device, qp, wr_id, length),
	    TP_STRUCT__entry(__string(device, device)
			     __field(u32, qp)
			     __field(u64, wr_id)
			     __field(u64, length)),
	    TP_fast_assign(__assign_str(device);
			   __entry->qp = qp;
			   __entry->wr_id = wr_id;
			   __entry->length = length;),
	    TP_printk("%s qp=%u wr_id=0x%llx length=%llu", __get_str(device), __entry->qp,
		      __entry->wr_id, __entry->length));

TRACE_EVENT(work_completion,
	    TP_PROTO(const char *device, u32 qp, u64 wr_id, const char *opcode, u32 length,
		     u32 status, const char *words),
	    TP_ARGS(device, qp, wr_id, opcode, length, status, words),
	    TP_STRUCT__entry(__string(device, device)
			     __string(opcode, opcode)
			     __string(words, words)
			     __field(u32, qp)
			     __field(u64, wr_id)
			     __field(u32, length)
			     __field(u32, status)),
	    TP_fast_assign(__assign_str(device);
			   __assign_str(opcode);
			   __assign_str(words);
			   __entry->qp = qp;
			   __entry->wr_id = wr_id;
			   __entry->length = length;
			   __entry->status = status;),
	    TP_printk("%s qp=%u wr_id=0x%llx opcode=%s length=%u status=%u (%s)",
		      __get_str(device), __entry->qp, __entry->wr_id, __get_str(opcode),
		      __entry->length, __entry->status, __get_str(words)));

TRACE_EVENT(qp_error,
	    TP_PROTO(const char *device, u32 qp, const char *text),
	    TP_ARGS(device, qp, text),
	    TP_STRUCT__entry(__string(device, device)
			     __string(text, text)
			     __field(u32, qp)),
	    TP_fast_assign(__assign_str(device);
			   __assign_str(text);
			   __entry->qp = qp;),
	    TP_printk("%s QP %u: %s", __get_str(device), __entry->qp, __get_str(text)));

TRACE_EVENT(check_finding,
	    TP_PROTO(const char *device, u32 qp, const char *text),
	    TP_ARGS(device, qp, text),
	    TP_STRUCT__entry(__string(device, device)
			     __string(text, text)
			     __field(u32, qp)),
	    TP_fast_assign(__assign_str(device);
			   __assign_str(text);
			   __entry->qp = qp;),
	    TP_printk("%s %s", __get_str(device), __get_str(text)));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE verbs_trace
#include <trace/define_trace.h>
