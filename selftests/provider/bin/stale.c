// SPDX-License-Identifier: GPL-2.0
/* Sends from a region whose pages were discarded, and prints the lines that a finding must name. */
#include <stdio.h>
#include <sys/mman.h>

#include "selftest.h"

#define TOLD(call) (printf("%s %d\n", __func__, __LINE__), (call))

static __attribute__((noinline)) struct ibv_mr *enrol(struct device *device, void *page)
{
	return CHECK_PTR(TOLD(ibv_reg_mr(device->pd, page, PAGE, IBV_ACCESS_LOCAL_WRITE)));
}

static __attribute__((noinline)) void dispatch(struct ibv_qp *qp, struct ibv_send_wr *request)
{
	struct ibv_send_wr *bad;

	CHECK_OK(TOLD(ibv_post_send(qp, request, &bad)));
}

int main(void)
{
	struct device *device = device_open();
	struct pair pair = pair_new(device, IBV_QPT_RC);
	struct buffer *target = buffer_new(device, PINNED, PAGE);
	void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_sge local = { (uintptr_t)page, PAGE, enrol(device, page)->lkey };
	struct ibv_send_wr request = make_request(pair.a, IBV_WR_RDMA_WRITE, &local,
						  remote_at(target, 0));

	CHECK_SYS(madvise(page, PAGE, MADV_DONTNEED));
	request.wr_id = 1;
	request.send_flags = IBV_SEND_SIGNALED;
	dispatch(pair.a->qp, &request);
	EXPECT_OK(pair.a->send_cq, 1);
	return 0;
}
