/* SPDX-License-Identifier: GPL-2.0 */
/* Tracepoints of on-demand paging. Addresses are the key's, never the kernel's. */

#undef TRACE_SYSTEM
#define TRACE_SYSTEM ferrule
#undef TRACE_SYSTEM_VAR
#define TRACE_SYSTEM_VAR ferrule_memory

#if !defined(_RDMA_MEMORY_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _RDMA_MEMORY_TRACE_H

#include <linux/tracepoint.h>

TRACE_EVENT(odp_fault,
	    TP_PROTO(u32 key, u64 iova, u64 size, u64 before, u64 after, bool write),
	    TP_ARGS(key, iova, size, before, after, write),
	    TP_STRUCT__entry(__field(u64, iova)
			     __field(u64, size)
			     __field(u64, before)
			     __field(u64, after)
			     __field(u32, key)
			     __field(bool, write)),
	    TP_fast_assign(__entry->iova = iova;
			   __entry->size = size;
			   __entry->before = before;
			   __entry->after = after;
			   __entry->key = key;
			   __entry->write = write;),
	    TP_printk("key=0x%08x iova=0x%llx size=%llu before=%llu after=%llu write=%d",
		      __entry->key, __entry->iova, __entry->size, __entry->before,
		      __entry->after, __entry->write));

TRACE_EVENT(odp_invalidate,
	    TP_PROTO(u32 key, u64 iova, u64 size, u64 pages),
	    TP_ARGS(key, iova, size, pages),
	    TP_STRUCT__entry(__field(u64, iova)
			     __field(u64, size)
			     __field(u64, pages)
			     __field(u32, key)),
	    TP_fast_assign(__entry->iova = iova;
			   __entry->size = size;
			   __entry->pages = pages;
			   __entry->key = key;),
	    TP_printk("key=0x%08x iova=0x%llx size=%llu pages=%llu",
		      __entry->key, __entry->iova, __entry->size, __entry->pages));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE memory_trace
#include <trace/define_trace.h>
