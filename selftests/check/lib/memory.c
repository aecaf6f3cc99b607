// SPDX-License-Identifier: GPL-2.0
/* Programs that use a stale registration, or release what a request needs. */
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "scene.h"

#define SIGNALED IBV_SEND_SIGNALED

static void register_again(struct scene *s, struct buffer *buffer, enum paging paging)
{
	CHECK_OK(ibv_dereg_mr(buffer->mr));
	buffer->mr = register_memory(s->device, paging, buffer->data, buffer->length, ACCESS_ALL);
}

/* Puts new pages with the same bytes under a buffer, as free() and malloc() may. */
static void remap(struct buffer *buffer)
{
	size_t length = roundup(buffer->length, PAGE);
	void *fresh = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(fresh != MAP_FAILED);
	memcpy(fresh, buffer->data, length);
	CHECK(mremap(fresh, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, buffer->data) ==
	      buffer->data);
}

/* The twin registers the new pages. */
static void replace(struct scene *s, struct buffer *buffer)
{
	remap(buffer);
	if (!s->bug)
		register_again(s, buffer, PINNED);
	s->expected.range = whole(buffer);
}

static void writes_from_replaced_pages(struct scene *s)
{
	replace(s, s->local);
	memset(s->local->data, NEW, s->size);
	post(s, CULPRIT, IBV_WR_RDMA_WRITE, whole(s->local), SIGNALED);
	done(s, CULPRIT);
	check_filled(s->remote, s->bug ? OLD : NEW);
}

static void writes_from_discarded_pages(struct scene *s)
{
	uint8_t *last = s->local->data + (s->size - 1) / PAGE * PAGE;
	uint8_t saved[PAGE];

	if (!s->bug)
		register_again(s, s->local, ODP);
	memcpy(saved, last, PAGE);
	CHECK_SYS(madvise(last, PAGE, MADV_DONTNEED));
	memcpy(last, saved, PAGE);
	last[0] = NEW;
	post(s, CULPRIT, IBV_WR_RDMA_WRITE, whole(s->local), SIGNALED);
	done(s, CULPRIT);
	CHECK_EQ(s->remote->data[last - s->local->data], s->bug ? OLD : NEW);
}

static void receives_into_replaced_pages(struct scene *s)
{
	replace(s, s->spare);
	s->expected.qpn = s->pair.b->qp->qp_num;
	post_recv(s->pair.b, CULPRIT, whole(s->spare));
	post(s, OTHER, IBV_WR_SEND, whole(s->local), SIGNALED);
	done(s, OTHER);
	EXPECT_OK(s->pair.b->recv_cq, CULPRIT);
	check_filled(s->spare, s->bug ? 0 : OLD);
}

static void peer_uses_replaced_pages(struct scene *s, enum ibv_wr_opcode opcode)
{
	replace(s, s->remote);
	memset(s->remote->data, NEW, s->size);
	s->expected.qpn = s->pair.b->qp->qp_num;
	s->expected.has_id = false;
	post(s, OTHER, opcode, whole(s->spare), SIGNALED);
	done(s, OTHER);
}

static void peer_writes_replaced_pages(struct scene *s)
{
	peer_uses_replaced_pages(s, IBV_WR_RDMA_WRITE);
	check_filled(s->remote, s->bug ? NEW : 0);
}

static void peer_reads_replaced_pages(struct scene *s)
{
	peer_uses_replaced_pages(s, IBV_WR_RDMA_READ);
	check_filled(s->spare, s->bug ? OLD : NEW);
}

/* The twin uses the pages on both sides of the hole. */
static void writes_from_a_hole(struct scene *s)
{
	struct buffer *three = buffer_create(s->device, PINNED, 100, 3 * PAGE - 100, ACCESS_ALL);
	size_t hole = PAGE - 100;

	CHECK_SYS(munmap(three->data + hole, PAGE));
	s->expected.range = local_at(three, hole - 64 + s->bug, 64);
	post(s, CULPRIT, IBV_WR_RDMA_WRITE, s->expected.range, 0);
	post(s, OTHER, IBV_WR_RDMA_WRITE, local_at(three, hole + PAGE, 64), SIGNALED);
	done(s, OTHER);
	buffer_free(three);
}

