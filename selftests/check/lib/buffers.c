// SPDX-License-Identifier: GPL-2.0
/* Programs that touch a buffer which the device owns, or that lack a fence. */
#include <string.h>

#include "scene.h"

#define SIGNALED IBV_SEND_SIGNALED

static void overwrites_a_send(struct scene *s)
{
	post_recv(s->pair.b, OTHER, whole(s->spare));
	post(s, CULPRIT, IBV_WR_SEND, whole(s->local), SIGNALED);
	if (s->bug)
		memset(s->local->data, NEW, s->size);
	done(s, CULPRIT);
	memset(s->local->data, NEW, s->size);
	EXPECT_OK(s->pair.b->recv_cq, OTHER);
	CHECK_EQ(s->spare->data[0], s->bug ? NEW : OLD);
}

static void changes_an_unsignalled_write(struct scene *s)
{
	post(s, CULPRIT, IBV_WR_RDMA_WRITE, whole(s->local), 0);
	if (s->bug)
		s->local->data[s->size - 1] ^= 1;
	post(s, OTHER, IBV_WR_RDMA_WRITE, local_at(s->spare, 0, 1), SIGNALED);
	done(s, OTHER);
	s->local->data[s->size - 1] = NEW;
	CHECK_EQ(s->remote->data[s->size - 1], OLD ^ s->bug);
}

/* The mistake comes after the first requests, which are held for longer. */
static void refills_in_a_loop(struct scene *s)
{
	for (int i = 0; i < 12; i++)
		post(s, OTHER, IBV_WR_RDMA_WRITE, local_at(s->spare, 0, 8), i == 11 ? SIGNALED : 0);
	done(s, OTHER);
	for (int i = 0; i < 8; i++) {
		s->local->data[0] = i;
		post(s, CULPRIT, IBV_WR_RDMA_WRITE, whole(s->local), SIGNALED);
		if (!s->bug)
			done(s, CULPRIT);
	}
	for (int i = 0; s->bug && i < 8; i++)
		done(s, CULPRIT);
}

static void reuses_a_header(struct scene *s)
{
	struct ibv_sge header = local_at(s->local, 0, 64);

	s->expected.range = header;
	post(s, CULPRIT, IBV_WR_RDMA_WRITE, header, SIGNALED | (s->bug ? 0 : IBV_SEND_INLINE));
	s->local->data[0] = NEW;
	done(s, CULPRIT);
	CHECK_EQ(s->remote->data[0], s->bug ? NEW : OLD);
}

static void changes_the_second_sge(struct scene *s)
{
	struct ibv_sge list[] = { local_at(s->local, 0, 7), local_at(s->spare, 1, s->size - 7) };
	struct ibv_send_wr request = make_request(s->pair.a, IBV_WR_RDMA_WRITE, list,
						  remote_at(s->remote, 0));

	s->expected.range = list[0];
	request.wr_id = CULPRIT;
	request.num_sge = 2;
	post_request(s->pair.a, &request);
	/* The twin changes the bytes on both sides of that SGE. */
	s->spare->data[s->bug ? 1 : 0] = NEW;
	s->spare->data[s->size - 6] = NEW;
	done(s, CULPRIT);
}

static void overwrites_a_datagram(struct scene *s)
{
	s->expected.range = local_at(s->local, 0, 16);
	post_recv(s->pair.b, OTHER, whole(s->spare));
	post(s, CULPRIT, IBV_WR_SEND, s->expected.range, SIGNALED);
	if (!s->bug)
		EXPECT_OK(s->pair.b->recv_cq, OTHER);
	/* The twin does not wait for its own completion, but knows that the message has arrived. */
	s->local->data[0] = NEW;
	done(s, CULPRIT);
}

static void clears_the_target_of_a_read(struct scene *s)
{
	if (!s->bug)
		s->local->data[0] = 0;
	post(s, CULPRIT, IBV_WR_RDMA_READ, whole(s->local), SIGNALED);
	if (s->bug)
		s->local->data[0] = 0;
	done(s, CULPRIT);
	check_filled(s->local, OLD);
}

