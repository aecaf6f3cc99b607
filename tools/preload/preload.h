/* SPDX-License-Identifier: GPL-2.0 */
/* libferrule-preload.so: what Ferrule needs in user space and rdma-core's rxe provider lacks. */
#ifndef FERRULE_PRELOAD_H
#define FERRULE_PRELOAD_H

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>

#include <infiniband/verbs.h>

#define FERRULE_VENDOR_ID	0xffffff
#define FERRULE_PART_ID		0xfe44

/* The definition of @name that this library hides. */
#define NEXT(name)		((typeof(&name))dlsym(RTLD_NEXT, #name))

/* Root can rewrite a device's name and description, but not these. */
static inline bool is_ferrule(struct ibv_context *context)
{
	struct ibv_device_attr attr;
	int saved = errno;
	bool ours;

	ours = !ibv_query_device(context, &attr) &&
	       attr.vendor_id == FERRULE_VENDOR_ID &&
	       attr.vendor_part_id == FERRULE_PART_ID;
	errno = saved;
	return ours;
}

#endif
