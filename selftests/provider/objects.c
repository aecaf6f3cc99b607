// SPDX-License-Identifier: GPL-2.0
/*
 * Device memory, timestamps, parent and thread domains, importing, and rate limits.
 *
 * ferrule-run: provider=ferrule
 * ferrule-run: provider=ferrule module="local_copy=0"
 */
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "mapping.h"
#include "selftest.h"

#define DM_ACCESS (ACCESS_ALL | IBV_ACCESS_ZERO_BASED)

static struct device *device;

static struct ibv_dm *try_dm(size_t length)
{
	return ibv_alloc_dm(device->context, &(struct ibv_alloc_dm_attr){ .length = length });
}

static void device_memory(void)
{
	enum { START = 104, LENGTH = 3 * PAGE };
	static uint8_t copy[4 * PAGE];
	struct buffer *region;
	struct ibv_dm *dm;
	struct pair pair;

	device = device_open();
	pair = pair_new(device, IBV_QPT_RC);
	dm = CHECK_PTR(try_dm(sizeof(copy)));
	region = buffer_at_iova(CHECK_PTR(ibv_reg_dm_mr(device->pd, dm, START, LENGTH, DM_ACCESS)),
				0);
	device_writes(pair, region, 0, LENGTH, 1);
	CHECK_OK(ibv_memcpy_from_dm(copy, dm, 0, sizeof(copy)));
	CHECK_PATTERN(copy, START, 0);
	CHECK_PATTERN(copy + START, LENGTH, 1);
	CHECK_PATTERN(copy + START + LENGTH, PAGE - START, 0);

	pattern_fill(copy, LENGTH, 2);
	CHECK_OK(ibv_memcpy_to_dm(dm, START, copy, LENGTH));
	device_reads(pair, region, 0, LENGTH, 2);
	check_refused(pair, IBV_WR_RDMA_WRITE, remote_at(region, 1), LENGTH);
	CHECK_EQ(ibv_memcpy_to_dm(dm, sizeof(copy) - 4, copy, 8), EINVAL);
	CHECK_EQ(ibv_free_dm(dm), EBUSY);
	CHECK_OK(ibv_dereg_mr(region->mr));
	CHECK_OK(ibv_free_dm(dm));
}

static void device_memory_runs_out(void)
{
	struct ibv_dm *all;

	device = device_open();
	CHECK(!try_dm(0) && errno == EINVAL);
	CHECK(!try_dm(device->attr.max_dm_size + 1) && errno == EINVAL);
	all = CHECK_PTR(try_dm(device->attr.max_dm_size));
	CHECK(!try_dm(4) && errno == ENOMEM);
	CHECK_OK(ibv_free_dm(all));
	CHECK_PTR(try_dm(4));
}

static uint64_t ns(struct timespec time)
{
	return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void read_clocks(uint64_t clocks[2])
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };
	struct timespec wall;

	CHECK_OK(ibv_query_rt_values_ex(device->context, &values));
	clock_gettime(CLOCK_REALTIME, &wall);
	clocks[0] = values.raw_clock.tv_nsec;
	clocks[1] = ns(wall);
}

/* A QP that is connected to itself. */
static struct pair loop_on(struct ibv_pd *pd, struct ibv_cq_ex *cq)
{
	static struct endpoint end;
	struct ibv_qp_init_attr init = {
		.send_cq = ibv_cq_ex_to_cq(cq), .recv_cq = ibv_cq_ex_to_cq(cq),
		.qp_type = IBV_QPT_RC, .cap = { 8, 8, 1, 1, 0 },
	};

	end = (struct endpoint){
		device, qp_defaults(IBV_QPT_RC), CHECK_PTR(ibv_create_qp(pd, &init)),
		.send_cq = init.send_cq,
	};
	endpoint_connect(&end, endpoint_address(&end));
	return (struct pair){ &end, &end };
}

static void timestamps(void)
{
	struct ibv_cq_init_attr_ex init = {
		.cqe = 8,
		.wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
			    IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK,
	};
	uint64_t before[2], after[2], stamps[2];
	struct buffer *buffer;
	struct ibv_cq_ex *cq;
	struct pair pair;

	device = device_open();
	CHECK_EQ(device->attr.hca_core_clock, 1000000);
	CHECK_EQ(device->attr.completion_timestamp_mask, UINT64_MAX);
	cq = CHECK_PTR(ibv_create_cq_ex(device->context, &init));
	pair = loop_on(device->pd, cq);
	buffer = buffer_new(device, PINNED, PAGE);
	read_clocks(before);
	post_move(pair, 7, IBV_WR_RDMA_WRITE, buffer, 0, buffer, 8, 8);
	post_move(pair, 8, IBV_WR_RDMA_READ, buffer, 16, buffer, 8, 8);
	WAIT_FOR(!ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}));
	read_clocks(after);
	CHECK_EQ(cq->wr_id, 7);
	stamps[0] = ibv_wc_read_completion_ts(cq);
	stamps[1] = ibv_wc_read_completion_wallclock_ns(cq);
	ibv_end_poll(cq);
	for (int clock = 0; clock < 2; clock++) {
		CHECK_GE(stamps[clock], before[clock]);
		CHECK_LE(stamps[clock], after[clock]);
	}

	CHECK_OK(ibv_resize_cq(ibv_cq_ex_to_cq(cq), 100));
	WAIT_FOR(!ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}));
	CHECK_EQ(cq->wr_id, 8);
	CHECK_GE(ibv_wc_read_completion_ts(cq), stamps[0]);
}

