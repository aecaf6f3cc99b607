// SPDX-License-Identifier: GPL-2.0
/*
 * The lists of requests that kernel users post: no other request comes between
 * their members, and they stop at the first one that is refused.
 */
#include <linux/delay.h>
#include <linux/hrtimer.h>

#include "rig.h"

#define CHAIN		512
#define INTRUDERS	256
#define ROUNDS		6
#define DEPTH		(CHAIN + INTRUDERS)
/* The wr_id of every intruder. Those of a chain count from zero. */
#define INTRUDER	U64_MAX

/* Two more connected queue pairs, with a CQ for each direction that the case polls itself. */
struct ends {
	struct ib_cq *sends, *receives;
	struct ib_srq *srq;
	struct ib_qp *sender, *receiver;
};

KUNIT_DEFINE_ACTION_WRAPPER(release_cq, ib_destroy_cq, struct ib_cq *);
KUNIT_DEFINE_ACTION_WRAPPER(release_srq, ib_destroy_srq, struct ib_srq *);

static struct ib_cq *polled_cq(struct kunit *test)
{
	struct ib_cq_init_attr attr = { .cqe = 2 * DEPTH };
	struct rig *rig = test->priv;
	struct ib_cq *cq = ib_create_cq(rig->device, NULL, NULL, NULL, &attr);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, cq);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, release_cq, cq), 0);
	return cq;
}

/* With @srq_depth not zero, the receives come from a shared queue of that size. */
static struct ends make_ends(struct kunit *test, u32 srq_depth)
{
	struct ends ends = { .sends = polled_cq(test), .receives = polled_cq(test) };
	struct ib_srq_init_attr shared = { .attr = { .max_wr = srq_depth, .max_sge = 1 } };
	struct ib_qp_init_attr init = {
		.qp_type = IB_QPT_RC,
		.send_cq = ends.sends,
		.recv_cq = ends.receives,
		.sq_sig_type = IB_SIGNAL_ALL_WR,
		.cap = { .max_send_wr = DEPTH, .max_recv_wr = DEPTH,
			 .max_send_sge = 1, .max_recv_sge = 1 },
	};
	struct rig *rig = test->priv;

	ends.sender = rig_create_qp(test, &init);
	if (srq_depth) {
		ends.srq = ib_create_srq(rig->pd, &shared);
		KUNIT_ASSERT_NOT_ERR_OR_NULL(test, ends.srq);
		KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, release_srq, ends.srq), 0);
		init.srq = ends.srq;
	}
	ends.receiver = rig_create_qp(test, &init);
	rig_connect_qp(test, ends.sender, ends.receiver);
	rig_connect_qp(test, ends.receiver, ends.sender);
	return ends;
}

static struct ib_wc next_success(struct kunit *test, struct ib_cq *cq)
{
	unsigned long end = jiffies + RIG_PATIENCE;
	struct ib_wc wc;

	while (ib_poll_cq(cq, 1, &wc) != 1) {
		KUNIT_ASSERT_TRUE_MSG(test, time_before(jiffies, end), "no completion arrived");
		usleep_range(100, 1000);
	}
	KUNIT_ASSERT_EQ(test, wc.status, IB_WC_SUCCESS);
	return wc;
}

static int post_receives(struct ends *ends, struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	if (ends->srq)
		return ib_post_srq_recv(ends->srq, wr, bad);
	return ib_post_recv(ends->receiver, wr, bad);
}

/* Sends @from, or no bytes, and returns the completion of the receive that took the message. */
static struct ib_wc consume(struct kunit *test, struct ends *ends, struct ib_sge *from)
{
	struct ib_send_wr wr = { .opcode = IB_WR_SEND, .sg_list = from, .num_sge = !!from };

	KUNIT_ASSERT_EQ(test, ib_post_send(ends->sender, &wr, NULL), 0);
	next_success(test, ends->sends);
	return next_success(test, ends->receives);
}

/* Posts single requests from a timer interrupt, while the case posts a chain. */
struct intruder {
	struct hrtimer timer;
	struct ends *ends;
	bool sends;
	int posted, error;
};

