// SPDX-License-Identifier: GPL-2.0
/*
 * The preload library's own work: the forms of ibv_reg_mr_ex(), a QP's reset
 * and destruction, and leaving other devices alone. dmabuf.c and rereg.c cover
 * its other two verbs.
 *
 * ferrule-run: provider=rxe
 */
#include "dmabuf.h"
#include "keys.h"
#include "selftest.h"

#define BY_ADDRESS IBV_REG_MR_MASK_ADDR
#define BY_DESCRIPTOR (IBV_REG_MR_MASK_FD | IBV_REG_MR_MASK_FD_OFFSET | IBV_REG_MR_MASK_IOVA)

static struct ibv_mr_init_attr request(struct udmabuf memory, uint64_t mask)
{
	return (struct ibv_mr_init_attr){
		.comp_mask = mask,
		.length = 2 * PAGE,
		.access = ACCESS_ALL,
		.addr = memory.data + PAGE,
		.fd = memory.fd,
		.fd_offset = PAGE,
		.iova = GIB,
	};
}

static void extended_registration(void)
{
	static const uint64_t masks[] = {
		BY_ADDRESS, BY_ADDRESS | IBV_REG_MR_MASK_IOVA, BY_DESCRIPTOR,
	};
	struct udmabuf memory = udmabuf_new(4 * PAGE);
	struct device *device = device_open();
	struct pair pair = pair_new(device, IBV_QPT_RC);

	for (size_t i = 0; i < ARRAY_SIZE(masks); i++) {
		struct ibv_mr_init_attr attr = request(memory, masks[i]);
		uint64_t iova = masks[i] == BY_ADDRESS ? (uintptr_t)attr.addr : attr.iova;
		struct ibv_mr *mr = CHECK_PTR(ibv_reg_mr_ex(device->pd, &attr));

		device_writes(pair, buffer_at_iova(mr, iova), 0, 2 * PAGE, i + 1);
		CHECK_PATTERN(memory.data + PAGE, 2 * PAGE, i + 1);
		CHECK_OK(ibv_dereg_mr(mr));
	}
}

static int refusal(struct device *device, uint64_t mask)
{
	struct ibv_mr_init_attr attr = request(udmabuf_new(4 * PAGE), mask);

	return ibv_reg_mr_ex(device->pd, &attr) ? 0 : errno;
}

static void bad_requests(void)
{
	struct device *device = device_open(), *other = device_open();
	struct ibv_mr *mr = buffer_new(device, PINNED, PAGE)->mr;

	CHECK_EQ(refusal(device, 0), EINVAL);
	CHECK_EQ(refusal(device, BY_ADDRESS | BY_DESCRIPTOR), EINVAL);
	CHECK_EQ(refusal(device, BY_DESCRIPTOR & ~IBV_REG_MR_MASK_IOVA), EINVAL);
	CHECK_EQ(refusal(device, BY_DESCRIPTOR | IBV_REG_MR_MASK_DMAH), EOPNOTSUPP);
	CHECK_EQ(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, other->pd, NULL, 0, 0),
		 IBV_REREG_MR_ERR_INPUT);
	CHECK_EQ(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, NULL, NULL, 0, 0),
		 IBV_REREG_MR_ERR_INPUT);
}

/* Two QPs take turns at one CQ, often enough for its ring to wrap. */
static void reset_removes_completions(void)
{
	struct device *device = device_open();
	struct ibv_cq *cq = CHECK_PTR(ibv_create_cq(device->context, 15, NULL, NULL, 0));
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .cap.max_recv_wr = 8,
		.cap.max_recv_sge = 1,
	};
	struct endpoint ends[2];

	for (int i = 0; i < 2; i++) {
		ends[i] = (struct endpoint){ .device = device, .options = qp_defaults(IBV_QPT_RC) };
		ends[i].qp = CHECK_PTR(ibv_create_qp(device->pd, &init));
	}
	for (int round = 0; round < 4; round++) {
		for (int id = 0; id < 10; id++) {
			struct endpoint *end = &ends[id % 2];

			if (id < 2)
				endpoint_move(end, IBV_QPS_INIT);
			post_recv_list(end, id, NULL, 0);
			endpoint_move(end, IBV_QPS_ERR);
		}
		endpoint_move(&ends[round % 2], IBV_QPS_RESET);
		for (int id = !(round % 2); id < 10; id += 2)
			EXPECT_WC(cq, id, IBV_WC_WR_FLUSH_ERR);
		EXPECT_IDLE(cq);
		endpoint_move(&ends[!(round % 2)], IBV_QPS_RESET);
	}
}

static void destruction_removes_completions(void)
{
	struct qp_options options = qp_defaults(IBV_QPT_RC);
	struct endpoint *end = endpoint_create(device_open(), &options);

	endpoint_move(end, IBV_QPS_INIT);
	for (int id = 0; id < 9; id++)
		post_recv_list(end, id, NULL, 0);
	endpoint_move(end, IBV_QPS_ERR);
	EXPECT_WC(end->recv_cq, 0, IBV_WC_WR_FLUSH_ERR);
	CHECK_OK(ibv_destroy_qp(end->qp));
	EXPECT_IDLE(end->recv_cq);
}

/* rxe's kernel driver would accept this re-registration if the library sent it. */
static void other_devices_pass_through(void)
{
	struct device *rxe = device_open_named("other0");
	struct ibv_mr *mr = buffer_new(rxe, PINNED, PAGE)->mr;

	CHECK_EQ(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
			      IBV_ACCESS_REMOTE_READ), IBV_REREG_MR_ERR_CMD);
	CHECK_EQ(errno, EOPNOTSUPP);
	CHECK(!ibv_reg_dmabuf_mr(rxe->pd, 0, PAGE, 0, udmabuf_new(PAGE).fd, ACCESS_ALL));
	CHECK_EQ(errno, EOPNOTSUPP);
	CHECK_EQ(refusal(rxe, BY_DESCRIPTOR), EOPNOTSUPP);
}

int main(int argc, char **argv)
{
	(void)argc;
	use_preload(argv);
	ktap_run(extended_registration, "ibv_reg_mr_ex by address, IOVA and descriptor");
	ktap_run(bad_requests, "contradictory and unsupported requests are refused");
	ktap_run(reset_removes_completions, "a reset removes that QP's completions and no others");
	ktap_run(destruction_removes_completions, "so does destroying it");

	/* rxe needs a namespace of its own, because Ferrule has the UDP port here. */
	shell("ip netns add other && ip -n other link add dummy0 up type dummy");
	shell("ip netns exec other rdma link add other0 type rxe netdev dummy0");
	ktap_run(other_devices_pass_through, "an rxe device behaves as without the library");
	shell("ip netns exec other rdma link delete other0 && ip netns delete other");
	return ktap_done();
}
