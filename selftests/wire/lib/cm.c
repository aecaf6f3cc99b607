// SPDX-License-Identifier: GPL-2.0
/* Connects two network namespaces through the RDMA CM, in one process. */
#include <netdb.h>
#include <poll.h>
#include <rdma/rdma_cma.h>

#include "cm.h"

static struct rdma_cm_id *await(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct pollfd ready = { .fd = channel->fd, .events = POLLIN };
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	if (poll(&ready, 1, patience_ms()) != 1)
		FAIL("no %s", rdma_event_str(type));
	CHECK_OK(rdma_get_cm_event(channel, &event));
	if (event->event != type)
		FAIL("got %s, status %d", rdma_event_str(event->event), event->status);
	id = event->id;
	CHECK_OK(rdma_ack_cm_event(event));
	return id;
}

static struct sockaddr *parse(const char *address, const char *port)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST };
	struct addrinfo *found;

	CHECK_EQ(getaddrinfo(address, port, &hints, &found), 0);
	return found->ai_addr;
}

/* An ID belongs to the namespace that it was made in. */
static struct rdma_cm_id *id_in(const char *namespace)
{
	struct rdma_cm_id *id;

	namespace_enter(namespace);
	CHECK_OK(rdma_create_id(CHECK_PTR(rdma_create_event_channel()), &id, NULL, RDMA_PS_TCP));
	return id;
}

static void create_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr init = {
		.qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1, 0 }, .sq_sig_all = 1
	};

	CHECK_OK(rdma_create_qp(id, NULL, &init));
}

void check_cm(struct place server, struct place client)
{
	struct rdma_cm_id *listener = id_in(server.namespace), *caller = id_in(client.namespace), *callee;
	struct ibv_send_wr send = { .opcode = IBV_WR_SEND }, *bad_send;
	struct rdma_conn_param parameters = { .retry_count = 7 };
	struct ibv_recv_wr receive = {}, *bad_receive;
	struct sockaddr *dest = parse(server.address, "7471");

	ktap_context("the RDMA CM from %s to %s", client.address, server.address);
	CHECK_OK(rdma_bind_addr(listener, dest));
	CHECK_OK(rdma_listen(listener, 1));
	CHECK_OK(rdma_resolve_addr(caller, parse(client.address, "0"), dest, patience_ms()));
	await(caller->channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK_OK(rdma_resolve_route(caller, patience_ms()));
	await(caller->channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
	create_qp(caller);
	CHECK_OK(rdma_connect(caller, &parameters));

	callee = await(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	create_qp(callee);
	CHECK_OK(ibv_post_recv(callee->qp, &receive, &bad_receive));
	CHECK_OK(rdma_accept(callee, &parameters));
	await(caller->channel, RDMA_CM_EVENT_ESTABLISHED);
	await(callee->channel, RDMA_CM_EVENT_ESTABLISHED);

	CHECK_OK(ibv_post_send(caller->qp, &send, &bad_send));
	EXPECT_OK(caller->send_cq, 0);
	EXPECT_OK(callee->recv_cq, 0);
	CHECK_OK(rdma_disconnect(caller));
	await(callee->channel, RDMA_CM_EVENT_DISCONNECTED);
	CHECK_OK(rdma_disconnect(callee));
	await(caller->channel, RDMA_CM_EVENT_DISCONNECTED);
	CHECK_OK(rdma_destroy_id(listener));
}
