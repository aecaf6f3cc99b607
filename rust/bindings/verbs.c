// SPDX-License-Identifier: GPL-2.0
/* Shims for the verbs layer. */

#include <linux/vmalloc.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>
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

struct ib_udata *rdma_helper_uverbs_driver_udata(struct uverbs_attr_bundle *attrs)
{
	return attrs ? &attrs->driver_udata : NULL;
}

/*
 * Returns the index of the interface behind a source GID, or zero if it is gone
 * or not in the port's namespace, and says whether @dgid is an address of the
 * same port and interface.
 */
int rdma_helper_rdma_gid_ifindex(const struct ib_gid_attr *sgid, const union ib_gid *dgid,
				 bool *is_own)
{
	const struct ib_gid_attr *own;
	struct net_device *netdev, *port;
	bool beside;

	guard(rcu)();
	netdev = rdma_read_gid_attr_ndev_rcu(sgid);
	if (IS_ERR(netdev))
		return 0;
	port = ib_device_get_netdev(sgid->device, sgid->port_num);
	beside = port && net_eq(dev_net(port), dev_net(netdev));
	dev_put(port);
	if (!beside)
		return 0;
	own = rdma_find_gid_by_port(sgid->device, dgid, sgid->gid_type, sgid->port_num, netdev);
	*is_own = !IS_ERR(own);
	if (*is_own)
		rdma_put_gid_attr(own);
	return netdev->ifindex;
}

/* Unlike vmalloc_user(), this charges the caller's memory cgroup. */
void *rdma_helper_vzalloc_account(size_t size)
{
	return __vmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN);
}

/* The mapping holds its own references, so it may outlive the vmalloc area. */
int rdma_helper_vm_insert_vmalloc(struct vm_area_struct *vma, void *memory)
{
	unsigned long at;
	int err = 0;

	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
	for (at = 0; !err && at < vma->vm_end - vma->vm_start; at += PAGE_SIZE)
		err = vm_insert_page(vma, vma->vm_start + at, vmalloc_to_page(memory + at));
	return err;
}

bool rdma_helper_trace_qp_error_enabled(void)
{
	return trace_qp_error_enabled();
}

void rdma_helper_trace_qp_error(const char *device, u32 qp, const char *text)
{
	trace_qp_error(device, qp, text);
}
