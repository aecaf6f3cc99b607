// SPDX-License-Identifier: GPL-2.0
/* Builds and posts work requests and polls completions. */
#include <sched.h>
#include <unistd.h>

#include "ktap.h"
#include "work.h"

struct ibv_sge local_at(const struct buffer *buffer, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)buffer->data + offset, length, buffer->mr->lkey };
}

struct ibv_sge remote_at(const struct buffer *buffer, size_t offset)
{
	return (struct ibv_sge){ (uintptr_t)buffer->data + offset, 0, buffer->mr->rkey };
}

struct ibv_send_wr make_request(const struct endpoint *endpoint, enum ibv_wr_opcode opcode,
				struct ibv_sge *local, struct ibv_sge remote)
{
	struct ibv_send_wr request = {
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = local,
		.num_sge = local ? 1 : 0,
		.qp_type.xrc.remote_srqn = endpoint->peer.srqn,
	};

	if (endpoint->options.type == IBV_QPT_UD) {
		request.wr.ud.ah = endpoint->ah;
		request.wr.ud.remote_qpn = endpoint->peer.qpn;
		request.wr.ud.remote_qkey = QKEY;
	} else if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		request.wr.atomic.remote_addr = remote.addr;
		request.wr.atomic.rkey = remote.lkey;
	} else {
		request.wr.rdma.remote_addr = remote.addr;
		request.wr.rdma.rkey = remote.lkey;
	}
	return request;
}

void post_request(struct endpoint *endpoint, struct ibv_send_wr *request)
{
	struct ibv_send_wr *bad;

	CHECK_OK(ibv_post_send(endpoint->qp, request, &bad));
}

void post_send(struct endpoint *endpoint, uint64_t id, enum ibv_wr_opcode opcode,
	       struct ibv_sge local, struct ibv_sge remote)
{
	struct ibv_send_wr request = make_request(endpoint, opcode, &local, remote);

	request.wr_id = id;
	post_request(endpoint, &request);
}

void post_recv_list(struct endpoint *endpoint, uint64_t id, struct ibv_sge *list, int count)
{
	struct ibv_recv_wr request = { .wr_id = id, .sg_list = list, .num_sge = count }, *bad;

	if (endpoint->options.srq)
		CHECK_OK(ibv_post_srq_recv(endpoint->options.srq, &request, &bad));
	else
		CHECK_OK(ibv_post_recv(endpoint->qp, &request, &bad));
}

void post_recv(struct endpoint *endpoint, uint64_t id, struct ibv_sge local)
{
	post_recv_list(endpoint, id, &local, 1);
}

bool poll_within(struct ibv_cq *cq, unsigned int ms, struct ibv_wc *wc)
{
	uint64_t end = 0;

	for (unsigned int tries = 0; !CHECK_SYS(ibv_poll_cq(cq, 1, wc)); tries++) {
		if (!end)
			end = now_ms() + ms;
		else if (now_ms() > end)
			return CHECK_SYS(ibv_poll_cq(cq, 1, wc));
		/* Leave the few CPUs of a guest to the driver's workers. */
		if (tries < 100)
			sched_yield();
		else
			usleep(200);
	}
	return true;
}

struct ibv_wc expect_at(const char *file, int line, struct ibv_cq *cq, uint64_t id,
			enum ibv_wc_status status)
{
	struct ibv_wc wc;

	if (!poll_within(cq, patience_ms(), &wc))
		ktap_fail(file, line, "request %lu did not complete", id);
	if (wc.wr_id != id || wc.status != status)
		ktap_fail(file, line, "request %lu completed with '%s', not %lu with '%s'",
			  wc.wr_id, ibv_wc_status_str(wc.status), id, ibv_wc_status_str(status));
	return wc;
}

void expect_idle_at(const char *file, int line, struct ibv_cq *cq)
{
	struct ibv_wc wc;

	if (poll_within(cq, 20, &wc))
		ktap_fail(file, line, "request %lu completed unexpectedly, with '%s'",
			  wc.wr_id, ibv_wc_status_str(wc.status));
}

enum ibv_wc_status transfer(struct endpoint *endpoint, enum ibv_wr_opcode opcode,
			    struct ibv_sge local, struct ibv_sge remote)
{
	struct ibv_wc wc;

	post_send(endpoint, 0, opcode, local, remote);
	if (!poll_within(endpoint->send_cq, patience_ms(), &wc))
		FAIL("%s of %u bytes did not complete", opcode_name(opcode), local.length);
	return wc.status;
}

void post_move(struct pair pair, uint64_t id, enum ibv_wr_opcode opcode, struct buffer *to,
	       size_t to_offset, struct buffer *from, size_t from_offset, uint32_t length)
{
	if (opcode == IBV_WR_SEND)
		post_recv(pair.b, id, local_at(to, to_offset, length));
	if (opcode == IBV_WR_RDMA_READ)
		post_send(pair.a, id, opcode, local_at(to, to_offset, length),
			  remote_at(from, from_offset));
	else
		post_send(pair.a, id, opcode, local_at(from, from_offset, length),
			  remote_at(to, to_offset));
}

void move_bytes(struct pair pair, enum ibv_wr_opcode opcode, struct buffer *to, size_t to_offset,
		struct buffer *from, size_t from_offset, uint32_t length)
{
	post_move(pair, 0, opcode, to, to_offset, from, from_offset, length);
	EXPECT_OK(pair.a->send_cq, 0);
	if (opcode == IBV_WR_SEND)
		CHECK_EQ(EXPECT_OK(pair.b->recv_cq, 0).byte_len, length);
}

const char *opcode_name(enum ibv_wr_opcode opcode)
{
	static const char *const names[] = {
		[IBV_WR_RDMA_WRITE] = "WRITE",
		[IBV_WR_RDMA_WRITE_WITH_IMM] = "WRITE with immediate",
		[IBV_WR_SEND] = "SEND",
		[IBV_WR_SEND_WITH_IMM] = "SEND with immediate",
		[IBV_WR_RDMA_READ] = "READ",
		[IBV_WR_ATOMIC_CMP_AND_SWP] = "compare-and-swap",
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = "fetch-and-add",
		[IBV_WR_LOCAL_INV] = "local invalidate",
		[IBV_WR_BIND_MW] = "bind",
		[IBV_WR_SEND_WITH_INV] = "SEND with invalidate",
		[IBV_WR_FLUSH] = "flush",
		[IBV_WR_ATOMIC_WRITE] = "atomic write",
	};

	return opcode < ARRAY_SIZE(names) && names[opcode] ? names[opcode] : "an unknown opcode";
}
