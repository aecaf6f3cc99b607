// SPDX-License-Identifier: GPL-2.0
/* The calls on a context's doorbell file, which carry call stacks in the checking mode. */
#include <dlfcn.h>
#include <execinfo.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "ferrule.h"

enum { MAX_FRAMES = 24 };

static char program[PATH_MAX];
static struct dl_find_object provider;

static void locate_objects(void)
{
	_dl_find_object(program, &provider);
	if (readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
		strcpy(program, "?");
}

/* Writes "FILE+OFFSET" for each caller, as many as fit. Naming them waits for a finding. */
static size_t describe_callers(char text[FERRULE_MAX_STACK])
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	void *frames[MAX_FRAMES];
	int count = backtrace(frames, MAX_FRAMES);
	size_t used = 0;

	pthread_once(&once, locate_objects);
	for (int i = 0; i < count; i++) {
		/* A return address may belong to the line after the call. */
		char *call = (char *)frames[i] - 1;
		struct dl_find_object found;
		struct link_map *map;
		size_t length;

		if (_dl_find_object(call, &found) || found.dlfo_link_map == provider.dlfo_link_map)
			continue;
		map = found.dlfo_link_map;
		length = snprintf(text + used, FERRULE_MAX_STACK - used, "%s+%#lx\n",
				  *map->l_name ? map->l_name : program,
				  (unsigned long)call - map->l_addr);
		if (length >= FERRULE_MAX_STACK - used)
			break;
		used += length;
	}
	return used;
}

static int call_with_stack(struct fer_context *context, unsigned long command, uint32_t object)
{
	char text[FERRULE_MAX_STACK];
	struct ferrule_call call = { object, describe_callers(text), (uintptr_t)text };

	return ioctl(context->doorbell_fd, command, &call) ? errno : 0;
}

int fer_ring_doorbell(struct fer_qp *qp)
{
	struct fer_context *context = to_context(qp->ibv.qp.context);
	struct ibv_send_wr *none;

	if (context->checked)
		return call_with_stack(context, FERRULE_IOC_RING_FROM, qp->ibv.qp.qp_num);
	if (context->doorbell_fd < 0)
		return ibv_cmd_post_send(&qp->ibv.qp, NULL, &none);
	return ioctl(context->doorbell_fd, FERRULE_IOC_RING,
		     (unsigned long)qp->ibv.qp.qp_num) ? errno : 0;
}

void fer_note_registration(struct ibv_context *context, uint32_t key)
{
	/* If this fails, a finding merely lacks the stack. */
	if (to_context(context)->checked)
		call_with_stack(to_context(context), FERRULE_IOC_REGISTERED, key);
}
