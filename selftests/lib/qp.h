/* SPDX-License-Identifier: GPL-2.0 */
/* Queue pairs with their CQs, connected to each other or to a remote peer. */
#ifndef SELFTEST_QP_H
#define SELFTEST_QP_H

#include "device.h"

enum { QKEY = 0x11223344, GRH_LENGTH = 40 };

struct qp_options {
	enum ibv_qp_type type;
	struct ibv_qp_cap cap;
	struct ibv_srq *srq;
	/* Of an XRC target, which gets a new one if this is NULL, and always an SRQ in it. */
	struct ibv_xrcd *xrcd;
	/* For both CQs. */
	struct ibv_comp_channel *channel;
	/* IBV_QP_EX_WITH_*: not 0 makes an extended QP. */
	uint64_t send_ops;
	bool signal_all;
	unsigned int access;
	/* 0 is the port's. */
	enum ibv_mtu mtu;
	uint32_t psn;
	uint8_t timeout, retry_cnt, rnr_retry, min_rnr_timer, rd_atomic;
	uint8_t hop_limit, traffic_class;
};

/* What a peer must know. Plain data, fit to send through a pipe or a socket. */
struct qp_address {
	union ibv_gid gid;
	uint32_t qpn;
	uint32_t psn;
	/* An XRC target's. */
	uint32_t srqn;
};

struct endpoint {
	struct device *device;
	struct qp_options options;
	struct ibv_qp *qp;
	struct ibv_cq *send_cq, *recv_cq;
	struct qp_address peer;
	/* UD only: leads to the peer. */
	struct ibv_ah *ah;
};

struct pair {
	struct endpoint *a, *b;
};

/* 64 entries of 4 SGEs, all rights, generous retries, a PSN about to wrap. */
struct qp_options qp_defaults(enum ibv_qp_type type);
const char *qp_type_name(enum ibv_qp_type type);

/* The same options, but for a target if they are an XRC initiator's. */
struct qp_options qp_peer_options(const struct qp_options *options);

/* Shared by whoever opens @fd's file; private if that is -1. */
struct ibv_xrcd *xrcd_open(struct device *device, int fd);
struct ibv_srq *xrc_srq_create(struct device *device, struct ibv_xrcd *xrcd, struct ibv_cq *cq);
uint32_t srq_number(struct ibv_srq *srq);

/* Leaves the QP in RESET. */
struct endpoint *endpoint_create(struct device *device, const struct qp_options *options);
struct qp_address endpoint_address(const struct endpoint *endpoint);
struct ibv_ah_attr endpoint_path(const struct endpoint *endpoint, union ibv_gid to);
/* Fills @attr for the step up to INIT, RTR or RTS and returns its mask. */
int endpoint_step(const struct endpoint *endpoint, enum ibv_qp_state to, struct ibv_qp_attr *attr);
/* Makes one transition. RTR needs endpoint->peer. */
void endpoint_move(struct endpoint *endpoint, enum ibv_qp_state to);
/* From RESET to RTS. */
void endpoint_connect(struct endpoint *endpoint, struct qp_address peer);
/* Swaps addresses with a peer that does the same; returns when both are in RTS. */
void endpoint_connect_over(struct endpoint *endpoint, int socket);
enum ibv_qp_state endpoint_state(const struct endpoint *endpoint);
void endpoint_destroy(struct endpoint *endpoint);

struct pair pair_new(struct device *device, enum ibv_qp_type type);
struct pair pair_create(struct device *device, const struct qp_options *options);
struct pair pair_connect(struct endpoint *a, struct endpoint *b);
/* Resets both QPs, empties their CQs and connects them again. */
void pair_reconnect(struct pair pair);
void pair_destroy(struct pair pair);

#endif