static void writes_what_it_reads(struct scene *s)
{
	struct ibv_sge sge = whole(s->local);
	struct ibv_send_wr write = make_request(s->pair.a, IBV_WR_RDMA_WRITE, &sge,
						remote_at(s->spare, 0));

	memset(s->remote->data, NEW, s->size);
	write.wr_id = CULPRIT;
	write.send_flags |= s->bug ? 0 : IBV_SEND_FENCE;
	post(s, OTHER, IBV_WR_RDMA_READ, sge, 0);
	post_request(s->pair.a, &write);
	done(s, CULPRIT);
	check_filled(s->spare, s->bug ? OLD : NEW);
	check_filled(s->local, NEW);
}

static void sends_what_it_reads(struct scene *s)
{
	memset(s->remote->data, NEW, s->size);
	post_recv(s->pair.b, OTHER, whole(s->spare));
	post(s, OTHER, IBV_WR_RDMA_READ, whole(s->local), SIGNALED);
	if (!s->bug)
		done(s, OTHER);
	post(s, CULPRIT, IBV_WR_SEND, whole(s->local), SIGNALED);
	if (s->bug)
		done(s, OTHER);
	done(s, CULPRIT);
	EXPECT_OK(s->pair.b->recv_cq, OTHER);
	check_filled(s->spare, s->bug ? OLD : NEW);
}

/* The twin's fence is on a request between the two. */
static void sends_what_an_atomic_fetches(struct scene *s)
{
	s->expected.range = local_at(s->local, 8, 8);
	post_recv(s->pair.b, OTHER, whole(s->spare));
	post(s, OTHER, IBV_WR_ATOMIC_FETCH_AND_ADD, s->expected.range, 0);
	post(s, OTHER, IBV_WR_RDMA_WRITE, local_at(s->local, 0, 0), s->bug ? 0 : IBV_SEND_FENCE);
	post(s, CULPRIT, IBV_WR_SEND, whole(s->local), SIGNALED);
	done(s, CULPRIT);
}

static void overwrites_what_it_reads(struct scene *s)
{
	s->expected.range = whole(s->remote);
	post(s, OTHER, IBV_WR_RDMA_READ, whole(s->local), 0);
	post(s, CULPRIT, IBV_WR_RDMA_WRITE, whole(s->spare),
	     SIGNALED | (s->bug ? 0 : IBV_SEND_FENCE));
	done(s, CULPRIT);
	check_filled(s->local, s->bug ? 0 : OLD);
}

/* A fence does not help here. */
static void writes_what_another_qp_reads(struct scene *s)
{
	struct pair other = pair_new(s->device, IBV_QPT_RC);

	post_send(other.a, OTHER, IBV_WR_RDMA_READ, whole(s->local), remote_at(s->remote, 0));
	if (!s->bug)
		EXPECT_OK(other.a->send_cq, OTHER);
	post(s, CULPRIT, IBV_WR_RDMA_WRITE, whole(s->local), SIGNALED | IBV_SEND_FENCE);
	if (s->bug)
		EXPECT_OK(other.a->send_cq, OTHER);
	done(s, CULPRIT);
	pair_destroy(other);
}

#define CHANGED "buffer-changed"
#define FENCE "missing-fence"

const struct program buffer_programs[] = {
	{ "overwrites a SEND", CHANGED, overwrites_a_send, IBV_QPT_RC, false },
	{ "changes an unsignalled WRITE", CHANGED, changes_an_unsignalled_write, IBV_QPT_RC, false },
	{ "refills a buffer in a loop", CHANGED, refills_in_a_loop, IBV_QPT_RC, false },
	{ "reuses a header that is not inline", CHANGED, reuses_a_header, IBV_QPT_RC, true },
	{ "changes the second SGE", CHANGED, changes_the_second_sge, IBV_QPT_RC, false },
	{ "overwrites a datagram", CHANGED, overwrites_a_datagram, IBV_QPT_UD, true },
	{ "clears the target of a READ", CHANGED, clears_the_target_of_a_read, IBV_QPT_RC, false },
	{ "WRITEs what it READs", FENCE, writes_what_it_reads, IBV_QPT_RC, false },
	{ "SENDs what it READs", FENCE, sends_what_it_reads, IBV_QPT_RC, false },
	{ "SENDs what an atomic fetches", FENCE, sends_what_an_atomic_fetches, IBV_QPT_RC, true },
	{ "overwrites what it READs", FENCE, overwrites_what_it_reads, IBV_QPT_RC, false },
	{ "WRITEs what another QP READs", "queue-race", writes_what_another_qp_reads, IBV_QPT_RC,
	  false },
	{}
};
