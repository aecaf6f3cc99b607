// SPDX-License-Identifier: GPL-2.0
/*
 * Fast registration as storage protocols use it: scatter lists with offsets
 * and holes, REG_MR, LOCAL_INV and SEND_WITH_INV, with every byte compared.
 */
#include <linux/sizes.h>

#include "rig.h"

#define P		PAGE_SIZE
#define ARENA		(32 * P)
#define MAX_PIECES	8

struct piece {
	u32 offset, length;
};

/* A mapped scatter list over parts of an arena, the rest of which is guard bytes. */
struct list {
	struct ib_device *device;
	const struct piece *pieces;
	int count;
	u32 length;
	u8 *arena;
	struct scatterlist sg[MAX_PIECES];
};

/* Only the first starts inside a page and only the last ends inside one. */
static const struct piece seamless[] = {
	{ 9 * P + 123, 2 * P - 123 }, { 2 * P, P }, { 20 * P, 3 * P }, { 5 * P, 777 },
};

static const struct piece holed[] = {
	{ 1 * P + 100, P - 100 }, { 4 * P, P + 50 },	/* ends inside a page */
	{ 8 * P, P },					/* the next starts inside one */
	{ 12 * P + 7, 300 }, { 12 * P + 307, 2 * P },	/* these two touch */
	{ 20 * P + 4001, 1 },
};

/* How many pieces of holed[] each successive registration can take. */
static const int holed_runs[] = { 2, 1, 2, 1 };

static void release_list(void *data)
{
	struct list *list = data;

	ib_dma_unmap_sg(list->device, list->sg, list->count, DMA_BIDIRECTIONAL);
}

static struct list *make_list(struct kunit *test, const struct piece *pieces, int count)
{
	struct list *list = kunit_kzalloc(test, sizeof(*list), GFP_KERNEL);
	struct rig *rig = test->priv;

	KUNIT_ASSERT_NOT_NULL(test, list);
	/* A power-of-two allocation is aligned to its size. */
	list->arena = kunit_kmalloc(test, ARENA, GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, list->arena);
	memset(list->arena, RIG_GUARD, ARENA);

	list->device = rig->device;
	list->pieces = pieces;
	list->count = count;
	sg_init_table(list->sg, count);
	for (int i = 0; i < count; i++) {
		sg_set_buf(&list->sg[i], list->arena + pieces[i].offset, pieces[i].length);
		list->length += pieces[i].length;
	}
	KUNIT_ASSERT_EQ(test, ib_dma_map_sg(rig->device, list->sg, count, DMA_BIDIRECTIONAL),
			count);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, release_list, list), 0);
	return list;
}

#define LIST(test, pieces) make_list(test, pieces, ARRAY_SIZE(pieces))

/* The pieces hold @bytes in order, and nothing around them has changed. */
static void assert_holds(struct kunit *test, struct list *list, const u8 *bytes)
{
	u8 *want = kunit_kmalloc(test, ARENA, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, want);
	memset(want, RIG_GUARD, ARENA);
	for (int i = 0; i < list->count; i++) {
		memcpy(want + list->pieces[i].offset, bytes, list->pieces[i].length);
		bytes += list->pieces[i].length;
	}
	RIG_SAME(test, list->arena, want, ARENA);
	kunit_kfree(test, want);
}

KUNIT_DEFINE_ACTION_WRAPPER(release_mr, ib_dereg_mr, struct ib_mr *);

static struct ib_mr *make_mr(struct kunit *test, enum ib_mr_type type, u32 entries)
{
	struct rig *rig = test->priv;
	struct ib_mr *mr = ib_alloc_mr(rig->pd, type, entries);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, mr);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, release_mr, mr), 0);
	return mr;
}

static struct rig_request *post_reg(struct rig *rig, struct ib_qp *qp, struct ib_mr *mr, int access)
{
	struct ib_reg_wr wr = {
		.wr.opcode = IB_WR_REG_MR, .mr = mr, .key = mr->rkey, .access = access,
	};

	return rig_post(rig, qp, &wr.wr);
}

static struct rig_request *post_invalidate(struct rig *rig, struct ib_qp *qp, u32 key)
{
	struct ib_send_wr wr = { .opcode = IB_WR_LOCAL_INV, .ex.invalidate_rkey = key };

	return rig_post(rig, qp, &wr);
}

/* Maps all of @list and registers it on the remote queue pair. */
static void expose(struct kunit *test, struct ib_mr *mr, struct list *list, int access)
{
	struct rig *rig = test->priv;
	struct rig_request *request;

	KUNIT_ASSERT_EQ(test, ib_map_mr_sg(mr, list->sg, list->count, NULL, P), list->count);
	KUNIT_ASSERT_EQ(test, mr->length, list->length);
	request = post_reg(rig, rig->remote, mr, access);
	RIG_SUCCEEDS(test, request);
	KUNIT_ASSERT_EQ(test, request->wc.opcode, IB_WC_REG_MR);
}