static void thread_domain(void)
{
	struct ibv_cq_init_attr_ex cq_init = { .cqe = 8, .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD };
	struct ibv_parent_domain_init_attr init = {};
	struct buffer *from, *to;
	struct ibv_pd *parent;
	struct ibv_cq_ex *cq;
	struct pair pair;

	device = device_open();
	init.pd = device->pd;
	init.td = CHECK_PTR(ibv_alloc_td(device->context, &(struct ibv_td_init_attr){}));
	parent = CHECK_PTR(ibv_alloc_parent_domain(device->context, &init));
	CHECK_EQ(ibv_dealloc_td(init.td), EBUSY);
	CHECK_EQ(ibv_dealloc_pd(init.pd), EBUSY);

	cq_init.parent_domain = parent;
	cq = CHECK_PTR(ibv_create_cq_ex(device->context, &cq_init));
	pair = loop_on(parent, cq);
	from = buffer_new(device, PINNED, PAGE);
	to = buffer_new(device, PINNED, PAGE);
	buffer_fill(from, 3);
	move_bytes(pair, IBV_WR_RDMA_WRITE, to, 0, from, 0, PAGE);
	check_buffer(to, 3);

	CHECK_OK(ibv_destroy_qp(pair.a->qp));
	CHECK_EQ(ibv_dealloc_pd(parent), EBUSY);
	CHECK_OK(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)));
	CHECK_OK(ibv_dealloc_pd(parent));
	CHECK_OK(ibv_dealloc_td(init.td));
}

/* The child has copies of the parent's pages, so only the imported key can reach those. */
static void importer(struct buffer *theirs, struct ibv_dm *dm)
{
	struct device own = *device;
	struct ibv_mr *mr;

	own.context = CHECK_PTR(ibv_import_device(CHECK_SYS(dup(device->context->cmd_fd))));
	own.pd = CHECK_PTR(ibv_import_pd(own.context, device->pd->handle));
	mr = CHECK_PTR(ibv_import_mr(own.pd, theirs->mr->handle));
	CHECK_EQ(mr->length, PAGE);
	device_writes(pair_new(&own, IBV_QPT_RC), buffer_at_iova(mr, (uintptr_t)theirs->data), 0,
		      PAGE, 4);
	ibv_unimport_mr(mr);

	dm = CHECK_PTR(ibv_import_dm(own.context, dm->handle));
	CHECK_OK(ibv_memcpy_to_dm(dm, 0, "from afar", 8));
	CHECK_EQ(ibv_memcpy_to_dm(dm, 4, "from afar", 8), EINVAL);
	ibv_unimport_dm(dm);
	_exit(0);
}

static void importing(void)
{
	struct buffer *buffer;
	struct ibv_dm *dm;
	char text[8];
	int status;

	device = device_open();
	buffer = buffer_new(device, PINNED, PAGE);
	dm = CHECK_PTR(try_dm(8));
	if (!CHECK_SYS(fork()))
		importer(buffer, dm);
	CHECK_SYS(wait(&status));
	CHECK_EQ(status, 0);
	check_buffer(buffer, 4);
	CHECK_OK(ibv_memcpy_from_dm(text, dm, 0, 8));
	CHECK_SAME(text, "from afa", 8);
}

static enum ibv_qp_type type;

static void limit_rate(struct endpoint *end, uint32_t kbps)
{
	CHECK_OK(ibv_modify_qp_rate_limit(end->qp,
					  &(struct ibv_qp_rate_limit_attr){ .rate_limit = kbps }));
}

/* No machine is too fast for a lower bound on the time. */
static void rate_limit(void)
{
	enum { COUNT = 50, LENGTH = 4000, KBPS = 4000 };
	struct buffer *from, *to;
	struct pair pair;
	uint64_t start;

	device = device_open();
	CHECK(device->attr.packet_pacing_caps.supported_qpts & 1 << type);
	pair = pair_new(device, type);
	from = buffer_new(device, PINNED, LENGTH);
	to = buffer_new(device, PINNED, LENGTH + GRH_LENGTH);
	limit_rate(pair.a, KBPS);
	start = now_ms();
	for (int id = 0; id < COUNT; id++) {
		post_recv(pair.b, id, local_at(to, 0, to->length));
		post_send(pair.a, id, IBV_WR_SEND, local_at(from, 0, LENGTH), NO_REMOTE);
	}
	for (int id = 0; id < COUNT; id++) {
		EXPECT_OK(pair.b->recv_cq, id);
		EXPECT_OK(pair.a->send_cq, id);
	}
	CHECK_GE(now_ms() - start, (COUNT - 3) * LENGTH * 8 / KBPS);

	/* The second request would wait for half a minute. */
	limit_rate(pair.a, 1);
	for (int id = 0; id < 2; id++) {
		post_recv(pair.b, id, local_at(to, 0, to->length));
		post_send(pair.a, id, IBV_WR_SEND, local_at(from, 0, LENGTH), NO_REMOTE);
	}
	EXPECT_OK(pair.b->recv_cq, 0);
	EXPECT_IDLE(pair.b->recv_cq);
	limit_rate(pair.a, 0);
	EXPECT_OK(pair.b->recv_cq, 1);
}

int main(void)
{
	static const enum ibv_qp_type types[] = {
		IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND
	};

	ktap_run(device_memory, "a peer reads and writes device memory");
	ktap_run(device_memory_runs_out, "device memory has a limit");
	ktap_run(timestamps, "a completion has the time of both clocks");
	ktap_run(thread_domain, "queues of a thread domain work, and keep it busy");
	ktap_run(importing, "another process imports the device, a PD, a region and device memory");
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		type = types[i];
		ktap_run(rate_limit, "%s keeps to a rate limit until it is lifted", qp_type_name(type));
	}
	return ktap_done();
}
