// SPDX-License-Identifier: GPL-2.0
/*
 * A link that goes away under traffic gives its users errors, and hangs nobody.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include <pthread.h>
#include <unistd.h>

#include "spare.h"

enum { SIZE = 64 * PAGE };

static const char *removal;

static struct device *device;
static unsigned long completed;
static bool stop;

struct stream {
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
	enum paging paging;
	struct pair pair;
	struct buffer *buffer;
	pthread_t thread;
};

/* Keeps the send queue full until the device refuses a doorbell. */
static void *run_stream(void *argument)
{
	struct stream *stream = argument;
	struct endpoint *sender = stream->pair.a;
	struct ibv_sge local = local_at(stream->buffer, 0, sender->ah ? PAGE : SIZE);
	struct ibv_send_wr request = make_request(sender, stream->opcode, &local,
						  remote_at(stream->buffer, SIZE)), *bad;
	struct ibv_wc wc;

	while (ibv_post_send(sender->qp, &request, &bad) != EIO &&
	       !__atomic_load_n(&stop, __ATOMIC_RELAXED)) {
		if (ibv_poll_cq(sender->send_cq, 1, &wc) == 1 && wc.status == IBV_WC_SUCCESS)
			__atomic_fetch_add(&completed, 1, __ATOMIC_RELAXED);
		usleep(500);
	}
	return NULL;
}

static void removed_under_traffic(void)
{
	struct stream streams[] = {
		{ .type = IBV_QPT_RC, .opcode = IBV_WR_RDMA_WRITE, .paging = PINNED },
		{ .type = IBV_QPT_RC, .opcode = IBV_WR_RDMA_READ, .paging = IMPLICIT },
		/* With no receive posted, this one lives on its RNR timer. */
		{ .type = IBV_QPT_RC, .opcode = IBV_WR_SEND, .paging = PINNED },
		{ .type = IBV_QPT_UD, .opcode = IBV_WR_SEND, .paging = ODP },
	};
	struct device *bystander = device_open();
	struct pair others = pair_new(bystander, IBV_QPT_RC);
	struct buffer *buffer = buffer_new(bystander, PINNED, PAGE);
	union ibv_gid group = { .raw = { [10] = 0xff, 0xff, 239, 1, 2, 3 } };
	struct ibv_send_wr empty = { .opcode = IBV_WR_SEND }, *bad;
	struct ibv_async_event event;
	struct pair idle;

	device = spare_open();
	idle = pair_new(device, IBV_QPT_RC);
	for (size_t i = 0; i < ARRAY_SIZE(streams); i++) {
		streams[i].pair = pair_new(device, streams[i].type);
		streams[i].buffer = buffer_new(device, streams[i].paging, 2 * SIZE);
	}
	CHECK_OK(ibv_attach_mcast(streams[3].pair.b->qp, &group, 0));
	for (size_t i = 0; i < ARRAY_SIZE(streams); i++)
		CHECK_OK(pthread_create(&streams[i].thread, NULL, run_stream, &streams[i]));
	WAIT_FOR(__atomic_load_n(&completed, __ATOMIC_RELAXED) > 20);

	ktap_context("%s", removal);
	shell("%s", removal);
	WAIT_FOR(!spare_link_exists());
	/* libferrule rings no doorbell for a queue that is full. */
	__atomic_store_n(&stop, own_provider(), __ATOMIC_RELAXED);
	for (size_t i = 0; i < ARRAY_SIZE(streams); i++) {
		CHECK_OK(pthread_join(streams[i].thread, NULL));
		check_guards(streams[i].buffer);
	}
	do {
		CHECK_OK(ibv_get_async_event(device->context, &event));
		ibv_ack_async_event(&event);
	} while (event.event_type != IBV_EVENT_DEVICE_FATAL);
	CHECK(!ibv_alloc_pd(device->context));
	CHECK_EQ(ibv_post_send(idle.a->qp, &empty, &bad), EIO);
	move_bytes(others, IBV_WR_SEND, buffer, 0, buffer, 8, 8);
}

static void deleted_and_added_again(void)
{
	for (unsigned long round = 0; round < scaled(2, 10); round++) {
		struct device *fresh = spare_open();
		struct buffer *from = buffer_new(fresh, PINNED, PAGE);
		struct buffer *to = buffer_new(fresh, ODP, PAGE);

		buffer_fill(from, 1);
		move_bytes(pair_new(fresh, IBV_QPT_RC), IBV_WR_SEND, to, 0, from, 0, PAGE);
		check_buffer(to, 1);
		/* The earlier devices stay open, with their rings mapped. */
		shell("rdma link delete " SPARE_DEVICE);
	}
}

static void expect_port(enum ibv_event_type type, enum ibv_port_state state)
{
	struct ibv_async_event event;
	struct ibv_port_attr port;

	do {
		CHECK_OK(ibv_get_async_event(device->context, &event));
		ibv_ack_async_event(&event);
	} while (event.event_type == IBV_EVENT_GID_CHANGE);
	CHECK_EQ(event.event_type, type);
	CHECK_EQ(event.element.port_num, PORT);
	CHECK_OK(ibv_query_port(device->context, PORT, &port));
	CHECK_EQ(port.state, state);
}

static void port_events(void)
{
	device = spare_open();
	shell("ip link set spare1 down");
	expect_port(IBV_EVENT_PORT_ERR, IBV_PORT_DOWN);
	CHECK_EQ(counter(device, "link_downed"), 1);
	shell("ip link set spare1 up");
	expect_port(IBV_EVENT_PORT_ACTIVE, IBV_PORT_ACTIVE);
	shell("ip address add 198.51.100.10/24 dev " SPARE_NETDEV);
	expect_event(device, IBV_EVENT_GID_CHANGE);
}

static void run(void (*test)(void), const char *name)
{
	ktap_run(test, "%s", name);
	spare_remove();
}

int main(void)
{
	ktap_time_limit = 60;
	for (unsigned long round = 0; round < scaled(1, 5); round++) {
		removal = "rdma link delete " SPARE_DEVICE;
		run(removed_under_traffic, "the link is deleted under traffic");
		removal = "ip link delete " SPARE_NETDEV;
		run(removed_under_traffic, "the netdev is removed under traffic");
	}
	run(deleted_and_added_again, "a link comes back while its old users live");
	run(port_events, "carrier and address changes raise events");
	return ktap_done();
}
