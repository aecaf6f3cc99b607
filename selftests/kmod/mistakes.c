// SPDX-License-Identifier: GPL-2.0
/*
 * The mistakes of kernel users, each with a corrected twin, for the checking
 * mode to judge. check/kernel_users.py picks one through the parameters, runs
 * the suite's only case, and reads the findings.
 */
#include <linux/module.h>
#include <linux/sizes.h>

#include "rig.h"

#define SIZE	256

static char program[40];
module_param_string(program, program, sizeof(program), 0644);
MODULE_PARM_DESC(program, "Which program kverbs_mistakes runs");

static bool bug;
module_param(bug, bool, 0644);
MODULE_PARM_DESC(bug, "Whether it makes its mistake");

/* A kmalloc()ed buffer that a program maps and unmaps by itself. */
struct message {
	struct ib_device *device;
	enum dma_data_direction direction;
	u8 *bytes;
	struct ib_sge sge;
};

static noinline struct message map_message(struct kunit *test, u8 *bytes,
					   enum dma_data_direction direction)
{
	struct rig *rig = test->priv;
	struct message message = { rig->device, direction, bytes };

	KUNIT_ASSERT_NOT_NULL(test, bytes);
	message.sge.addr = ib_dma_map_single(rig->device, bytes, SIZE, direction);
	KUNIT_ASSERT_EQ(test, ib_dma_mapping_error(rig->device, message.sge.addr), 0);
	message.sge.length = SIZE;
	message.sge.lkey = rig->pd->local_dma_lkey;
	return message;
}

#define NEW_MESSAGE(test, direction) \
	map_message(test, kunit_kzalloc(test, 2 * SIZE, GFP_KERNEL), direction)

static __always_inline void unmap_message(struct message *message)
{
	ib_dma_unmap_single(message->device, message->sge.addr, SIZE, message->direction);
}

static struct ib_sge spare(struct kunit *test)
{
	return rig_sge(test, rig_buffer(test, 4 * PAGE_SIZE), 0, 4 * PAGE_SIZE);
}

static __always_inline struct rig_request *post_send(struct rig *rig, struct ib_sge sge)
{
	struct ib_send_wr wr = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 };

	return rig_post(rig, rig->local, &wr);
}

/* Sends @sge to a spare buffer, and waits for both completions. */
static void deliver(struct kunit *test, struct ib_sge sge)
{
	struct rig *rig = test->priv;
	struct rig_request *receive = rig_post_recv(rig, rig->remote, spare(test));

	RIG_SUCCEEDS(test, post_send(rig, sge));
	RIG_SUCCEEDS(test, receive);
}

static void sends_past_its_mapping(struct kunit *test)
{
	struct message message = NEW_MESSAGE(test, DMA_TO_DEVICE);

	message.sge.length += bug;
	deliver(test, message.sge);
	unmap_message(&message);
}

static void sends_after_unmapping(struct kunit *test)
{
	struct message message = NEW_MESSAGE(test, DMA_TO_DEVICE);

	if (bug)
		unmap_message(&message);
	deliver(test, message.sge);
	if (!bug)
		unmap_message(&message);
}

static void receives_against_the_direction(struct kunit *test)
{
	struct message message = NEW_MESSAGE(test, bug ? DMA_TO_DEVICE : DMA_FROM_DEVICE);
	struct rig *rig = test->priv;
	struct rig_request *receive = rig_post_recv(rig, rig->remote, message.sge);
	struct ib_sge source = spare(test);

	source.length = SIZE;
	RIG_SUCCEEDS(test, post_send(rig, source));
	RIG_SUCCEEDS(test, receive);
	unmap_message(&message);
}

