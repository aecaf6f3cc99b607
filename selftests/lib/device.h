/* SPDX-License-Identifier: GPL-2.0 */
/* An open device with a PD, its counters and its asynchronous events. */
#ifndef SELFTEST_DEVICE_H
#define SELFTEST_DEVICE_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#define LOCAL_COPY_PARAMETER "/sys/module/ferrule/parameters/local_copy"

enum { PORT = 1 };

struct device {
	const char *name;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_device_attr_ex attr;
	enum ibv_mtu mtu;
	int gid_index;
	union ibv_gid gid;
};

/* FERRULE_DEV, or fer0. */
const char *device_name(void);
/* FERRULE_LINK_TYPE, or ferrule; and whether that is the type that libferrule opens. */
const char *link_type(void);
bool own_provider(void);
struct device *device_open(void);
struct device *device_open_named(const char *name);
/* The same context with another PD. Not to be closed. */
struct device *device_with_new_pd(const struct device *device);
/* The default is index 1, the IPv4 address. */
void device_use_gid(struct device *device, int index);
bool is_iwarp(const struct device *device);
void device_close(struct device *device);

/* Fails unless the next asynchronous event has this type. Acknowledges it. */
struct ibv_async_event expect_event(struct device *device, enum ibv_event_type type);
void expect_no_event(struct device *device);

/* The current value of a hardware counter of the port. */
uint64_t counter(const struct device *device, const char *name);

/* Whether QPs of one device skip the wire. Never so on other drivers. */
bool local_copy(const struct device *device);

struct path_mark {
	uint64_t local_messages;
	uint64_t sent_pkts;
};

struct path_mark path_mark(const struct device *device);
/* Fails unless all traffic since the mark took the path that local_copy() names. */
void check_path(const struct device *device, struct path_mark since);

#endif
