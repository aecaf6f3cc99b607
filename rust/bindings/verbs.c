// SPDX-License-Identifier: GPL-2.0
/* Shims for the verbs layer. */

#include <linux/vmalloc.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_netlink.h>
#include <rdma/uverbs_ioctl.h>

#ifndef __BINDGEN__
#define CREATE_TRACE_POINTS
#endif
#include "verbs_trace.h"
#undef CREATE_TRACE_POINTS

const u32 RDMA_CONST_PORT_IBA_ROCE_UDP_ENCAP = RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP;

struct ib_device *rdma_helper_ib_alloc_device_beside(size_t size, struct net_device *netdev)
{
	return _ib_alloc_device(size, dev_net(netdev));
}

struct device *rdma_helper_ib_device_dev(struct ib_device *device)
{
	return &device->dev;
}

bool rdma_helper_ib_device_try_get(struct ib_device *device)
{
	return ib_device_try_get(device);
}

void rdma_helper_ib_device_hold_netdev(struct net_device *netdev)
{
	dev_hold(netdev);
}

struct ib_ucontext *rdma_helper_ib_udata_context(struct ib_udata *udata)
{
	return rdma_udata_to_uverbs_attr_bundle(udata)->context;
}

struct ib_udata *rdma_helper_ib_attrs_udata(struct uverbs_attr_bundle *attrs)
{
	return &attrs->driver_udata;
}

u32 rdma_helper_ib_attrs_new_dm_handle(struct uverbs_attr_bundle *attrs)
{
	return uverbs_attr_get_uobject(attrs, UVERBS_ATTR_ALLOC_DM_HANDLE)->id;
}

/* Unlike vmalloc_user(), this charges the caller's memory cgroup. */
void *rdma_helper_vzalloc_account(size_t size)
{
	return __vmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN);
}

void rdma_helper_copy_task_comm(char *name, size_t size, struct task_struct *task)
{
	strscpy_pad(name, task->comm, size);
}

struct nlattr *rdma_helper_driver_details_start(struct sk_buff *msg)
{
	return nla_nest_start_noflag(msg, RDMA_NLDEV_ATTR_DRIVER);
}

void rdma_helper_driver_details_end(struct sk_buff *msg, struct nlattr *table)
{
	nla_nest_end(msg, table);
}

bool rdma_helper_trace_post_send_enabled(void)
{
	return trace_post_send_enabled();
}

void rdma_helper_trace_post_send(const char *device, u32 qp, u64 wr_id, const char *opcode,
				 u32 length, bool signaled, bool fence, u64 remote_addr, u32 rkey)
{
	trace_post_send(device, qp, wr_id, opcode, length, signaled, fence, remote_addr, rkey);
}

bool rdma_helper_trace_take_recv_enabled(void)
{
	return trace_take_recv_enabled();
}

void rdma_helper_trace_take_recv(const char *device, u32 qp, u64 wr_id, u64 length)
{
	trace_take_recv(device, qp, wr_id, length);
}

bool rdma_helper_trace_work_completion_enabled(void)
{
	return trace_work_completion_enabled();
}

void rdma_helper_trace_work_completion(const char *device, u32 qp, u64 wr_id, const char *opcode,
				       u32 length, u32 status, const char *words)
{
	trace_work_completion(device, qp, wr_id, opcode, length, status, words);
}

bool rdma_helper_trace_qp_error_enabled(void)
{
	return trace_qp_error_enabled();
}

void rdma_helper_trace_qp_error(const char *device, u32 qp, const char *text)
{
	trace_qp_error(device, qp, text);
}

bool rdma_helper_trace_check_finding_enabled(void)
{
	return trace_check_finding_enabled();
}

void rdma_helper_trace_check_finding(const char *device, u32 qp, const char *text)
{
	trace_check_finding(device, qp, text);
}
