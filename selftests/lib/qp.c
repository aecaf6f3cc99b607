// SPDX-License-Identifier: GPL-2.0
/* Creates queue pairs and takes them through their states. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "buffer.h"
#include "ktap.h"
#include "qp.h"

struct qp_options qp_defaults(enum ibv_qp_type type)
{
	return (struct qp_options){
		.type = type,
		.cap = {
			.max_send_wr = 64,
			.max_recv_wr = 64,
			.max_send_sge = 4,
			.max_recv_sge = 4,
		},
		.access = ACCESS_ALL,
		.psn = 0xfffff0,
		.timeout = 17,
		.retry_cnt = 7,
		.rnr_retry = 7,
		.min_rnr_timer = 12,
		.rd_atomic = 16,
		.hop_limit = 64,
	};
}

const char *qp_type_name(enum ibv_qp_type type)
{
	return type == IBV_QPT_RC ? "RC" : type == IBV_QPT_UC ? "UC" :
	       type == IBV_QPT_UD ? "UD" : "XRC";
}

struct qp_options qp_peer_options(const struct qp_options *options)
{
	struct qp_options peer = *options;

	if (options->type == IBV_QPT_XRC_SEND) {
		peer.type = IBV_QPT_XRC_RECV;
		peer.send_ops = 0;
	}
	return peer;
}

struct ibv_xrcd *xrcd_open(struct device *device, int fd)
{
	struct ibv_xrcd_init_attr init = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = fd,
		.oflags = O_CREAT,
	};

	return CHECK_PTR(ibv_open_xrcd(device->context, &init));
}

struct ibv_srq *xrc_srq_create(struct device *device, struct ibv_xrcd *xrcd, struct ibv_cq *cq)
{
	struct ibv_srq_init_attr_ex init = {
		.attr = { .max_wr = 64, .max_sge = 4 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = device->pd,
		.xrcd = xrcd,
		.cq = cq,
	};

	return CHECK_PTR(ibv_create_srq_ex(device->context, &init));
}

uint32_t srq_number(struct ibv_srq *srq)
{
	uint32_t number;

	CHECK_OK(ibv_get_srq_num(srq, &number));
	return number;
}

struct endpoint *endpoint_create(struct device *device, const struct qp_options *options)
{
	struct endpoint *endpoint = CHECK_PTR(calloc(1, sizeof(*endpoint)));
	struct ibv_qp_init_attr_ex init = {
		.qp_type = options->type,
		.cap = options->cap,
		.srq = options->srq,
		.sq_sig_all = options->signal_all,
		.pd = device->pd,
		.send_ops_flags = options->send_ops,
		.comp_mask = IBV_QP_INIT_ATTR_PD |
			     (options->send_ops ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
	};

	/* Queues may be rounded up to a power of two, and a test may fill them. */
	init.send_cq = CHECK_PTR(ibv_create_cq(device->context, 2 * init.cap.max_send_wr + 1,
					       endpoint, options->channel, 0));
	init.recv_cq = CHECK_PTR(ibv_create_cq(device->context, 2 * init.cap.max_recv_wr + 1,
					       endpoint, options->channel, 0));
	endpoint->device = device;
	endpoint->send_cq = init.send_cq;
	endpoint->recv_cq = init.recv_cq;
	endpoint->options = *options;
	if (options->type == IBV_QPT_XRC_RECV) {
		init = (struct ibv_qp_init_attr_ex){
			.qp_type = IBV_QPT_XRC_RECV,
			.comp_mask = IBV_QP_INIT_ATTR_XRCD,
			.xrcd = options->xrcd ?: xrcd_open(device, -1),
		};
		endpoint->options.xrcd = init.xrcd;
		endpoint->options.srq = xrc_srq_create(device, init.xrcd, endpoint->recv_cq);
	}
	endpoint->qp = CHECK_PTR(ibv_create_qp_ex(device->context, &init));
	endpoint->options.cap = init.cap;
	return endpoint;
}

struct qp_address endpoint_address(const struct endpoint *endpoint)
{
	return (struct qp_address){
		.gid = endpoint->device->gid,
		.qpn = endpoint->qp->qp_num,
		.psn = endpoint->options.psn,
		.srqn = endpoint->options.type == IBV_QPT_XRC_RECV ?
			srq_number(endpoint->options.srq) : 0,
	};
}

struct ibv_ah_attr endpoint_path(const struct endpoint *endpoint, union ibv_gid to)
{
	return (struct ibv_ah_attr){
		.is_global = 1,
		.port_num = PORT,
		.grh.dgid = to,
		.grh.sgid_index = endpoint->device->gid_index,
		.grh.hop_limit = endpoint->options.hop_limit,
		.grh.traffic_class = endpoint->options.traffic_class,
	};
}