/* Returns when the peer has @sge. Only the twin asks for a completion, and waits for it. */
static noinline void send_and_await_peer(struct kunit *test, struct ib_sge sge)
{
	struct ib_send_wr wr = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 };
	struct rig *rig = test->priv;
	struct rig_request *receive = rig_post_recv(rig, rig->remote, spare(test));

	wr.wr_cqe = &rig_next_request(rig)->cqe;
	if (bug)
		KUNIT_ASSERT_EQ(test, ib_post_send(rig->local, &wr, NULL), 0);
	else
		RIG_SUCCEEDS(test, rig_post(rig, rig->local, &wr));
	RIG_SUCCEEDS(test, receive);
}

static void unmaps_on_the_reply(struct kunit *test)
{
	struct message message = NEW_MESSAGE(test, DMA_TO_DEVICE);

	send_and_await_peer(test, message.sge);
	unmap_message(&message);
}

/* These two unmap too late as well, which the free has made moot. */
static void frees_on_the_reply(struct kunit *test)
{
	struct message message = map_message(test, kzalloc(SIZE, GFP_KERNEL), DMA_TO_DEVICE);

	send_and_await_peer(test, message.sge);
	kfree(message.bytes);
	unmap_message(&message);
}

static void frees_a_page_on_the_reply(struct kunit *test)
{
	struct message message = map_message(test, (u8 *)get_zeroed_page(GFP_KERNEL),
					     DMA_TO_DEVICE);

	send_and_await_peer(test, message.sge);
	free_page((unsigned long)message.bytes);
	unmap_message(&message);
}

/* The twin unmaps under a receive too, but of a queue pair that has been stopped. */
static void unmaps_under_a_receive(struct kunit *test)
{
	struct message message = NEW_MESSAGE(test, DMA_FROM_DEVICE);
	struct ib_qp_attr error = { .qp_state = IB_QPS_ERR };
	struct rig *rig = test->priv;
	struct rig_request *receive = rig_post_recv(rig, rig->remote, message.sge);
	struct ib_sge source = spare(test);

	if (!bug)
		KUNIT_ASSERT_EQ(test, ib_modify_qp(rig->remote, &error, IB_QP_STATE), 0);
	unmap_message(&message);
	source.length = SIZE;
	if (bug)
		RIG_SUCCEEDS(test, post_send(rig, source));
	RIG_EXPECT(test, receive, bug ? IB_WC_SUCCESS : IB_WC_WR_FLUSH_ERR);
}

KUNIT_DEFINE_ACTION_WRAPPER(destroy_cache, kmem_cache_destroy, struct kmem_cache *);
KUNIT_DEFINE_ACTION_WRAPPER(free_object, kfree, void *);

/*
 * Makes bytes past the first page of a slab whose list pointer is set. That page does not say
 * that it is a slab's, and the pointer lies where a file's mapping would.
 */
static u8 *bytes_like_a_file(struct kunit *test)
{
	struct kmem_cache *cache;
	u8 *object;

	cache = kmem_cache_create("ferrule_test", PAGE_SIZE + SIZE, NULL, SLAB_NO_MERGE);
	KUNIT_ASSERT_NOT_NULL(test, cache);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, destroy_cache, cache), 0);
	object = kmem_cache_zalloc(cache, GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, object);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, free_object, object), 0);
	/* The CPUs give back their spare objects, so the slab joins the list of those with room. */
	kmem_cache_shrink(cache);
	KUNIT_ASSERT_NOT_NULL(test, virt_to_folio(object)->mapping);
	return object + PAGE_SIZE;
}

/* It also maps and posts with interrupts off. */
static void changes_a_send(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct rig_request *send, *receive = rig_post_recv(rig, rig->remote, spare(test));
	u8 *bytes = bytes_like_a_file(test);
	struct message message;
	unsigned long flags;

	local_irq_save(flags);
	message = map_message(test, bytes, DMA_TO_DEVICE);
	send = post_send(rig, message.sge);
	bytes[SIZE - 1] = bug;
	local_irq_restore(flags);
	RIG_SUCCEEDS(test, send);
	RIG_SUCCEEDS(test, receive);
	bytes[0] = 1;
	unmap_message(&message);
}