static void deregisters_after_the_post(struct scene *s)
{
	struct ibv_mr *mr = register_memory(s->device, PINNED, s->local->data, s->size, 0);

	s->expected.range.lkey = mr->lkey;
	post(s, CULPRIT, IBV_WR_RDMA_WRITE, s->expected.range, SIGNALED);
	if (!s->bug)
		done(s, CULPRIT);
	CHECK_OK(ibv_dereg_mr(mr));
	if (s->bug)
		EXPECT_WC(s->pair.a->send_cq, CULPRIT, IBV_WC_LOC_PROT_ERR);
}

/* The twin deregisters under a receive too, but under one that no message comes for. */
static void deregisters_under_a_receive(struct scene *s)
{
	struct ibv_mr *mr = register_memory(s->device, PINNED, s->spare->data, s->size, ACCESS_ALL);

	s->expected.qpn = s->pair.b->qp->qp_num;
	s->expected.range = whole(s->spare);
	s->expected.range.lkey = mr->lkey;
	post_recv(s->pair.b, CULPRIT, s->expected.range);
	post_recv(s->pair.b, OTHER, s->expected.range);
	if (s->bug)
		CHECK_OK(ibv_dereg_mr(mr));
	post(s, OTHER, IBV_WR_SEND, whole(s->local), SIGNALED);
	EXPECT_WC(s->pair.b->recv_cq, CULPRIT, s->bug ? IBV_WC_LOC_PROT_ERR : IBV_WC_SUCCESS);
	EXPECT_WC(s->pair.a->send_cq, OTHER, s->bug ? IBV_WC_REM_OP_ERR : IBV_WC_SUCCESS);
	if (!s->bug)
		CHECK_OK(ibv_dereg_mr(mr));
}

static void destroys_the_address_handle(struct scene *s)
{
	s->expected.range = local_at(s->local, 0, 16);
	post(s, CULPRIT, IBV_WR_SEND, s->expected.range, SIGNALED);
	if (!s->bug)
		done(s, CULPRIT);
	CHECK_OK(ibv_destroy_ah(s->pair.a->ah));
	s->pair.a->ah = NULL;
	if (s->bug)
		EXPECT_WC(s->pair.a->send_cq, CULPRIT, IBV_WC_LOC_QP_OP_ERR);
}

static void deallocates_a_window(struct scene *s)
{
	struct ibv_mw *window = CHECK_PTR(ibv_alloc_mw(s->device->pd, IBV_MW_TYPE_1));
	struct ibv_mw_bind bind = {
		.wr_id = CULPRIT,
		.send_flags = SIGNALED,
		.bind_info = { s->local->mr, (uintptr_t)s->local->data, s->size,
			       IBV_ACCESS_REMOTE_READ },
	};

	s->expected.range.length = 0;
	CHECK_OK(ibv_bind_mw(s->pair.a->qp, window, &bind));
	if (!s->bug)
		done(s, CULPRIT);
	CHECK_OK(ibv_dealloc_mw(window));
	if (s->bug)
		EXPECT_WC(s->pair.a->send_cq, CULPRIT, IBV_WC_MW_BIND_ERR);
}

#define STALE "stale-mr"
#define RELEASED "released-in-use"

const struct program memory_programs[] = {
	{ "WRITEs from replaced pages", STALE, writes_from_replaced_pages, IBV_QPT_RC, false },
	{ "WRITEs from discarded pages", STALE, writes_from_discarded_pages, IBV_QPT_RC, false },
	{ "receives into replaced pages", STALE, receives_into_replaced_pages, IBV_QPT_RC, false },
	{ "lets a peer WRITE replaced pages", STALE, peer_writes_replaced_pages, IBV_QPT_RC, false },
	{ "lets a peer READ replaced pages", STALE, peer_reads_replaced_pages, IBV_QPT_RC, false },
	{ "WRITEs a byte of a hole", STALE, writes_from_a_hole, IBV_QPT_RC, true },
	{ "deregisters after the post", RELEASED, deregisters_after_the_post, IBV_QPT_RC, false },
	{ "deregisters under a receive", RELEASED, deregisters_under_a_receive, IBV_QPT_RC, false },
	{ "destroys the address handle", RELEASED, destroys_the_address_handle, IBV_QPT_UD, true },
	{ "deallocates a window being bound", RELEASED, deallocates_a_window, IBV_QPT_RC, true },
	{}
};
