// SPDX-License-Identifier: GPL-2.0
/*
 * Each advertised limit can be reached, and one more is refused. The long form
 * adds the object counts that take many seconds to reach.
 *
 * ferrule-run: timeout=900
 */
#include <stdlib.h>

#include "selftest.h"

static struct device *device;
static struct ibv_device_attr *limits;
static struct ibv_cq *cq;
static struct buffer *buffer;

static void set_up(void)
{
	device = device_open();
	limits = &device->attr.orig_attr;
}

static struct ibv_qp *qp_with(enum ibv_qp_type type, struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr init = { .qp_type = type, .cap = cap };

	if (!cq)
		cq = CHECK_PTR(ibv_create_cq(device->context, 1, NULL, NULL, 0));
	init.send_cq = cq;
	init.recv_cq = cq;
	return ibv_create_qp(device->pd, &init);
}

/* @make uses the variable n. */
#define CHECK_SIZE_LIMIT(make, destroy, limit) ({		\
	uint32_t n = (limit);					\
								\
	ktap_context("%s", #make);				\
	CHECK_OK(destroy(CHECK_PTR(make)));			\
	n++;							\
	CHECK(!(make) && errno == EINVAL);			\
	n = UINT32_MAX;						\
	CHECK(!(make) && errno == EINVAL);			\
})
#define QP(...) qp_with(IBV_QPT_RC, (struct ibv_qp_cap){ __VA_ARGS__ })
#define SRQ(...) ibv_create_srq(device->pd, &(struct ibv_srq_init_attr){ .attr = { __VA_ARGS__ } })

static void sizes(void)
{
	set_up();
	CHECK_SIZE_LIMIT(QP(.max_send_wr = n), ibv_destroy_qp, limits->max_qp_wr);
	CHECK_SIZE_LIMIT(QP(.max_recv_wr = n), ibv_destroy_qp, limits->max_qp_wr);
	CHECK_SIZE_LIMIT(QP(.max_send_sge = n), ibv_destroy_qp, limits->max_sge);
	CHECK_SIZE_LIMIT(QP(.max_recv_sge = n), ibv_destroy_qp, limits->max_sge);
	/* Verbs have no way to advertise this one; the manual does. */
	CHECK_SIZE_LIMIT(QP(.max_inline_data = n), ibv_destroy_qp, 512);
	CHECK_SIZE_LIMIT(SRQ(.max_wr = n, .max_sge = 1), ibv_destroy_srq, limits->max_srq_wr);
	CHECK_SIZE_LIMIT(SRQ(.max_wr = 1, .max_sge = n), ibv_destroy_srq, limits->max_srq_sge);
	CHECK_SIZE_LIMIT(ibv_create_cq(device->context, n, NULL, NULL, 0), ibv_destroy_cq,
			 limits->max_cqe);
	CHECK_SIZE_LIMIT(ibv_create_cq(device->context, 1, NULL, NULL, n), ibv_destroy_cq,
			 device->context->num_comp_vectors - 1);
}

static void deepest_queues_fill(void)
{
	struct qp_options options = qp_defaults(IBV_QPT_RC);
	struct ibv_recv_wr receive = {}, *bad_receive;
	struct ibv_send_wr *sends, *bad_send;
	struct pair pair;
	int depth;

	set_up();
	depth = limits->max_qp_wr;
	options.cap = (struct ibv_qp_cap){ .max_send_wr = depth, .max_recv_wr = depth };
	pair = pair_create(device, &options);
	sends = CHECK_PTR(calloc(depth + 1, sizeof(*sends)));
	for (int i = 0; i < depth; i++) {
		sends[i] = make_request(pair.a, IBV_WR_SEND, NULL, NO_REMOTE);
		sends[i].wr_id = i;
		sends[i].next = &sends[i + 1];
		post_recv_list(pair.b, i, NULL, 0);
	}
	CHECK_EQ(ibv_post_recv(pair.b->qp, &receive, &bad_receive), ENOMEM);
	CHECK_EQ(ibv_post_send(pair.a->qp, sends, &bad_send), ENOMEM);
	CHECK(bad_send == &sends[depth]);
	for (int i = 0; i < depth; i++) {
		EXPECT_OK(pair.a->send_cq, i);
		EXPECT_OK(pair.b->recv_cq, i);
	}
}

