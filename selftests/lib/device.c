// SPDX-License-Identifier: GPL-2.0
/* Opens devices and reads their counters and events. */
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device.h"
#include "ktap.h"

#define COUNTER_PATH "/sys/class/infiniband/%s/ports/1/hw_counters/%s"

const char *device_name(void)
{
	return getenv("FERRULE_DEV") ?: "fer0";
}

const char *link_type(void)
{
	return getenv("FERRULE_LINK_TYPE") ?: "ferrule";
}

bool own_provider(void)
{
	return !strcmp(link_type(), "ferrule_native");
}

bool is_iwarp(const struct device *device)
{
	return device->context->device->transport_type == IBV_TRANSPORT_IWARP;
}

struct device *device_open(void)
{
	return device_open_named(device_name());
}

struct device *device_open_named(const char *name)
{
	struct ibv_device **list = CHECK_PTR(ibv_get_device_list(NULL));
	struct device *device = CHECK_PTR(calloc(1, sizeof(*device)));
	struct ibv_port_attr port;

	for (int i = 0; list[i]; i++)
		if (!strcmp(ibv_get_device_name(list[i]), name))
			device->context = CHECK_PTR(ibv_open_device(list[i]));
	ibv_free_device_list(list);
	if (!device->context)
		FAIL("there is no RDMA device %s", name);

	device->name = ibv_get_device_name(device->context->device);
	device->pd = CHECK_PTR(ibv_alloc_pd(device->context));
	CHECK_OK(ibv_query_device_ex(device->context, NULL, &device->attr));
	CHECK_OK(ibv_query_port(device->context, PORT, &port));
	device->mtu = port.active_mtu;
	device_use_gid(device, is_iwarp(device) ? 0 : 1);
	return device;
}

struct device *device_with_new_pd(const struct device *device)
{
	struct device *other = CHECK_PTR(malloc(sizeof(*other)));

	*other = *device;
	other->pd = CHECK_PTR(ibv_alloc_pd(device->context));
	return other;
}

void device_use_gid(struct device *device, int index)
{
	device->gid_index = index;
	CHECK_OK(ibv_query_gid(device->context, PORT, index, &device->gid));
}

void device_close(struct device *device)
{
	CHECK_OK(ibv_dealloc_pd(device->pd));
	CHECK_OK(ibv_close_device(device->context));
	free(device);
}

static bool next_event(struct device *device, int ms, struct ibv_async_event *event)
{
	struct pollfd ready = { .fd = device->context->async_fd, .events = POLLIN };

	if (!CHECK_SYS(poll(&ready, 1, ms)))
		return false;
	CHECK_OK(ibv_get_async_event(device->context, event));
	ibv_ack_async_event(event);
	return true;
}

struct ibv_async_event expect_event(struct device *device, enum ibv_event_type type)
{
	struct ibv_async_event event;

	if (!next_event(device, patience_ms(), &event))
		FAIL("no event '%s'", ibv_event_type_str(type));
	if (event.event_type != type)
		FAIL("event '%s', not '%s'", ibv_event_type_str(event.event_type),
		     ibv_event_type_str(type));
	return event;
}

void expect_no_event(struct device *device)
{
	struct ibv_async_event event;

	if (next_event(device, 30, &event))
		FAIL("unexpected event '%s'", ibv_event_type_str(event.event_type));
}

uint64_t counter(const struct device *device, const char *name)
{
	/*
	 * The core serves cached values until the jiffy after their lifespan,
	 * even when that is 0. The coarse clock ticks with jiffies.
	 */
	struct timespec before, now;

	write_text("0", COUNTER_PATH, device->name, "lifespan");
	clock_gettime(CLOCK_MONOTONIC_COARSE, &before);
	do {
		usleep(500);
		clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	} while (now.tv_sec == before.tv_sec && now.tv_nsec == before.tv_nsec);
	return read_number(COUNTER_PATH, device->name, name);
}

static bool has_local_path(const struct device *device)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), COUNTER_PATH, device->name, "local_messages");
	return !access(path, F_OK);
}

bool local_copy(const struct device *device)
{
	return has_local_path(device) && read_number(LOCAL_COPY_PARAMETER);
}

struct path_mark path_mark(const struct device *device)
{
	return (struct path_mark){
		.local_messages = has_local_path(device) ? counter(device, "local_messages") : 0,
		.sent_pkts = counter(device, "sent_pkts"),
	};
}

void check_path(const struct device *device, struct path_mark since)
{
	struct path_mark now = path_mark(device);

	if (local_copy(device)) {
		CHECK_NE(now.local_messages, since.local_messages);
		CHECK_EQ(now.sent_pkts, since.sent_pkts);
	} else {
		CHECK_EQ(now.local_messages, since.local_messages);
		CHECK_NE(now.sent_pkts, since.sent_pkts);
	}
}
