// SPDX-License-Identifier: GPL-2.0
/*
 * XRC within one link: which SRQ, domain and CQ a request reaches, and sharing
 * a target between processes. wire/providers.c has every operation under loss.
 *
 * ferrule-run: provider=ferrule
 * ferrule-run: provider=ferrule module="local_copy=0"
 */
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mapping.h"
#include "selftest.h"

enum { SIZE = 5 * PAGE + 3 };

static struct device *device;
static struct pair pair;
static struct buffer *near;
static enum paging paging;

static void set_up(void)
{
	device = device_open();
	pair = pair_new(device, IBV_QPT_XRC_SEND);
	near = buffer_new(device, paging, SIZE);
}

/* The target as seen through a new SRQ of @xrcd, with its own PD and CQ. */
static struct endpoint *another_srq(struct device *in, struct ibv_xrcd *xrcd)
{
	struct endpoint *end = CHECK_PTR(calloc(1, sizeof(*end)));

	end->device = device_with_new_pd(in);
	end->recv_cq = CHECK_PTR(ibv_create_cq(in->context, 64, NULL, NULL, 0));
	end->options.srq = xrc_srq_create(end->device, xrcd, end->recv_cq);
	return end;
}

static struct pair aimed_at(struct endpoint *end)
{
	pair.a->peer.srqn = srq_number(end->options.srq);
	return (struct pair){ pair.a, end };
}

static void each_request_picks_its_srq(void)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE };
	struct endpoint *ends[2];
	struct path_mark mark;

	set_up();
	mark = path_mark(device);
	ends[0] = pair.b;
	ends[1] = another_srq(device, pair.b->options.xrcd);
	for (int round = 0; round < 4; round++) {
		struct endpoint *end = ends[round % 2];
		struct buffer *far = buffer_new(end->device, paging, SIZE);

		buffer_fill(near, 1 + round);
		move_bytes(aimed_at(end), opcodes[round / 2], far, 0, near, 0, SIZE);
		check_buffer(far, 1 + round);
		buffer_fill(far, 9 + round);
		move_bytes(aimed_at(end), IBV_WR_RDMA_READ, near, 0, far, 0, SIZE);
		check_buffer(near, 9 + round);
		EXPECT_IDLE(ends[!(round % 2)]->recv_cq);
	}
	check_path(device, mark);
}

static void keys_belong_to_the_srq(void)
{
	set_up();
	aimed_at(another_srq(device, pair.b->options.xrcd));
	CHECK_EQ(transfer(pair.a, IBV_WR_RDMA_READ, local_at(near, 0, 8), remote_at(near, 8)),
		 IBV_WC_REM_ACCESS_ERR);
	expect_event(device, IBV_EVENT_QP_ACCESS_ERR);
}

static void expect_invalid(void)
{
	CHECK_EQ(transfer(pair.a, IBV_WR_SEND, local_at(near, 0, 8), NO_REMOTE),
		 IBV_WC_REM_INV_REQ_ERR);
	CHECK_EQ(endpoint_state(pair.b), IBV_QPS_ERR);
}

static void srq_of_another_domain(void)
{
	struct endpoint *stranger;

	set_up();
	stranger = another_srq(device, xrcd_open(device, -1));
	post_recv(stranger, 1, local_at(buffer_new(stranger->device, PINNED, 8), 0, 8));
	aimed_at(stranger);
	expect_invalid();
	EXPECT_IDLE(stranger->recv_cq);
}

static void destroyed_srq(void)
{
	set_up();
	CHECK_OK(ibv_destroy_srq(pair.b->options.srq));
	expect_invalid();
}

static void rc_is_no_peer(void)
{
	struct qp_options xrc = qp_defaults(IBV_QPT_XRC_SEND), rc = qp_defaults(IBV_QPT_RC);

	set_up();
	xrc.timeout = 8;
	xrc.retry_cnt = 1;
	pair = pair_connect(endpoint_create(device, &xrc), endpoint_create(device, &rc));
	CHECK_EQ(transfer(pair.a, IBV_WR_RDMA_WRITE, local_at(near, 0, 8), remote_at(near, 8)),
		 IBV_WC_RETRY_EXC_ERR);
}

/* Makes the target, and ends once the other process has opened it. */
static void creator(int file, int socket)
{
	struct qp_options options = qp_defaults(IBV_QPT_XRC_RECV);
	struct device *own = device_open();
	char opened;

	options.xrcd = xrcd_open(own, file);
	endpoint_connect_over(endpoint_create(own, &options), socket);
	CHECK_EQ(read(socket, &opened, 1), 1);
	_exit(0);
}

static void target_outlives_its_creator(void)
{
	struct qp_options options = qp_defaults(IBV_QPT_XRC_SEND);
	struct ibv_qp_open_attr open = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_type = IBV_QPT_XRC_RECV,
	};
	int file = memory_file(0), sockets[2], status;
	struct endpoint *end;
	struct buffer *far;
	struct ibv_qp *target;

	CHECK_SYS(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	if (!CHECK_SYS(fork()))
		creator(file, sockets[1]);
	device = device_open();
	pair.a = endpoint_create(device, &options);
	endpoint_connect_over(pair.a, sockets[0]);
	open.qp_num = pair.a->peer.qpn;
	open.xrcd = xrcd_open(device, -1);
	CHECK(!ibv_open_qp(device->context, &open));
	open.xrcd = xrcd_open(device, file);
	target = CHECK_PTR(ibv_open_qp(device->context, &open));
	CHECK_EQ(write(sockets[0], "", 1), 1);
	CHECK_SYS(wait(&status));
	CHECK_EQ(status, 0);

	end = another_srq(device, open.xrcd);
	near = buffer_new(device, PINNED, SIZE);
	far = buffer_new(end->device, PINNED, SIZE);
	buffer_fill(near, 5);
	move_bytes(aimed_at(end), IBV_WR_SEND, far, 0, near, 0, SIZE);
	check_buffer(far, 5);
	CHECK_OK(ibv_destroy_qp(target));
	CHECK(!ibv_open_qp(device->context, &open));
}

int main(void)
{
	ktap_run(keys_belong_to_the_srq, "a remote key must be of the SRQ's PD");
	ktap_run(srq_of_another_domain, "an SRQ of another XRC domain is an invalid request");
	ktap_run(destroyed_srq, "so is one that is gone");
	ktap_run(rc_is_no_peer, "an RC QP does not hear an XRC initiator");
	ktap_run(target_outlives_its_creator, "another process opens a target, and keeps it");
	for (paging = 0; paging < PAGINGS; paging++)
		ktap_run(each_request_picks_its_srq, "each request picks its SRQ, %s",
			 paging_names[paging]);
	return ktap_done();
}
