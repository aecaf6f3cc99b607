// SPDX-License-Identifier: GPL-2.0
/* Changing the link's card, and making objects that it may refuse. */
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "card.h"

struct device *device;
struct ibv_device_attr advertised;

static void (*body)(void);

void set_card(const char *name, uint32_t value)
{
	char text[16];

	snprintf(text, sizeof(text), "%u", value);
	write_text(text, "/proc/sys/net/ferrule/%s/card_%s", device->name, name);
	/* The first is answered from the core's copy, and the second by the driver. */
	CHECK_OK(ibv_query_device(device->context, &advertised));
	CHECK_OK(ibv_query_device_ex(device->context, NULL, &device->attr));
	CHECK_SAME(&advertised, &device->attr.orig_attr, sizeof(advertised));
	CHECK_EQ(advertised.vendor_id, 0xffffff);
}

static void open_and_run(void)
{
	device = device_open();
	body();
}

void run_case(void (*test)(void), const char *name)
{
	glob_t found;

	body = test;
	ktap_run(open_and_run, "%s", name);
	CHECK_OK(glob("/sys/module/ferrule/parameters/card_*", 0, NULL, &found));
	for (char **path = found.gl_pathv; *path; path++)
		write_text(read_text("%s", *path), "/proc/sys/net/ferrule/%s%s", device_name(),
			   strrchr(*path, '/'));
	globfree(&found);
}

struct ibv_qp *try_qp(enum ibv_qp_type type, struct ibv_qp_cap *cap)
{
	static struct ibv_cq *cq;
	struct ibv_qp_init_attr init = { .qp_type = type };
	struct ibv_qp *qp;

	if (!cq)
		cq = CHECK_PTR(ibv_create_cq(device->context, 1, NULL, NULL, 0));
	init.send_cq = cq;
	init.recv_cq = cq;
	if (cap)
		init.cap = *cap;
	qp = ibv_create_qp(device->pd, &init);
	if (cap)
		*cap = init.cap;
	return qp;
}

struct ibv_srq *try_srq(uint32_t max_wr, uint32_t max_sge)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = max_wr, .max_sge = max_sge } };

	return ibv_create_srq(device->pd, &init);
}

int try_attach(struct ibv_qp *qp, int group)
{
	union ibv_gid gid = { .raw = { [10] = 0xff, 0xff, 239, 1, 0, group } };

	return ibv_attach_mcast(qp, &gid, 0);
}
