// SPDX-License-Identifier: GPL-2.0
/*
 * The fixture of the kernel verbs tests. They use the device as nvme-rdma and
 * the MAD layer do, through ib_core alone.
 */
#include <linux/module.h>
#include <linux/prandom.h>
#include <rdma/ib_cache.h>

#include "rig.h"

#define PORT		1
#define GID_INDEX	1

static char *device = "fer0";
module_param(device, charp, 0444);
MODULE_PARM_DESC(device, "RDMA device to test");

static struct ib_device *found;

static int client_add(struct ib_device *ibdev)
{
	if (strcmp(dev_name(&ibdev->dev), device) || !ib_device_try_get(ibdev))
		return -EOPNOTSUPP;
	found = ibdev;
	return 0;
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = client_add,
};

int rig_suite_init(struct kunit_suite *suite)
{
	int ret = ib_register_client(&client);

	if (ret)
		return ret;
	ib_unregister_client(&client);
	return found ? 0 : -ENODEV;
}

void rig_suite_exit(struct kunit_suite *suite)
{
	if (found)
		ib_device_put(found);
	found = NULL;
}

struct rdma_ah_attr rig_own_address(struct kunit *test)
{
	struct rdma_ah_attr address = { .type = RDMA_AH_ATTR_TYPE_ROCE };
	const struct ib_gid_attr *source = rdma_get_gid_attr(found, PORT, GID_INDEX);
	union ib_gid gid;
	int ret;

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, source);
	gid = source->gid;
	ret = rdma_read_gid_l2_fields(source, NULL, address.roce.dmac);
	rdma_put_gid_attr(source);
	KUNIT_ASSERT_EQ(test, ret, 0);
	rdma_ah_set_port_num(&address, PORT);
	rdma_ah_set_grh(&address, &gid, 0, GID_INDEX, 64, 0);
	return address;
}

void rig_connect_qp(struct kunit *test, struct ib_qp *qp, struct ib_qp *peer)
{
	struct ib_qp_attr attr = {
		.port_num = PORT,
		.qkey = RIG_QKEY,
		.qp_access_flags = IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE,
		.path_mtu = IB_MTU_1024,
		.dest_qp_num = peer->qp_num,
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = 12,
		.timeout = 18,
		.retry_cnt = 7,
		.rnr_retry = 7,
		.ah_attr = rig_own_address(test),
	};
	int init = IB_QP_PKEY_INDEX | IB_QP_PORT, rtr = 0, rts = IB_QP_SQ_PSN;

	if (qp->qp_type == IB_QPT_UD) {
		init |= IB_QP_QKEY;
	} else {
		init |= IB_QP_ACCESS_FLAGS;
		rtr |= IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN;
	}
	if (qp->qp_type == IB_QPT_RC) {
		rtr |= IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER;
		rts |= IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_MAX_QP_RD_ATOMIC;
	}

	attr.qp_state = IB_QPS_INIT;
	KUNIT_ASSERT_EQ(test, ib_modify_qp(qp, &attr, IB_QP_STATE | init), 0);
	attr.qp_state = IB_QPS_RTR;
	KUNIT_ASSERT_EQ(test, ib_modify_qp(qp, &attr, IB_QP_STATE | rtr), 0);
	attr.qp_state = IB_QPS_RTS;
	KUNIT_ASSERT_EQ(test, ib_modify_qp(qp, &attr, IB_QP_STATE | rts), 0);
}

void rig_connect(struct kunit *test)
{
	struct ib_qp_attr reset = { .qp_state = IB_QPS_RESET };
	struct rig *rig = test->priv;

	KUNIT_ASSERT_EQ(test, ib_modify_qp(rig->local, &reset, IB_QP_STATE), 0);
	KUNIT_ASSERT_EQ(test, ib_modify_qp(rig->remote, &reset, IB_QP_STATE), 0);
	rig_connect_qp(test, rig->local, rig->remote);
	rig_connect_qp(test, rig->remote, rig->local);
}

struct ib_qp *rig_create_qp(struct kunit *test, struct ib_qp_init_attr *init)
{
	struct rig *rig = test->priv;
	struct ib_qp *qp;

	KUNIT_ASSERT_LT(test, rig->qp_count, ARRAY_SIZE(rig->qps));
	qp = ib_create_qp(rig->pd, init);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, qp);
	rig->qps[rig->qp_count++] = qp;
	return qp;
}

static struct ib_qp *create_qp(struct kunit *test, struct rig *rig)
{
	struct ib_qp_init_attr init = {
		.qp_type = IB_QPT_RC,
		.send_cq = rig->cq,
		.recv_cq = rig->cq,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.cap = {
			.max_send_wr = RIG_DEPTH,
			.max_recv_wr = RIG_DEPTH,
			.max_send_sge = RIG_SGES,
			.max_recv_sge = RIG_SGES,
		},
	};

	return rig_create_qp(test, &init);
}

KUNIT_DEFINE_ACTION_WRAPPER(release_pd, ib_dealloc_pd, struct ib_pd *);
KUNIT_DEFINE_ACTION_WRAPPER(release_cq, ib_free_cq, struct ib_cq *);