static void fill_list(struct ib_sge *list, int count, struct ib_sge whole)
{
	for (int i = 0; i < count; i++)
		list[i] = (struct ib_sge){ whole.addr + i * SIZE, SIZE, whole.lkey };
}

static void sends_too_many_sges(struct kunit *test)
{
	struct ib_sge list[RIG_SGES + 1], target = spare(test);
	struct rig *rig = test->priv;
	struct rig_request *receive = bug ? NULL : rig_post_recv(rig, rig->remote, target);
	struct ib_send_wr wr = { .opcode = IB_WR_SEND, .sg_list = list, .num_sge = RIG_SGES + bug };

	fill_list(list, ARRAY_SIZE(list), spare(test));
	RIG_EXPECT(test, rig_post(rig, rig->local, &wr), bug ? IB_WC_GENERAL_ERR : IB_WC_SUCCESS);
	if (receive)
		RIG_SUCCEEDS(test, receive);
}

static void receives_too_many_sges(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct ib_sge list[RIG_SGES + 1];
	struct ib_recv_wr wr = { .sg_list = list, .num_sge = RIG_SGES + bug };

	fill_list(list, ARRAY_SIZE(list), spare(test));
	wr.wr_cqe = &rig_next_request(rig)->cqe;
	KUNIT_ASSERT_EQ(test, ib_post_recv(rig->remote, &wr, NULL), bug ? -EINVAL : 0);
	ib_drain_qp(rig->remote);
}

static void exceeds_the_segment(struct kunit *test)
{
	struct rig *rig = test->priv;
	u32 most = ib_dma_max_seg_size(rig->device);
	struct rig_request *receive;
	struct rig_buffer *buffer;

	KUNIT_ASSERT_LE(test, most, SZ_64K);
	buffer = rig_buffer(test, 4 * most);
	receive = rig_post_recv(rig, rig->remote, rig_sge(test, buffer, 2 * most, most));
	RIG_EXPECT(test, post_send(rig, rig_sge(test, buffer, 0, most + bug)),
		   bug ? IB_WC_LOC_LEN_ERR : IB_WC_SUCCESS);
	ib_drain_qp(rig->remote);
	RIG_EXPECT(test, receive, bug ? IB_WC_WR_FLUSH_ERR : IB_WC_SUCCESS);
}

/* Two pieces of a page each, less a hole that may follow the first, and two regions for them. */
struct list {
	struct ib_device *device;
	enum dma_data_direction direction;
	struct scatterlist sg[2];
	struct ib_mr *mr[2];
};

KUNIT_DEFINE_ACTION_WRAPPER(release_mr, ib_dereg_mr, struct ib_mr *);

static struct list *map_list(struct kunit *test, size_t hole, enum dma_data_direction direction)
{
	struct list *list = kunit_kzalloc(test, sizeof(*list), GFP_KERNEL);
	u8 *pages = kunit_kzalloc(test, 4 * PAGE_SIZE, GFP_KERNEL);
	struct rig *rig = test->priv;

	KUNIT_ASSERT_TRUE(test, list && pages);
	list->device = rig->device;
	list->direction = direction;
	sg_init_table(list->sg, 2);
	sg_set_buf(&list->sg[0], pages, PAGE_SIZE - hole);
	sg_set_buf(&list->sg[1], pages + 2 * PAGE_SIZE, PAGE_SIZE);
	KUNIT_ASSERT_EQ(test, ib_dma_map_sg(rig->device, list->sg, 2, direction), 2);
	for (int i = 0; i < 2; i++) {
		list->mr[i] = ib_alloc_mr(rig->pd, IB_MR_TYPE_MEM_REG, 2);
		KUNIT_ASSERT_NOT_ERR_OR_NULL(test, list->mr[i]);
		KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, release_mr, list->mr[i]), 0);
	}
	return list;
}