static struct rig_request *transfer(struct kunit *test, enum ib_wr_opcode opcode,
				    struct rig_buffer *flat, size_t offset, struct ib_mr *mr)
{
	return rig_post_rdma(test->priv, opcode, rig_sge(test, flat, offset, mr->length),
			     mr->iova, mr->rkey);
}

static struct rig_buffer *pattern(struct kunit *test, u64 seed)
{
	struct rig_buffer *flat = rig_buffer(test, ARENA);

	rig_fill(flat->bytes, ARENA, seed);
	return flat;
}

static void write_and_read(struct kunit *test, struct ib_mr *mr, struct list *list, u64 seed)
{
	struct rig_buffer *out = pattern(test, seed), *in = rig_buffer(test, ARENA);

	RIG_SUCCEEDS(test, transfer(test, IB_WR_RDMA_WRITE, out, 0, mr));
	assert_holds(test, list, out->bytes);
	RIG_SUCCEEDS(test, transfer(test, IB_WR_RDMA_READ, in, 0, mr));
	RIG_SAME(test, in->bytes, out->bytes, list->length);
	RIG_UNTOUCHED(test, in->bytes + list->length, ARENA - list->length);
}

static void assert_write_refused(struct kunit *test, u64 address, u32 length, u32 key)
{
	struct ib_sge sge = rig_sge(test, pattern(test, 99), 0, length);

	RIG_EXPECT(test, rig_post_rdma(test->priv, IB_WR_RDMA_WRITE, sge, address, key),
		   IB_WC_REM_ACCESS_ERR);
	rig_connect(test);
}

static void scattered_pages_both_ways(struct kunit *test)
{
	struct ib_mr *mr = make_mr(test, IB_MR_TYPE_MEM_REG, 16);
	struct list *list = LIST(test, seamless);

	expose(test, mr, list, RIG_ALL_ACCESS);
	write_and_read(test, mr, list, 1);
}

static void a_hole_ends_the_mapping(struct kunit *test)
{
	struct rig_buffer *out = pattern(test, 2), *in = rig_buffer(test, ARENA);
	struct list *list = LIST(test, holed);
	struct rig *rig = test->priv;
	int first = 0;
	u32 done = 0;

	for (int run = 0; run < ARRAY_SIZE(holed_runs); run++) {
		struct ib_mr *mr = make_mr(test, IB_MR_TYPE_MEM_REG, 16);
		int taken = ib_map_mr_sg(mr, &list->sg[first], list->count - first, NULL, P);

		KUNIT_ASSERT_EQ(test, taken, holed_runs[run]);
		RIG_SUCCEEDS(test, post_reg(rig, rig->remote, mr, RIG_ALL_ACCESS));
		RIG_SUCCEEDS(test, transfer(test, IB_WR_RDMA_WRITE, out, done, mr));
		RIG_SUCCEEDS(test, transfer(test, IB_WR_RDMA_READ, in, done, mr));
		first += taken;
		done += mr->length;
	}
	KUNIT_ASSERT_EQ(test, done, list->length);
	assert_holds(test, list, out->bytes);
	RIG_SAME(test, in->bytes, out->bytes, done);
}

static void a_gaps_key_spans_the_holes(struct kunit *test)
{
	struct ib_mr *mr = make_mr(test, IB_MR_TYPE_SG_GAPS, MAX_PIECES);
	struct rig_buffer *in = rig_buffer(test, ARENA), *want = pattern(test, 3);
	struct list *list = LIST(test, holed);
	struct rig *rig = test->priv;

	KUNIT_EXPECT_TRUE(test, rig->device->attrs.kernel_cap_flags & IBK_SG_GAPS_REG);
	expose(test, mr, list, RIG_ALL_ACCESS);
	write_and_read(test, mr, list, 3);

	/* Reads that start in each piece, and on each side of every seam. */
	for (u32 i = 0, seam = 0; i < list->count - 1; i++) {
		seam += holed[i].length;
		for (u32 at = seam - 1; at <= seam; at++) {
			struct ib_sge sge = rig_sge(test, in, 0, list->length - at);

			RIG_SUCCEEDS(test, rig_post_rdma(rig, IB_WR_RDMA_READ, sge, mr->iova + at,
							 mr->rkey));
			RIG_SAME(test, in->bytes, want->bytes + at, sge.length);
		}
	}
}