int rig_init(struct kunit *test)
{
	struct rig *rig = kunit_kzalloc(test, sizeof(*rig), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, rig);
	test->priv = rig;
	rig->device = found;

	rig->pd = ib_alloc_pd(rig->device, 0);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, rig->pd);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, release_pd, rig->pd), 0);

	rig->cq = ib_alloc_cq(rig->device, NULL, 4 * RIG_DEPTH, 0, IB_POLL_SOFTIRQ);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, rig->cq);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, release_cq, rig->cq), 0);

	rig->local = create_qp(test, rig);
	rig->remote = create_qp(test, rig);
	rig_connect(test);
	return 0;
}

/* Runs before KUnit's actions, so traffic has stopped by the time memory is freed. */
void rig_exit(struct kunit *test)
{
	struct rig *rig = test->priv;

	while (rig && rig->qp_count)
		KUNIT_EXPECT_EQ(test, ib_destroy_qp(rig->qps[--rig->qp_count]), 0);
}

static void release_buffer(void *data)
{
	struct rig_buffer *buffer = data;

	ib_dma_unmap_page(buffer->device, buffer->dma, buffer->size, DMA_BIDIRECTIONAL);
}

KUNIT_DEFINE_ACTION_WRAPPER(release_folio, folio_put, struct folio *);

struct rig_buffer *rig_buffer(struct kunit *test, size_t size)
{
	struct rig_buffer *buffer = kunit_kzalloc(test, sizeof(*buffer), GFP_KERNEL);
	struct rig *rig = test->priv;

	KUNIT_ASSERT_NOT_NULL(test, buffer);
	buffer->folio = folio_alloc(GFP_KERNEL | __GFP_RETRY_MAYFAIL, get_order(size));
	KUNIT_ASSERT_NOT_NULL(test, buffer->folio);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, release_folio, buffer->folio), 0);

	buffer->device = rig->device;
	buffer->bytes = folio_address(buffer->folio);
	buffer->size = size;
	memset(buffer->bytes, RIG_GUARD, size);
	buffer->dma = ib_dma_map_page(rig->device, folio_page(buffer->folio, 0), 0, size,
				      DMA_BIDIRECTIONAL);
	KUNIT_ASSERT_EQ(test, ib_dma_mapping_error(rig->device, buffer->dma), 0);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, release_buffer, buffer), 0);
	return buffer;
}

struct ib_sge rig_sge(struct kunit *test, struct rig_buffer *buffer, size_t offset, u32 length)
{
	struct rig *rig = test->priv;

	return (struct ib_sge){
		.addr = buffer->dma + offset, .length = length, .lkey = rig->pd->local_dma_lkey,
	};
}

void rig_fill(u8 *bytes, size_t length, u64 seed)
{
	struct rnd_state state;

	prandom_seed_state(&state, seed);
	prandom_bytes_state(&state, bytes, length);
}

static void request_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rig_request *request = container_of(wc->wr_cqe, struct rig_request, cqe);

	request->wc = *wc;
	request->order = atomic_inc_return(request->clock);
	complete_all(&request->done);
}

/* No case has anywhere near RIG_REQUESTS in flight, so the oldest is free. */
struct rig_request *rig_next_request(struct rig *rig)
{
	struct rig_request *request = &rig->requests[atomic_inc_return(&rig->used) % RIG_REQUESTS];

	request->cqe.done = request_done;
	request->clock = &rig->clock;
	request->wc.status = IB_WC_GENERAL_ERR;
	init_completion(&request->done);
	return request;
}

struct rig_request *rig_post(struct rig *rig, struct ib_qp *qp, struct ib_send_wr *wr)
{
	struct rig_request *request = rig_next_request(rig);

	wr->wr_cqe = &request->cqe;
	wr->send_flags |= IB_SEND_SIGNALED;
	if (ib_post_send(qp, wr, NULL))
		complete_all(&request->done);
	return request;
}

struct rig_request *rig_post_recv(struct rig *rig, struct ib_qp *qp, struct ib_sge sge)
{
	struct rig_request *request = rig_next_request(rig);
	struct ib_recv_wr wr = { .wr_cqe = &request->cqe, .sg_list = &sge, .num_sge = 1 };

	if (ib_post_recv(qp, &wr, NULL))
		complete_all(&request->done);
	return request;
}

struct rig_request *rig_post_rdma(struct rig *rig, enum ib_wr_opcode opcode, struct ib_sge sge,
				  u64 address, u32 rkey)
{
	struct ib_rdma_wr wr = {
		.wr = { .opcode = opcode, .sg_list = &sge, .num_sge = 1 },
		.remote_addr = address,
		.rkey = rkey,
	};

	return rig_post(rig, rig->local, &wr.wr);
}

enum ib_wc_status rig_wait(struct kunit *test, struct rig_request *request)
{
	KUNIT_ASSERT_NE_MSG(test, wait_for_completion_timeout(&request->done, RIG_PATIENCE), 0,
			    "no completion arrived");
	return request->wc.status;
}

MODULE_DESCRIPTION("Tests of an RDMA device's kernel verbs");
MODULE_LICENSE("GPL");