static __always_inline void unmap_list(struct list *list)
{
	ib_dma_unmap_sg(list->device, list->sg, 2, list->direction);
}

/* Registers the list from its entry @first on, as far as ib_map_mr_sg() takes it. */
static noinline enum ib_wc_status register_list(struct kunit *test, struct list *list, int first)
{
	struct ib_mr *mr = list->mr[first];
	struct ib_reg_wr wr = { .wr.opcode = IB_WR_REG_MR, .mr = mr };
	struct rig *rig = test->priv;

	wr.access = RIG_ALL_ACCESS | IB_ACCESS_REMOTE_ATOMIC;
	KUNIT_ASSERT_GT(test, ib_map_mr_sg(mr, &list->sg[first], 2 - first, NULL, PAGE_SIZE), 0);
	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	wr.key = mr->rkey;
	return rig_wait(test, rig_post(rig, rig->remote, &wr.wr));
}

static struct rig_request *post_invalidate(struct rig *rig, struct ib_mr *mr)
{
	struct ib_send_wr wr = { .opcode = IB_WR_LOCAL_INV, .ex.invalidate_rkey = mr->rkey };

	return rig_post(rig, rig->remote, &wr);
}

static enum ib_wc_status peer_writes(struct kunit *test, struct ib_mr *mr, u32 length)
{
	struct ib_sge source = spare(test);

	source.length = length;
	return rig_wait(test, rig_post_rdma(test->priv, IB_WR_RDMA_WRITE, source, mr->iova,
					    mr->rkey));
}

static void offers_past_a_hole(struct kunit *test)
{
	struct list *list = map_list(test, bug ? SIZE : 0, DMA_FROM_DEVICE);

	KUNIT_ASSERT_EQ(test, register_list(test, list, 0), IB_WC_SUCCESS);
	KUNIT_ASSERT_EQ(test, peer_writes(test, list->mr[0], 2 * PAGE_SIZE - SIZE),
			bug ? IB_WC_REM_ACCESS_ERR : IB_WC_SUCCESS);
	rig_wait(test, post_invalidate(test->priv, list->mr[0]));
	unmap_list(list);
}

static void forgets_the_rest(struct kunit *test)
{
	struct list *list = map_list(test, SIZE, DMA_FROM_DEVICE);

	for (int i = 0; i < (bug ? 1 : 2); i++) {
		KUNIT_ASSERT_EQ(test, register_list(test, list, i), IB_WC_SUCCESS);
		RIG_SUCCEEDS(test, post_invalidate(test->priv, list->mr[i]));
	}
	unmap_list(list);
}

static void lets_the_peer_write_a_source(struct kunit *test)
{
	struct list *list = map_list(test, 0, bug ? DMA_TO_DEVICE : DMA_BIDIRECTIONAL);

	KUNIT_ASSERT_EQ(test, register_list(test, list, 0), IB_WC_SUCCESS);
	KUNIT_ASSERT_EQ(test, peer_writes(test, list->mr[0], SIZE), IB_WC_SUCCESS);
	RIG_SUCCEEDS(test, post_invalidate(test->priv, list->mr[0]));
	unmap_list(list);
}

static void registers_twice(struct kunit *test)
{
	struct list *list = map_list(test, 0, DMA_FROM_DEVICE);

	KUNIT_ASSERT_EQ(test, register_list(test, list, 0), IB_WC_SUCCESS);
	if (!bug)
		RIG_SUCCEEDS(test, post_invalidate(test->priv, list->mr[0]));
	KUNIT_ASSERT_EQ(test, register_list(test, list, 0), bug ? IB_WC_MW_BIND_ERR : IB_WC_SUCCESS);
	rig_wait(test, post_invalidate(test->priv, list->mr[0]));
	unmap_list(list);
}

