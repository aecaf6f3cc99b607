// SPDX-License-Identifier: GPL-2.0
/*
 * The registration verbs that Ferrule implements and the provider does not.
 *
 * Each wrapper calls libibverbs first. It takes over only when the provider
 * has no such verb and the device is Ferrule, so other devices get exactly
 * the call, the result and the errno that they would get without it.
 */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "preload.h"

#define ARRAY_SIZE(a)		(sizeof(a) / sizeof((a)[0]))
#define MAX_ATTRS		9

/* What libibverbs expects behind every ibv_mr: ibv_dereg_mr() reads and frees it. */
struct region {
	struct ibv_mr mr;
	int type;
	int access;
};

#define REGION_TYPE_DMABUF	3

static struct ib_uverbs_attr attr_object(uint16_t id, uint32_t handle)
{
	return (struct ib_uverbs_attr){
		.attr_id = id, .flags = UVERBS_ATTR_F_MANDATORY, .data = handle,
	};
}

static struct ib_uverbs_attr attr_out(uint16_t id, void *data, uint16_t len)
{
	return (struct ib_uverbs_attr){
		.attr_id = id, .flags = UVERBS_ATTR_F_MANDATORY,
		.len = len, .data = (uintptr_t)data,
	};
}

/* An input of up to 8 bytes travels in the attribute, a longer one by address. */
static struct ib_uverbs_attr attr_in(uint16_t id, void *data, uint16_t len)
{
	struct ib_uverbs_attr attr = attr_out(id, data, len);

	if (len <= sizeof(attr.data)) {
		attr.data = 0;
		memcpy(&attr.data, data, len);
	}
	return attr;
}

/* Runs a uverbs method and updates @attrs. Returns 0, or -1 with errno set. */
static int call(struct ibv_context *context, uint16_t object, uint16_t method,
		struct ib_uverbs_attr *attrs, size_t count)
{
	size_t size = count * sizeof(*attrs);
	union {
		struct ib_uverbs_ioctl_hdr header;
		char room[sizeof(struct ib_uverbs_ioctl_hdr) + MAX_ATTRS * sizeof(*attrs)];
	} request = {
		.header = {
			.length = sizeof(request.header) + size,
			.object_id = object,
			.method_id = method,
			.num_attrs = count,
			.driver_id = RDMA_DRIVER_RXE,
		},
	};

	memcpy(request.header.attrs, attrs, size);
	if (ioctl(context->cmd_fd, RDMA_VERBS_IOCTL, &request))
		return -1;
	memcpy(attrs, request.header.attrs, size);
	return 0;
}

static struct ibv_mr *register_dmabuf(struct ibv_pd *pd, uint64_t offset, uint64_t length,
				      uint64_t iova, int fd, int access)
{
	uint32_t lkey = 0, rkey = 0;
	struct ib_uverbs_attr attrs[MAX_ATTRS] = {
		attr_object(UVERBS_ATTR_REG_DMABUF_MR_HANDLE, 0),
		attr_object(UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE, pd->handle),
		attr_in(UVERBS_ATTR_REG_DMABUF_MR_OFFSET, &offset, sizeof(offset)),
		attr_in(UVERBS_ATTR_REG_DMABUF_MR_LENGTH, &length, sizeof(length)),
		attr_in(UVERBS_ATTR_REG_DMABUF_MR_IOVA, &iova, sizeof(iova)),
		attr_in(UVERBS_ATTR_REG_DMABUF_MR_FD, &fd, sizeof(fd)),
		attr_in(UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS, &access, sizeof(access)),
		attr_out(UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, &lkey, sizeof(lkey)),
		attr_out(UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, &rkey, sizeof(rkey)),
	};
	struct region *region = malloc(sizeof(*region));

	if (!region)
		return NULL;
	if (call(pd->context, UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR,
		 attrs, ARRAY_SIZE(attrs))) {
		free(region);
		return NULL;
	}

	*region = (struct region){
		.mr = {
			.context = pd->context,
			.pd = pd,
			.addr = (void *)(uintptr_t)offset,
			.length = length,
			.handle = attrs[0].data,
			.lkey = lkey,
			.rkey = rkey,
		},
		.type = REGION_TYPE_DMABUF,
		.access = access,
	};
	return &region->mr;
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				 uint64_t iova, int fd, int access)
{
	struct ibv_mr *mr = NEXT(ibv_reg_dmabuf_mr)(pd, offset, length, iova, fd, access);

	if (mr || errno != EOPNOTSUPP || !is_ferrule(pd->context))
		return mr;
	return register_dmabuf(pd, offset, length, iova, fd, access);
}

