// SPDX-License-Identifier: GPL-2.0
/*
 * A real-time thread that polls without pause leaves its CPU to nobody, so the
 * driver must do nothing in a worker that is bound to that CPU. The scheduler's
 * protection of ordinary tasks is off here: such a worker would never run.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include <sched.h>

#include "selftest.h"

#define RT_RUNTIME "/proc/sys/kernel/sched_rt_runtime_us"
#define FAIR_RUNTIME "/sys/kernel/debug/sched/fair_server/cpu0/runtime"
/* More than a doorbell copies or sends before it hands over to a worker. */
#define LONG (5 * MIB)

static struct device *device;
static struct pair pair;
static struct buffer *from, *to;

static enum ibv_wr_opcode opcode;
static bool cold_source;

static void set_up(enum ibv_qp_type type, enum paging source, enum paging target, size_t length)
{
	struct qp_options options = qp_defaults(type);

	device = device_open();
	/* The first timeout, after 4 s or more, fails the request. */
	options.timeout = 20;
	options.retry_cnt = 0;
	pair = pair_create(device, &options);
	from = buffer_new(device, source, length);
	to = buffer_new(device, target, length);
	buffer_fill(from, 1);
}

static void take_cpu(void)
{
	struct sched_param priority = { .sched_priority = 10 };

	run_on_cpu(0);
	CHECK_SYS(sched_setscheduler(0, SCHED_FIFO, &priority));
}

static void spin_for(struct ibv_cq *cq, enum ibv_wc_status status)
{
	uint64_t end = now_ms() + patience_ms();
	struct ibv_wc wc;

	while (!CHECK_SYS(ibv_poll_cq(cq, 1, &wc)))
		if (now_ms() > end)
			FAIL("nothing completed while the poller had the CPU");
	if (wc.status != status)
		FAIL("a request completed with '%s'", ibv_wc_status_str(wc.status));
}

static void spin_ms(unsigned int ms)
{
	for (uint64_t end = now_ms() + ms; now_ms() < end;)
		continue;
}

static void finish_message(void)
{
	spin_for(pair.a->send_cq, IBV_WC_SUCCESS);
	if (opcode == IBV_WR_SEND)
		spin_for(pair.b->recv_cq, IBV_WC_SUCCESS);
	CHECK_SAME(to->data, from->data, to->length);
}

static void move_all(void)
{
	take_cpu();
	post_move(pair, 0, opcode, to, 0, from, 0, to->length);
	finish_message();
}

static void long_message(void)
{
	set_up(IBV_QPT_RC, PINNED, PINNED, LONG);
	move_all();
}

static void long_unreliable_message(void)
{
	set_up(IBV_QPT_UC, PINNED, PINNED, LONG);
	move_all();
}

static void page_faults(void)
{
	set_up(IBV_QPT_RC, cold_source ? ODP : PINNED, cold_source ? PINNED : ODP, 64 * PAGE);
	move_all();
}

static void late_receive(void)
{
	uint64_t naks;

	set_up(IBV_QPT_RC, PINNED, PINNED, PAGE);
	naks = counter(device, "send_rnr_err");
	take_cpu();
	post_send(pair.a, 0, opcode, local_at(from, 0, PAGE), NO_REMOTE);
	spin_ms(20);
	post_recv(pair.b, 0, local_at(to, 0, PAGE));
	finish_message();
	CHECK_NE(counter(device, "send_rnr_err"), naks);
}

static void silent_peer(void)
{
	set_up(IBV_QPT_RC, PINNED, PINNED, PAGE);
	pair.a->options.timeout = 12;
	pair.a->options.retry_cnt = 2;
	pair_reconnect(pair);
	endpoint_move(pair.b, IBV_QPS_RESET);
	post_recv(pair.a, 0, local_at(to, 0, PAGE));
	take_cpu();
	post_send(pair.a, 0, opcode, local_at(from, 0, PAGE), NO_REMOTE);
	spin_for(pair.a->send_cq, IBV_WC_RETRY_EXC_ERR);
	spin_for(pair.a->recv_cq, IBV_WC_WR_FLUSH_ERR);
}

static void refused_request(void)
{
	set_up(IBV_QPT_RC, PINNED, PINNED, PAGE);
	post_recv(pair.a, 0, local_at(to, 0, PAGE));
	post_recv(pair.b, 0, local_at(to, 0, PAGE));
	take_cpu();
	post_send(pair.a, 0, IBV_WR_RDMA_WRITE, local_at(from, 0, PAGE), remote_at(to, 1));
	spin_for(pair.a->send_cq, IBV_WC_REM_ACCESS_ERR);
	spin_for(pair.a->recv_cq, IBV_WC_WR_FLUSH_ERR);
	spin_for(pair.b->recv_cq, IBV_WC_WR_FLUSH_ERR);
}

int main(void)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE, IBV_WR_SEND
	};
	char *rt_runtime = read_text(RT_RUNTIME), *fair_runtime = read_text(FAIR_RUNTIME);

	write_text("-1", RT_RUNTIME);
	write_text("0", FAIR_RUNTIME);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		opcode = opcodes[i];
		ktap_run(long_message, "a long %s", opcode_name(opcode));
		cold_source = true;
		ktap_run(page_faults, "a %s that faults at its source", opcode_name(opcode));
		cold_source = false;
		ktap_run(page_faults, "a %s that faults at its target", opcode_name(opcode));
	}
	opcode = IBV_WR_SEND;
	ktap_run(long_unreliable_message, "a long SEND on UC");
	ktap_run(late_receive, "a SEND that waits for its receive");
	ktap_run(silent_peer, "timeouts, and the flush that follows them");
	ktap_run(refused_request, "the flush of both ends after a refused request");
	write_text(fair_runtime, FAIR_RUNTIME);
	write_text(rt_runtime, RT_RUNTIME);
	return ktap_done();
}