/* In the twin, the peer invalidates the key with its answer. */
static void leaves_its_key_valid(struct kunit *test)
{
	struct list *list = map_list(test, 0, DMA_FROM_DEVICE);
	struct ib_send_wr answer = { .opcode = bug ? IB_WR_SEND : IB_WR_SEND_WITH_INV };
	struct rig *rig = test->priv;
	struct rig_request *receive = rig_post_recv(rig, rig->remote, spare(test));

	KUNIT_ASSERT_EQ(test, register_list(test, list, 0), IB_WC_SUCCESS);
	answer.ex.invalidate_rkey = list->mr[0]->rkey;
	RIG_SUCCEEDS(test, rig_post(rig, rig->local, &answer));
	RIG_SUCCEEDS(test, receive);
	unmap_list(list);
}

/* The twin fills the queue to its last slot, twice. */
static void never_signals(struct kunit *test)
{
	struct ib_rdma_wr wr = { .wr.opcode = IB_WR_RDMA_WRITE };
	struct rig *rig = test->priv;

	for (int round = 0; round < (bug ? 1 : 2); round++) {
		wr.wr.send_flags = 0;
		wr.wr.wr_cqe = &rig_next_request(rig)->cqe;
		for (int i = 0; i < RIG_DEPTH - !bug; i++)
			KUNIT_ASSERT_EQ(test, ib_post_send(rig->local, &wr.wr, NULL), 0);
		RIG_EXPECT(test, rig_post(rig, rig->local, &wr.wr),
			   bug ? IB_WC_GENERAL_ERR : IB_WC_SUCCESS);
	}
}

static void sends_before_rts(struct kunit *test)
{
	struct ib_qp_attr reset = { .qp_state = IB_QPS_RESET };
	struct ib_rdma_wr wr = { .wr.opcode = IB_WR_RDMA_WRITE };
	struct rig *rig = test->priv;

	KUNIT_ASSERT_EQ(test, ib_modify_qp(rig->local, &reset, IB_QP_STATE), 0);
	if (!bug)
		rig_connect(test);
	RIG_EXPECT(test, rig_post(rig, rig->local, &wr.wr), bug ? IB_WC_GENERAL_ERR : IB_WC_SUCCESS);
}

static void sends_what_it_reads(struct kunit *test)
{
	struct list *list = map_list(test, 0, DMA_TO_DEVICE);
	struct ib_sge sge = spare(test);
	struct ib_send_wr send = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 };
	struct ib_rdma_wr read = {
		.wr = { .next = &send, .opcode = IB_WR_RDMA_READ, .sg_list = &sge, .num_sge = 1 },
	};
	struct rig *rig = test->priv;
	struct rig_request *sent = rig_next_request(rig);
	struct rig_request *receive = rig_post_recv(rig, rig->remote, spare(test));

	KUNIT_ASSERT_EQ(test, register_list(test, list, 0), IB_WC_SUCCESS);
	sge.length = SIZE;
	read.remote_addr = list->mr[0]->iova;
	read.rkey = list->mr[0]->rkey;
	send.wr_cqe = &sent->cqe;
	send.send_flags = IB_SEND_SIGNALED | (bug ? 0 : IB_SEND_FENCE);
	RIG_SUCCEEDS(test, rig_post(rig, rig->local, &read.wr));
	RIG_SUCCEEDS(test, sent);
	RIG_SUCCEEDS(test, receive);
	RIG_SUCCEEDS(test, post_invalidate(rig, list->mr[0]));
	unmap_list(list);
}

/* rig_exit() destroys the queue pair. */
static void destroys_undrained(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig_post_recv(rig, rig->remote, spare(test));
	if (!bug)
		ib_drain_qp(rig->remote);
}

/* The twin stops the queue pair first. No message comes, so this is only a warning. */
static void unmaps_before_stopping(struct kunit *test)
{
	struct message message = NEW_MESSAGE(test, DMA_FROM_DEVICE);
	struct rig *rig = test->priv;

	rig_post_recv(rig, rig->remote, message.sge);
	if (bug)
		unmap_message(&message);
	ib_drain_qp(rig->remote);
	if (!bug)
		unmap_message(&message);
}