struct ibv_mr *ibv_reg_mr_ex(struct ibv_pd *pd, struct ibv_mr_init_attr *attr)
{
	struct ibv_mr *mr = NEXT(ibv_reg_mr_ex)(pd, attr);

	if (mr || errno != EOPNOTSUPP || !is_ferrule(pd->context))
		return mr;

	switch (attr->comp_mask) {
	case IBV_REG_MR_MASK_ADDR:
		return ibv_reg_mr_iova2(pd, attr->addr, attr->length, (uintptr_t)attr->addr,
					attr->access);
	case IBV_REG_MR_MASK_ADDR | IBV_REG_MR_MASK_IOVA:
		return ibv_reg_mr_iova2(pd, attr->addr, attr->length, attr->iova, attr->access);
	case IBV_REG_MR_MASK_FD | IBV_REG_MR_MASK_FD_OFFSET | IBV_REG_MR_MASK_IOVA:
		return register_dmabuf(pd, attr->fd_offset, attr->length, attr->iova, attr->fd,
				       attr->access);
	}

	/* Later bits name objects that the provider cannot make, such as DMA handles. */
	errno = attr->comp_mask >= IBV_REG_MR_MASK_DMAH ? EOPNOTSUPP : EINVAL;
	return NULL;
}

/* Re-registration has no ioctl method of its own, only a write command to wrap. */
static int reregister(struct ibv_mr *mr, int flags, const struct region *wanted)
{
	uint64_t number = IB_USER_VERBS_CMD_REREG_MR;
	struct ib_uverbs_rereg_mr_resp response = {};
	struct ib_uverbs_rereg_mr command = {
		.mr_handle = mr->handle,
		.flags = flags,
		.start = (uintptr_t)wanted->mr.addr,
		.length = wanted->mr.length,
		.hca_va = (uintptr_t)wanted->mr.addr,
		.pd_handle = wanted->mr.pd->handle,
		.access_flags = wanted->access,
	};
	struct ib_uverbs_attr attrs[] = {
		attr_in(UVERBS_ATTR_WRITE_CMD, &number, sizeof(number)),
		attr_in(UVERBS_ATTR_CORE_IN, &command, sizeof(command)),
		attr_out(UVERBS_ATTR_CORE_OUT, &response, sizeof(response)),
	};

	if (call(mr->context, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE,
		 attrs, ARRAY_SIZE(attrs)))
		return -1;

	*(struct region *)mr = *wanted;
	mr->lkey = response.lkey;
	mr->rkey = response.rkey;
	return 0;
}

/*
 * libibverbs would also mark the new range MADV_DONTFORK, but not on a kernel
 * that copies pinned pages at fork, as every kernel that runs Ferrule does.
 */
int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
		 int access)
{
	int ret = NEXT(ibv_rereg_mr)(mr, flags, pd, addr, length, access);
	struct region wanted;

	/* By now libibverbs has checked the arguments and the region's type. */
	if (ret != IBV_REREG_MR_ERR_CMD || errno != EOPNOTSUPP || !is_ferrule(mr->context))
		return ret;

	wanted = *(struct region *)mr;
	if (flags & IBV_REREG_MR_CHANGE_TRANSLATION) {
		wanted.mr.addr = addr;
		wanted.mr.length = length;
	}
	if (flags & IBV_REREG_MR_CHANGE_PD)
		wanted.mr.pd = pd;
	if (flags & IBV_REREG_MR_CHANGE_ACCESS)
		wanted.access = access;

	/* Another context's handle would name some unrelated domain of this one. */
	if (!wanted.mr.pd || wanted.mr.pd->context != mr->context) {
		errno = EINVAL;
		return IBV_REREG_MR_ERR_INPUT;
	}

	return reregister(mr, flags, &wanted) ? IBV_REREG_MR_ERR_CMD : 0;
}