static enum hrtimer_restart intrude(struct hrtimer *timer)
{
	struct intruder *intruder = container_of(timer, struct intruder, timer);
	struct ib_rdma_wr write = { .wr = { .wr_id = INTRUDER, .opcode = IB_WR_RDMA_WRITE } };
	struct ib_recv_wr receive = { .wr_id = INTRUDER };

	if (intruder->sends)
		intruder->error = ib_post_send(intruder->ends->sender, &write.wr, NULL);
	else
		intruder->error = post_receives(intruder->ends, &receive, NULL);
	WRITE_ONCE(intruder->posted, intruder->posted + 1);
	if (intruder->error || intruder->posted == INTRUDERS)
		return HRTIMER_NORESTART;
	hrtimer_forward_now(timer, us_to_ktime(200));
	return HRTIMER_RESTART;
}

static void chains_stay_whole(struct kunit *test, struct ends *ends, bool sends)
{
	struct ib_recv_wr *receives = kunit_kcalloc(test, CHAIN, sizeof(*receives), GFP_KERNEL);
	struct ib_rdma_wr *writes = kunit_kcalloc(test, CHAIN, sizeof(*writes), GFP_KERNEL);

	KUNIT_ASSERT_TRUE(test, receives && writes);
	for (int i = 0; i < CHAIN; i++) {
		receives[i].wr_id = i;
		receives[i].next = i + 1 < CHAIN ? &receives[i + 1] : NULL;
		writes[i].wr.wr_id = i;
		writes[i].wr.opcode = IB_WR_RDMA_WRITE;
		writes[i].wr.next = i + 1 < CHAIN ? &writes[i + 1].wr : NULL;
	}
	for (int round = 0; round < ROUNDS; round++) {
		struct intruder intruder = { .ends = ends, .sends = sends };
		u64 expected = 0;
		int ret;

		hrtimer_setup_on_stack(&intruder.timer, intrude, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
		hrtimer_start(&intruder.timer, 0, HRTIMER_MODE_REL);
		while (!READ_ONCE(intruder.posted))
			cond_resched();
		if (sends)
			ret = ib_post_send(ends->sender, &writes->wr, NULL);
		else
			ret = post_receives(ends, receives, NULL);
		hrtimer_cancel(&intruder.timer);
		destroy_hrtimer_on_stack(&intruder.timer);
		KUNIT_ASSERT_EQ(test, ret, 0);
		KUNIT_ASSERT_EQ(test, intruder.error, 0);

		for (int i = 0; i < CHAIN + intruder.posted; i++) {
			struct ib_wc wc = sends ? next_success(test, ends->sends) :
						  consume(test, ends, NULL);

			if (wc.wr_id != INTRUDER || expected % CHAIN)
				KUNIT_ASSERT_EQ(test, wc.wr_id, expected++);
		}
		KUNIT_ASSERT_EQ(test, expected, CHAIN);
	}
}

static void a_chain_of_sends_stays_whole(struct kunit *test)
{
	struct ends ends = make_ends(test, 0);

	chains_stay_whole(test, &ends, true);
}

static void a_chain_of_receives_stays_whole(struct kunit *test)
{
	struct ends ends = make_ends(test, 0);

	chains_stay_whole(test, &ends, false);
}

static void a_chain_of_shared_receives_stays_whole(struct kunit *test)
{
	struct ends ends = make_ends(test, DEPTH);

	chains_stay_whole(test, &ends, false);
}

static void receives_stop_at_one_with_too_many_sges(struct kunit *test)
{
	struct ends ends = make_ends(test, 0);
	struct ib_sge two[2] = {};
	struct ib_recv_wr last = { .wr_id = 3 };
	struct ib_recv_wr wide = { .wr_id = 2, .next = &last, .sg_list = two, .num_sge = 2 };
	struct ib_recv_wr first = { .wr_id = 1, .next = &wide }, later = { .wr_id = 4 };
	const struct ib_recv_wr *bad = NULL;

	KUNIT_ASSERT_EQ(test, post_receives(&ends, &first, &bad), -EINVAL);
	KUNIT_ASSERT_TRUE(test, bad == &wide);
	KUNIT_ASSERT_EQ(test, post_receives(&ends, &later, NULL), 0);
	KUNIT_ASSERT_EQ(test, consume(test, &ends, NULL).wr_id, 1);
	KUNIT_ASSERT_EQ(test, consume(test, &ends, NULL).wr_id, 4);
}

/* The receiver has nothing posted, so no SEND leaves the queue until the case posts a receive. */
static void a_full_send_queue_gives_enomem(struct kunit *test)
{
	struct ib_send_wr send = { .opcode = IB_WR_SEND };
	struct ends ends = make_ends(test, 0);
	struct ib_recv_wr receive = {};
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr;

	KUNIT_ASSERT_EQ(test, ib_query_qp(ends.sender, &attr, IB_QP_CAP, &init), 0);
	KUNIT_ASSERT_GE(test, attr.cap.max_send_wr, DEPTH);
	for (u32 i = 0; i < attr.cap.max_send_wr; i++)
		KUNIT_ASSERT_EQ(test, ib_post_send(ends.sender, &send, NULL), 0);
	KUNIT_ASSERT_EQ(test, ib_post_send(ends.sender, &send, NULL), -ENOMEM);

	KUNIT_ASSERT_EQ(test, post_receives(&ends, &receive, NULL), 0);
	next_success(test, ends.sends);
	KUNIT_ASSERT_EQ(test, ib_post_send(ends.sender, &send, NULL), 0);
	KUNIT_ASSERT_EQ(test, ib_post_send(ends.sender, &send, NULL), -ENOMEM);
}

/* Receive @id takes one byte, at offset @id. */
static int post_byte(struct kunit *test, struct ends *ends, struct rig_buffer *in, u64 id)
{
	struct ib_sge sge = rig_sge(test, in, id, 1);
	struct ib_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	return post_receives(ends, &wr, NULL);
}

static void a_resized_srq_keeps_its_requests(struct kunit *test)
{
	struct rig_buffer *out = rig_buffer(test, PAGE_SIZE), *in = rig_buffer(test, PAGE_SIZE);
	struct ib_srq_attr small = { .max_wr = 1 }, large = { .max_wr = 15 };
	struct ends ends = make_ends(test, 3);
	u64 posted = 0;

	rig_fill(out->bytes, PAGE_SIZE, 1);
	for (u64 id = 0; id < 12; id++) {
		struct ib_sge from = rig_sge(test, out, id, 1);

		/* By now the queue has wrapped. */
		if (id == 3) {
			KUNIT_ASSERT_EQ(test, ib_modify_srq(ends.srq, &small, IB_SRQ_MAX_WR),
					-EINVAL);
			KUNIT_ASSERT_EQ(test, ib_modify_srq(ends.srq, &large, IB_SRQ_MAX_WR), 0);
		}
		for (; posted < id + (id < 3 ? 3 : 15); posted++)
			KUNIT_ASSERT_EQ(test, post_byte(test, &ends, in, posted), 0);
		KUNIT_ASSERT_EQ(test, post_byte(test, &ends, in, posted), -ENOMEM);
		KUNIT_ASSERT_EQ(test, consume(test, &ends, &from).wr_id, id);
	}
	RIG_SAME(test, in->bytes, out->bytes, 12);
}

static struct kunit_case cases[] = {
	KUNIT_CASE_SLOW(a_chain_of_sends_stays_whole),
	KUNIT_CASE_SLOW(a_chain_of_receives_stays_whole),
	KUNIT_CASE_SLOW(a_chain_of_shared_receives_stays_whole),
	KUNIT_CASE(receives_stop_at_one_with_too_many_sges),
	KUNIT_CASE(a_full_send_queue_gives_enomem),
	KUNIT_CASE(a_resized_srq_keeps_its_requests),
	{}
};

static struct kunit_suite suite = {
	.name = "kverbs_chains",
	.suite_init = rig_suite_init,
	.suite_exit = rig_suite_exit,
	.init = rig_init,
	.exit = rig_exit,
	.test_cases = cases,
};
kunit_test_suite(suite);