static struct ib_sge whole_region(struct ib_mr *mr)
{
	return (struct ib_sge){ mr->iova, mr->length, mr->lkey };
}

static void sends_past_its_region(struct kunit *test)
{
	struct list *list = map_list(test, 0, DMA_TO_DEVICE);
	struct rig *rig = test->priv;
	struct ib_sge sge;

	KUNIT_ASSERT_EQ(test, register_list(test, list, 0), IB_WC_SUCCESS);
	rig_post_recv(rig, rig->remote, spare(test));
	sge = whole_region(list->mr[0]);
	sge.length += bug;
	RIG_EXPECT(test, post_send(rig, sge), bug ? IB_WC_LOC_PROT_ERR : IB_WC_SUCCESS);
	ib_drain_qp(rig->remote);
	unmap_list(list);
}

static void deregisters_on_the_reply(struct kunit *test)
{
	struct list *list = map_list(test, 0, DMA_TO_DEVICE);

	KUNIT_ASSERT_EQ(test, register_list(test, list, 0), IB_WC_SUCCESS);
	send_and_await_peer(test, whole_region(list->mr[0]));
	kunit_release_action(test, release_mr, list->mr[0]);
	deliver(test, spare(test));
	unmap_list(list);
}

static void misaligns_an_atomic(struct kunit *test)
{
	struct ib_qp_attr rights = { .qp_access_flags = IB_ACCESS_REMOTE_ATOMIC };
	struct list *list = map_list(test, 0, DMA_BIDIRECTIONAL);
	struct ib_sge sge = spare(test);
	struct ib_atomic_wr wr = {
		.wr = { .opcode = IB_WR_ATOMIC_FETCH_AND_ADD, .sg_list = &sge, .num_sge = 1 },
	};
	struct rig *rig = test->priv;

	KUNIT_ASSERT_EQ(test, ib_modify_qp(rig->remote, &rights, IB_QP_ACCESS_FLAGS), 0);
	KUNIT_ASSERT_EQ(test, register_list(test, list, 0), IB_WC_SUCCESS);
	sge.length = 8;
	wr.remote_addr = list->mr[0]->iova + 4 * bug;
	wr.rkey = list->mr[0]->rkey;
	RIG_EXPECT(test, rig_post(rig, rig->local, &wr.wr),
		   bug ? IB_WC_REM_INV_REQ_ERR : IB_WC_SUCCESS);
	ib_drain_qp(rig->remote);
	unmap_list(list);
}

static void writes_without_a_key(struct kunit *test)
{
	struct ib_sge sge = spare(test);

	sge.length = bug;
	RIG_EXPECT(test, rig_post_rdma(test->priv, IB_WR_RDMA_WRITE, sge, 0, 0),
		   bug ? IB_WC_REM_ACCESS_ERR : IB_WC_SUCCESS);
}

static void receives_twice_into_one(struct kunit *test)
{
	struct ib_sge first = spare(test);
	struct rig *rig = test->priv;

	rig_post_recv(rig, rig->remote, first);
	rig_post_recv(rig, rig->remote, bug ? first : spare(test));
	ib_drain_qp(rig->remote);
}

static void receives_too_many(struct kunit *test)
{
	struct ib_qp_attr reset = { .qp_state = IB_QPS_RESET };
	struct rig *rig = test->priv;
	struct ib_recv_wr wr = { .wr_cqe = &rig_next_request(rig)->cqe };

	for (int i = 0; i < RIG_DEPTH + bug; i++)
		KUNIT_ASSERT_EQ(test, ib_post_recv(rig->remote, &wr, NULL),
				i < RIG_DEPTH ? 0 : -ENOMEM);
	KUNIT_ASSERT_EQ(test, ib_modify_qp(rig->remote, &reset, IB_QP_STATE), 0);
}

