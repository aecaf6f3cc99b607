/* SPDX-License-Identifier: GPL-2.0 */
/* Posting work requests, and waiting a limited time for their completions. */
#ifndef SELFTEST_WORK_H
#define SELFTEST_WORK_H

#include "buffer.h"
#include "qp.h"

/* Part of a buffer, under its lkey or its rkey. Neither checks the bounds. */
struct ibv_sge local_at(const struct buffer *buffer, size_t offset, uint32_t length);
struct ibv_sge remote_at(const struct buffer *buffer, size_t offset);
/* For a SEND, which has no remote address. */
#define NO_REMOTE ((struct ibv_sge){})

/* A signalled request of one SGE, to adjust and post. On UD it goes to the peer. */
struct ibv_send_wr make_request(const struct endpoint *endpoint, enum ibv_wr_opcode opcode,
				struct ibv_sge *local, struct ibv_sge remote);
void post_request(struct endpoint *endpoint, struct ibv_send_wr *request);
void post_send(struct endpoint *endpoint, uint64_t id, enum ibv_wr_opcode opcode,
	       struct ibv_sge local, struct ibv_sge remote);
/* These go to the SRQ, if the QP has one. */
void post_recv(struct endpoint *endpoint, uint64_t id, struct ibv_sge local);
void post_recv_list(struct endpoint *endpoint, uint64_t id, struct ibv_sge *list, int count);

bool poll_within(struct ibv_cq *cq, unsigned int ms, struct ibv_wc *wc);
struct ibv_wc expect_at(const char *file, int line, struct ibv_cq *cq, uint64_t id,
			enum ibv_wc_status status);
/* Fails unless the next completion has this wr_id and status. Yields it. */
#define EXPECT_WC(cq, id, status) expect_at(__FILE__, __LINE__, cq, id, status)
#define EXPECT_OK(cq, id) EXPECT_WC(cq, id, IBV_WC_SUCCESS)
void expect_idle_at(const char *file, int line, struct ibv_cq *cq);
/* Fails if a completion arrives in the next moment. */
#define EXPECT_IDLE(cq) expect_idle_at(__FILE__, __LINE__, cq)

/* Posts one request and returns the status that it completes with. */
enum ibv_wc_status transfer(struct endpoint *endpoint, enum ibv_wr_opcode opcode,
			    struct ibv_sge local, struct ibv_sge remote);
/* Posts a SEND with its receive, a WRITE or a READ, with pair.a as the requester. */
void post_move(struct pair pair, uint64_t id, enum ibv_wr_opcode opcode, struct buffer *to,
	       size_t to_offset, struct buffer *from, size_t from_offset, uint32_t length);
/*
 * Moves bytes between two buffers by SEND, WRITE or READ, with pair.a as the
 * requester of an RC pair, and fails unless that succeeds.
 */
void move_bytes(struct pair pair, enum ibv_wr_opcode opcode, struct buffer *to, size_t to_offset,
		struct buffer *from, size_t from_offset, uint32_t length);
const char *opcode_name(enum ibv_wr_opcode opcode);

#endif
