/* SPDX-License-Identifier: GPL-2.0 */
/* The tracepoints of failed requests and of a program's mistakes. */

#undef TRACE_SYSTEM
#define TRACE_SYSTEM ferrule
#undef TRACE_SYSTEM_VAR
#define TRACE_SYSTEM_VAR ferrule_verbs

#if !defined(_RDMA_VERBS_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _RDMA_VERBS_TRACE_H

#include <linux/tracepoint.h>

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