static void most_reads_in_flight(void)
{
	struct qp_options options = qp_defaults(IBV_QPT_RC);
	struct buffer *from, *to;
	struct pair pair;
	int count;

	set_up();
	count = limits->max_qp_rd_atom;
	options.rd_atomic = count;
	options.cap.max_send_wr = count;
	pair = pair_create(device, &options);
	from = buffer_new(device, PINNED, count * 100);
	to = buffer_new(device, PINNED, count * 100);
	buffer_fill(from, 1);
	endpoint_move(pair.a, IBV_QPS_SQD);
	for (int i = 0; i < count; i++)
		post_send(pair.a, i, IBV_WR_RDMA_READ, local_at(to, i * 100, 100),
			  remote_at(from, i * 100));
	endpoint_move(pair.a, IBV_QPS_RTS);
	for (int i = 0; i < count; i++)
		EXPECT_OK(pair.a->send_cq, i);
	check_buffer(to, 1);
}

static int attach(struct ibv_qp *qp, int group)
{
	union ibv_gid gid = { .raw = { [10] = 0xff, 0xff, 239, 1, group >> 8, group } };

	return ibv_attach_mcast(qp, &gid, 0);
}

static void multicast(void)
{
	struct ibv_qp *qp = NULL;

	set_up();
	CHECK_EQ(limits->max_total_mcast_qp_attach,
		 limits->max_mcast_grp * limits->max_mcast_qp_attach);
	for (int i = 0; i <= limits->max_mcast_qp_attach; i++) {
		qp = CHECK_PTR(qp_with(IBV_QPT_UD, (struct ibv_qp_cap){}));
		CHECK_EQ(attach(qp, 0), i < limits->max_mcast_qp_attach ? 0 : ENOMEM);
	}
	for (int i = 1; i <= limits->max_mcast_grp; i++) {
		ktap_context("group %d", i);
		CHECK_EQ(attach(qp, i), i < limits->max_mcast_grp ? 0 : ENOMEM);
	}
}

/* The refusal must not use up or leak the place that is freed afterwards. */
#define CHECK_COUNT_LIMIT(make, destroy, limit) ({		\
	void *last = NULL;					\
								\
	for (int made = 0; made < (limit); made++) {		\
		ktap_context("after %d", made);			\
		last = CHECK_PTR(make);				\
	}							\
	CHECK(!(make));						\
	CHECK_EQ(errno, ENOMEM);				\
	CHECK_OK(destroy(last));				\
	CHECK_PTR(make);					\
	CHECK(!(make));						\
})

static void count_srqs(void)
{
	set_up();
	CHECK_COUNT_LIMIT(SRQ(.max_wr = 1, .max_sge = 1), ibv_destroy_srq, limits->max_srq);
}

static void count_pds(void)
{
	set_up();
	CHECK_OK(ibv_dealloc_pd(device->pd));
	CHECK_COUNT_LIMIT(ibv_alloc_pd(device->context), ibv_dealloc_pd, limits->max_pd);
}

static void count_cqs(void)
{
	set_up();
	CHECK_COUNT_LIMIT(ibv_create_cq(device->context, 1, NULL, NULL, 0), ibv_destroy_cq,
			  limits->max_cq);
}

static void count_qps(void)
{
	set_up();
	CHECK_COUNT_LIMIT(QP(.max_send_wr = 1), ibv_destroy_qp, limits->max_qp);
}

static void count_ahs(void)
{
	struct ibv_ah_attr path;

	set_up();
	path = endpoint_path(pair_new(device, IBV_QPT_RC).a, device->gid);
	CHECK_COUNT_LIMIT(ibv_create_ah(device->pd, &path), ibv_destroy_ah, limits->max_ah);
}

static void count_windows(void)
{
	set_up();
	CHECK_COUNT_LIMIT(ibv_alloc_mw(device->pd, IBV_MW_TYPE_2), ibv_dealloc_mw, limits->max_mw);
}

static void count_regions(void)
{
	set_up();
	buffer = buffer_new(device, PINNED, 1);
	CHECK_COUNT_LIMIT(ibv_reg_mr(device->pd, buffer->data, 1, 0), ibv_dereg_mr,
			  limits->max_mr - 1);
}

int main(void)
{
	ktap_run(sizes, "sizes of queues and requests");
	ktap_run(deepest_queues_fill, "the deepest queues fill and drain");
	ktap_run(most_reads_in_flight, "the most READs in flight");
	ktap_run(multicast, "multicast groups and members");
	ktap_run(count_srqs, "max_srq");
	/* The debug kernel's records of so many objects would not fit the guest. */
	if (long_form() && !debug_kernel()) {
		ktap_run(count_pds, "max_pd");
		ktap_run(count_cqs, "max_cq");
		ktap_run(count_qps, "max_qp");
		ktap_run(count_ahs, "max_ah");
		ktap_run(count_windows, "max_mw");
		ktap_run(count_regions, "max_mr");
	}
	return ktap_done();
}