int endpoint_step(const struct endpoint *endpoint, enum ibv_qp_state to, struct ibv_qp_attr *attr)
{
	const struct qp_options *options = &endpoint->options;
	bool connected = options->type != IBV_QPT_UD;
	bool requests = options->type == IBV_QPT_RC || options->type == IBV_QPT_XRC_SEND;
	bool responds = options->type == IBV_QPT_RC || options->type == IBV_QPT_XRC_RECV;
	int mask = IBV_QP_STATE;

	*attr = (struct ibv_qp_attr){
		.qp_state = to,
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = options->access,
		.ah_attr = endpoint_path(endpoint, endpoint->peer.gid),
		.path_mtu = options->mtu ?: endpoint->device->mtu,
		.dest_qp_num = endpoint->peer.qpn,
		.rq_psn = endpoint->peer.psn,
		.sq_psn = options->psn,
		.max_dest_rd_atomic = options->rd_atomic,
		.max_rd_atomic = options->rd_atomic,
		.min_rnr_timer = options->min_rnr_timer,
		.timeout = options->timeout,
		.retry_cnt = options->retry_cnt,
		.rnr_retry = options->rnr_retry,
	};
	if (to == IBV_QPS_INIT)
		mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			(connected ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY);
	if (to == IBV_QPS_RTR && connected)
		mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	if (to == IBV_QPS_RTR && responds)
		mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	if (to == IBV_QPS_RTS)
		mask |= IBV_QP_SQ_PSN;
	if (to == IBV_QPS_RTS && responds)
		mask |= IBV_QP_TIMEOUT;
	if (to == IBV_QPS_RTS && requests)
		mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC;
	return mask;
}

void endpoint_move(struct endpoint *endpoint, enum ibv_qp_state to)
{
	struct ibv_qp_attr attr;
	int mask = endpoint_step(endpoint, to, &attr);

	/* The way back from SQD or SQE takes no attributes. */
	if (to == IBV_QPS_RTS && endpoint->qp->state != IBV_QPS_RTR)
		mask = IBV_QP_STATE;
	CHECK_OK(ibv_modify_qp(endpoint->qp, &attr, mask));
}

void endpoint_connect(struct endpoint *endpoint, struct qp_address peer)
{
	struct ibv_ah_attr path = endpoint_path(endpoint, peer.gid);

	endpoint->peer = peer;
	endpoint_move(endpoint, IBV_QPS_INIT);
	endpoint_move(endpoint, IBV_QPS_RTR);
	endpoint_move(endpoint, IBV_QPS_RTS);
	if (endpoint->options.type != IBV_QPT_UD)
		return;
	if (endpoint->ah)
		CHECK_OK(ibv_destroy_ah(endpoint->ah));
	endpoint->ah = CHECK_PTR(ibv_create_ah(endpoint->device->pd, &path));
}

void endpoint_connect_over(struct endpoint *endpoint, int socket)
{
	struct qp_address address = endpoint_address(endpoint);
	char ready = 1;

	CHECK_EQ(send(socket, &address, sizeof(address), 0), sizeof(address));
	CHECK_EQ(recv(socket, &address, sizeof(address), MSG_WAITALL), sizeof(address));
	endpoint_connect(endpoint, address);
	CHECK_EQ(send(socket, &ready, 1, 0), 1);
	CHECK_EQ(recv(socket, &ready, 1, 0), 1);
}

enum ibv_qp_state endpoint_state(const struct endpoint *endpoint)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	CHECK_OK(ibv_query_qp(endpoint->qp, &attr, IBV_QP_STATE, &init));
	return attr.qp_state;
}

void endpoint_destroy(struct endpoint *endpoint)
{
	CHECK_OK(ibv_destroy_qp(endpoint->qp));
	if (endpoint->options.type == IBV_QPT_XRC_RECV)
		CHECK_OK(ibv_destroy_srq(endpoint->options.srq));
	CHECK_OK(ibv_destroy_cq(endpoint->send_cq));
	CHECK_OK(ibv_destroy_cq(endpoint->recv_cq));
	if (endpoint->ah)
		CHECK_OK(ibv_destroy_ah(endpoint->ah));
	free(endpoint);
}

struct pair pair_connect(struct endpoint *a, struct endpoint *b)
{
	endpoint_connect(a, endpoint_address(b));
	endpoint_connect(b, endpoint_address(a));
	return (struct pair){ a, b };
}

struct pair pair_create(struct device *device, const struct qp_options *options)
{
	struct qp_options peer = qp_peer_options(options);

	return pair_connect(endpoint_create(device, options), endpoint_create(device, &peer));
}

struct pair pair_new(struct device *device, enum ibv_qp_type type)
{
	struct qp_options options = qp_defaults(type);

	return pair_create(device, &options);
}

static void endpoint_reset(struct endpoint *endpoint)
{
	struct ibv_wc wc;

	endpoint_move(endpoint, IBV_QPS_RESET);
	while (ibv_poll_cq(endpoint->send_cq, 1, &wc) > 0)
		continue;
	while (ibv_poll_cq(endpoint->recv_cq, 1, &wc) > 0)
		continue;
}

void pair_reconnect(struct pair pair)
{
	endpoint_reset(pair.a);
	endpoint_reset(pair.b);
	pair_connect(pair.a, pair.b);
}

void pair_destroy(struct pair pair)
{
	endpoint_destroy(pair.a);
	endpoint_destroy(pair.b);
}