/* The ULP's own offset into the first entry, and a table too short for the list. */
static void a_full_table_ends_the_mapping(struct kunit *test)
{
	static const struct piece whole[] = { { P, 7 * P } };
	static const struct piece written[] = { { P + 100, 7 * P - 100 } };
	struct ib_mr *mr = make_mr(test, IB_MR_TYPE_MEM_REG, 4);
	struct rig_buffer *out = pattern(test, 4);
	struct list *list = LIST(test, whole);
	struct rig *rig = test->priv;
	unsigned int offset = 100;

	for (u32 done = 0; done < written[0].length; done += mr->length) {
		int taken;

		KUNIT_ASSERT_EQ(test, offset, 100 + done);
		taken = ib_map_mr_sg(mr, list->sg, 1, &offset, P);
		KUNIT_ASSERT_GT(test, mr->length, 0);
		KUNIT_ASSERT_LE(test, mr->length, 4 * P);
		KUNIT_ASSERT_EQ(test, taken, done + mr->length == written[0].length);
		RIG_SUCCEEDS(test, post_reg(rig, rig->remote, mr, RIG_ALL_ACCESS));
		RIG_SUCCEEDS(test, transfer(test, IB_WR_RDMA_WRITE, out, done, mr));
		RIG_SUCCEEDS(test, post_invalidate(rig, rig->remote, mr->rkey));
	}
	list->pieces = written;
	assert_holds(test, list, out->bytes);
}

/* NFS puts a request's ID in the upper half of the IOVA after it has mapped the list. */
static void the_iova_may_change_after_mapping(struct kunit *test)
{
	struct ib_mr *mr = make_mr(test, IB_MR_TYPE_MEM_REG, 16);
	struct list *list = LIST(test, seamless);
	struct rig *rig = test->priv;

	KUNIT_ASSERT_EQ(test, ib_map_mr_sg(mr, list->sg, list->count, NULL, P), list->count);
	mr->iova = 0xfedcba98ULL << 32 | lower_32_bits(mr->iova);
	RIG_SUCCEEDS(test, post_reg(rig, rig->remote, mr, RIG_ALL_ACCESS));
	write_and_read(test, mr, list, 5);
}

/* The SEND is posted before the REG_MR that it depends on has completed. */
static void a_key_serves_local_access(struct kunit *test)
{
	struct ib_mr *mr = make_mr(test, IB_MR_TYPE_MEM_REG, 16);
	struct rig_buffer *out = pattern(test, 6), *in = rig_buffer(test, ARENA);
	struct list *list = LIST(test, seamless);
	struct rig_request *received, *sent;
	struct rig *rig = test->priv;
	struct ib_sge sge;
	struct ib_send_wr wr = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 };

	sg_copy_from_buffer(list->sg, list->count, out->bytes, list->length);
	KUNIT_ASSERT_EQ(test, ib_map_mr_sg(mr, list->sg, list->count, NULL, P), list->count);
	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	sge = (struct ib_sge){ .addr = mr->iova, .length = mr->length, .lkey = mr->lkey };

	received = rig_post_recv(rig, rig->remote, rig_sge(test, in, 0, ARENA / 2));
	post_reg(rig, rig->local, mr, IB_ACCESS_LOCAL_WRITE);
	sent = rig_post(rig, rig->local, &wr);
	RIG_SUCCEEDS(test, sent);
	RIG_SUCCEEDS(test, received);
	KUNIT_ASSERT_EQ(test, received->wc.byte_len, list->length);
	RIG_SAME(test, in->bytes, out->bytes, list->length);
}

static void rights_and_bounds_hold(struct kunit *test)
{
	struct ib_mr *writable = make_mr(test, IB_MR_TYPE_MEM_REG, 16);
	struct ib_mr *readable = make_mr(test, IB_MR_TYPE_MEM_REG, 16);
	struct list *list = LIST(test, seamless);

	/* Mapped is not yet registered. */
	KUNIT_ASSERT_EQ(test, ib_map_mr_sg(writable, list->sg, list->count, NULL, P), list->count);
	assert_write_refused(test, writable->iova, 1, writable->rkey);

	expose(test, writable, list, RIG_ALL_ACCESS);
	expose(test, readable, list, IB_ACCESS_REMOTE_READ);
	assert_write_refused(test, readable->iova, 1, readable->rkey);
	assert_write_refused(test, writable->iova - 1, 1, writable->rkey);
	assert_write_refused(test, writable->iova + list->length - 1, 2, writable->rkey);
	RIG_UNTOUCHED(test, list->arena, ARENA);
}

