// SPDX-License-Identifier: GPL-2.0
/* Posts one operation of any kind on an extended QP. */
#include <endian.h>

#include "extended.h"

struct qp_options extended_options(enum ibv_qp_type type)
{
	struct qp_options options = qp_defaults(type);

	options.access |= IBV_ACCESS_FLUSH_GLOBAL;
	options.send_ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
	if (type != IBV_QPT_UD)
		options.send_ops |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	if (type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND)
		options.send_ops |= IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
				    IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_FLUSH |
				    IBV_QP_EX_WITH_ATOMIC_WRITE;
	return options;
}

struct pair extended_pair(struct device *device, enum ibv_qp_type type)
{
	struct qp_options options = extended_options(type);

	return pair_create(device, &options);
}

bool is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

void post_operation(struct endpoint *endpoint, uint64_t id, struct operation op)
{
	struct ibv_qp_ex *qp = CHECK_PTR(ibv_qp_to_qp_ex(endpoint->qp));
	uint64_t address = op.remote.addr;
	uint32_t rkey = op.remote.lkey;

	ibv_wr_start(qp);
	qp->wr_id = id;
	qp->wr_flags = IBV_SEND_SIGNALED;
	switch (op.opcode) {
	case IBV_WR_SEND:
		ibv_wr_send(qp);
		break;
	case IBV_WR_SEND_WITH_IMM:
		ibv_wr_send_imm(qp, htobe32(op.value));
		break;
	case IBV_WR_RDMA_WRITE:
		ibv_wr_rdma_write(qp, rkey, address);
		break;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		ibv_wr_rdma_write_imm(qp, rkey, address, htobe32(op.value));
		break;
	case IBV_WR_RDMA_READ:
		ibv_wr_rdma_read(qp, rkey, address);
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		ibv_wr_atomic_cmp_swp(qp, rkey, address, op.compare, op.value);
		break;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		ibv_wr_atomic_fetch_add(qp, rkey, address, op.value);
		break;
	case IBV_WR_ATOMIC_WRITE:
		ibv_wr_atomic_write(qp, rkey, address, &op.value);
		break;
	case IBV_WR_FLUSH:
		ibv_wr_flush(qp, rkey, address, op.local.length, op.placement ?: IBV_FLUSH_GLOBAL,
			     op.selectivity);
		break;
	default:
		FAIL("cannot post %s", opcode_name(op.opcode));
	}
	if (op.opcode != IBV_WR_ATOMIC_WRITE && op.opcode != IBV_WR_FLUSH)
		ibv_wr_set_sge(qp, op.local.lkey, op.local.addr, op.local.length);
	if (endpoint->options.type == IBV_QPT_UD)
		ibv_wr_set_ud_addr(qp, endpoint->ah, endpoint->peer.qpn, QKEY);
	if (endpoint->options.type == IBV_QPT_XRC_SEND)
		ibv_wr_set_xrc_srqn(qp, endpoint->peer.srqn);
	CHECK_OK(ibv_wr_complete(qp));
}