static void receives_in_reset(struct kunit *test)
{
	struct ib_qp_attr reset = { .qp_state = IB_QPS_RESET };
	struct rig *rig = test->priv;
	struct ib_recv_wr wr = { .wr_cqe = &rig_next_request(rig)->cqe };

	if (bug)
		KUNIT_ASSERT_EQ(test, ib_modify_qp(rig->remote, &reset, IB_QP_STATE), 0);
	KUNIT_ASSERT_EQ(test, ib_post_recv(rig->remote, &wr, NULL), bug ? -EINVAL : 0);
	KUNIT_ASSERT_EQ(test, ib_modify_qp(rig->remote, &reset, IB_QP_STATE), 0);
}

static void moves_to_sqd(struct kunit *test)
{
	struct ib_qp_attr attr = { .qp_state = bug ? IB_QPS_SQD : IB_QPS_RTS };
	struct rig *rig = test->priv;

	KUNIT_ASSERT_EQ(test, ib_modify_qp(rig->local, &attr, IB_QP_STATE), bug ? -EINVAL : 0);
}

/* This is no finding: the call fails, as on the card. */
static void exceeds_the_card(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct ib_qp_init_attr init = {
		.qp_type = IB_QPT_RC,
		.send_cq = rig->cq,
		.recv_cq = rig->cq,
		.cap = { 5, 5, rig->device->attrs.max_send_sge + bug, 1 },
	};

	if (bug) {
		KUNIT_ASSERT_EQ(test, PTR_ERR(ib_create_qp(rig->pd, &init)), -EINVAL);
		return;
	}
	rig_create_qp(test, &init);
	KUNIT_ASSERT_EQ(test, init.cap.max_send_wr, 5);
}

#define PROGRAM(function) { #function, function }

static const struct {
	const char *name;
	void (*run)(struct kunit *test);
} programs[] = {
	PROGRAM(sends_past_its_mapping),
	PROGRAM(sends_after_unmapping),
	PROGRAM(receives_against_the_direction),
	PROGRAM(unmaps_on_the_reply),
	PROGRAM(frees_on_the_reply),
	PROGRAM(frees_a_page_on_the_reply),
	PROGRAM(unmaps_under_a_receive),
	PROGRAM(changes_a_send),
	PROGRAM(sends_too_many_sges),
	PROGRAM(receives_too_many_sges),
	PROGRAM(exceeds_the_segment),
	PROGRAM(offers_past_a_hole),
	PROGRAM(forgets_the_rest),
	PROGRAM(lets_the_peer_write_a_source),
	PROGRAM(registers_twice),
	PROGRAM(leaves_its_key_valid),
	PROGRAM(never_signals),
	PROGRAM(sends_before_rts),
	PROGRAM(sends_what_it_reads),
	PROGRAM(destroys_undrained),
	PROGRAM(unmaps_before_stopping),
	PROGRAM(sends_past_its_region),
	PROGRAM(deregisters_on_the_reply),
	PROGRAM(misaligns_an_atomic),
	PROGRAM(writes_without_a_key),
	PROGRAM(receives_twice_into_one),
	PROGRAM(receives_too_many),
	PROGRAM(receives_in_reset),
	PROGRAM(moves_to_sqd),
	PROGRAM(exceeds_the_card),
};

static void chosen_program(struct kunit *test)
{
	for (int i = 0; i < ARRAY_SIZE(programs); i++) {
		if (sysfs_streq(program, programs[i].name)) {
			programs[i].run(test);
			return;
		}
	}
	KUNIT_FAIL(test, "no program is called %s", program);
}

static struct kunit_case cases[] = {
	KUNIT_CASE_SLOW(chosen_program),
	{}
};

static struct kunit_suite suite = {
	.name = "kverbs_mistakes",
	.suite_init = rig_suite_init,
	.suite_exit = rig_suite_exit,
	.init = rig_init,
	.exit = rig_exit,
	.test_cases = cases,
};

kunit_test_suite(suite);