static void local_invalidation_ends_access(struct kunit *test)
{
	struct ib_mr *mr = make_mr(test, IB_MR_TYPE_MEM_REG, 16);
	struct list *list = LIST(test, seamless);
	struct rig *rig = test->priv;
	struct rig_request *request;
	u32 old = mr->rkey;

	expose(test, mr, list, RIG_ALL_ACCESS);
	request = post_invalidate(rig, rig->remote, old);
	RIG_SUCCEEDS(test, request);
	KUNIT_ASSERT_EQ(test, request->wc.opcode, IB_WC_LOCAL_INV);
	assert_write_refused(test, mr->iova, 64, old);

	ib_update_fast_reg_key(mr, ib_inc_rkey(old));
	expose(test, mr, list, RIG_ALL_ACCESS);
	assert_write_refused(test, mr->iova, 64, old);
	RIG_UNTOUCHED(test, list->arena, ARENA);
	write_and_read(test, mr, list, 7);
}

static void remote_invalidation_ends_access(struct kunit *test)
{
	struct ib_mr *mr = make_mr(test, IB_MR_TYPE_MEM_REG, 16);
	struct rig_buffer *out = pattern(test, 8), *in = rig_buffer(test, ARENA);
	struct ib_sge sge = rig_sge(test, out, 0, 3000);
	struct list *list = LIST(test, seamless);
	struct ib_send_wr wr = {
		.opcode = IB_WR_SEND_WITH_INV,
		.sg_list = &sge,
		.num_sge = 1,
		.ex.invalidate_rkey = mr->rkey,
	};
	struct rig *rig = test->priv;
	struct rig_request *received;

	expose(test, mr, list, RIG_ALL_ACCESS);
	received = rig_post_recv(rig, rig->remote, rig_sge(test, in, 0, P));
	transfer(test, IB_WR_RDMA_WRITE, out, 0, mr);
	RIG_SUCCEEDS(test, rig_post(rig, rig->local, &wr));
	RIG_SUCCEEDS(test, received);
	KUNIT_ASSERT_TRUE(test, received->wc.wc_flags & IB_WC_WITH_INVALIDATE);
	KUNIT_ASSERT_EQ(test, received->wc.ex.invalidate_rkey, mr->rkey);
	RIG_SAME(test, in->bytes, out->bytes, sge.length);

	assert_write_refused(test, mr->iova, 64, mr->rkey);
	assert_holds(test, list, out->bytes);
}

/* The same key and IOVA over other pages: a cached translation would reach the old ones. */
static void a_reused_key_forgets_its_pages(struct kunit *test)
{
	struct ib_mr *mr = make_mr(test, IB_MR_TYPE_MEM_REG, 16);
	struct rig *rig = test->priv;

	for (int round = 0; round < 3; round++) {
		struct list *list = LIST(test, seamless);

		KUNIT_ASSERT_EQ(test, ib_map_mr_sg(mr, list->sg, list->count, NULL, P),
				list->count);
		mr->iova = SZ_1G + offset_in_page(mr->iova);
		RIG_SUCCEEDS(test, post_reg(rig, rig->remote, mr, RIG_ALL_ACCESS));
		write_and_read(test, mr, list, 10 + round);
		RIG_SUCCEEDS(test, post_invalidate(rig, rig->remote, mr->rkey));
	}
}

static void an_oversized_table_is_refused(struct kunit *test)
{
	struct rig *rig = test->priv;
	u32 most = rig->device->attrs.max_fast_reg_page_list_len;
	struct ib_mr *mr;

	make_mr(test, IB_MR_TYPE_MEM_REG, most);
	mr = ib_alloc_mr(rig->pd, IB_MR_TYPE_MEM_REG, most + 1);
	if (!IS_ERR(mr))
		ib_dereg_mr(mr);
	KUNIT_ASSERT_EQ(test, PTR_ERR_OR_ZERO(mr), -EINVAL);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(scattered_pages_both_ways),
	KUNIT_CASE(a_hole_ends_the_mapping),
	KUNIT_CASE(a_gaps_key_spans_the_holes),
	KUNIT_CASE(a_full_table_ends_the_mapping),
	KUNIT_CASE(the_iova_may_change_after_mapping),
	KUNIT_CASE(a_key_serves_local_access),
	KUNIT_CASE(rights_and_bounds_hold),
	KUNIT_CASE(local_invalidation_ends_access),
	KUNIT_CASE(remote_invalidation_ends_access),
	KUNIT_CASE(a_reused_key_forgets_its_pages),
	KUNIT_CASE(an_oversized_table_is_refused),
	{}
};

static struct kunit_suite suite = {
	.name = "kverbs_fast_reg",
	.suite_init = rig_suite_init,
	.suite_exit = rig_suite_exit,
	.init = rig_init,
	.exit = rig_exit,
	.test_cases = cases,
};
kunit_test_suite(suite);
