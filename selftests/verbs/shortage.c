// SPDX-License-Identifier: GPL-2.0
/*
 * Every request completes after allocations that cannot sleep have failed for a
 * while. The program runs on one CPU and the driver's workers on another.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "selftest.h"

#define FAILSLAB "/sys/kernel/debug/failslab/%s"
#define WORKER_CPUS "/sys/devices/virtual/workqueue/cpumask"
#define SIZE PAGE

enum { STREAMS = 8, DEPTH = 8, SHORTAGE_MS = 150, MOST_FAILURES = 100000000 };

/* A pair with up to DEPTH requests in flight, each with its own part of both buffers. */
struct stream {
	struct pair pair;
	struct buffer *from, *to;
	uint64_t posted, completed;
	bool failed;
};

static struct stream streams[STREAMS];

#define for_each_stream(stream) \
	for (struct stream *stream = streams; stream < streams + STREAMS; stream++)

static enum ibv_qp_type type;
static enum ibv_wr_opcode opcode;
static enum paging paging;

static void set_failslab(const char *name, int value)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", value);
	write_text(text, FAILSLAB, name);
}

static void post_next(struct stream *stream)
{
	size_t at = stream->posted % DEPTH * SIZE;

	if (paging == ODP)
		CHECK_SYS(madvise(stream->to->data + at, SIZE, MADV_DONTNEED));
	else
		memset(stream->to->data + at, 0, SIZE);
	/* Unreliable messages may be lost, so they get no receives to fall out of step with. */
	if (type == IBV_QPT_RC)
		post_move(stream->pair, stream->posted, opcode, stream->to, at, stream->from, at,
			  SIZE);
	else
		post_send(stream->pair.a, stream->posted, opcode, local_at(stream->from, at, SIZE),
			  NO_REMOTE);
	stream->posted++;
}

static void complete(struct stream *stream, const struct ibv_wc *wc)
{
	size_t at = wc->wr_id % DEPTH * SIZE;

	CHECK_EQ(wc->wr_id, stream->completed++);
	/* A page fault that finds no memory may fail its request. */
	if (wc->status && paging == PINNED)
		FAIL("request %lu completed with '%s'", wc->wr_id, ibv_wc_status_str(wc->status));
	if (stream->failed)
		CHECK_EQ(wc->status, IBV_WC_WR_FLUSH_ERR);
	stream->failed = wc->status;
	if (stream->failed || type != IBV_QPT_RC)
		return;
	if (opcode == IBV_WR_SEND)
		EXPECT_OK(stream->pair.b->recv_cq, wc->wr_id);
	CHECK_SAME(stream->to->data + at, stream->from->data + at, SIZE);
}

static void keep_busy(void)
{
	uint64_t end = now_ms() + SHORTAGE_MS;
	struct ibv_wc wc;

	do {
		for_each_stream(stream) {
			while (CHECK_SYS(ibv_poll_cq(stream->pair.a->send_cq, 1, &wc)))
				complete(stream, &wc);
			while (!stream->failed && stream->posted - stream->completed < DEPTH)
				post_next(stream);
		}
		sleep_ms(1);
	} while (now_ms() < end);
}

/* Nothing is posted here, since a doorbell would start a queue pair that had stopped. */
static void drain(struct stream *stream)
{
	struct ibv_wc wc;

	while (stream->completed < stream->posted) {
		if (!poll_within(stream->pair.a->send_cq, patience_ms(), &wc))
			FAIL("%lu requests never completed", stream->posted - stream->completed);
		complete(stream, &wc);
	}
	if (stream->failed)
		pair_reconnect(stream->pair);
	stream->failed = false;
}

static void check_works(struct stream *stream)
{
	post_recv(stream->pair.b, 0, local_at(stream->to, 0, SIZE + GRH_LENGTH));
	CHECK_OK(transfer(stream->pair.a, IBV_WR_SEND, local_at(stream->from, 0, SIZE), NO_REMOTE));
	EXPECT_OK(stream->pair.b->recv_cq, 0);
}

static void requests_complete(void)
{
	static const int percentages[] = { 10, 40, 100 };
	struct qp_options options = qp_defaults(type);
	struct device *device = device_open();

	run_on_cpu(0);
	write_text("2", WORKER_CPUS);
	/* Four packets to a connected message, and retries that outlast a shortage many times. */
	options.mtu = IBV_MTU_1024;
	options.timeout = 15;
	for_each_stream(stream) {
		stream->pair = pair_create(device, &options);
		stream->from = buffer_new(device, PINNED, DEPTH * SIZE);
		stream->to = buffer_new(device, paging, DEPTH * SIZE);
		buffer_fill(stream->from, 1 + stream - streams);
	}

	set_failslab("times", MOST_FAILURES);
	for (size_t i = 0; i < scaled(1, 5) * ARRAY_SIZE(percentages); i++) {
		int percent = percentages[i % ARRAY_SIZE(percentages)];

		ktap_context("%d%% of allocations fail", percent);
		set_failslab("probability", percent);
		keep_busy();
		set_failslab("probability", 0);
		for_each_stream(stream)
			drain(stream);
	}
	/* Between pinned regions, the local path allocates nothing. */
	if (paging == ODP || !local_copy(device))
		CHECK_NE(read_number(FAILSLAB, "times"), MOST_FAILURES);
	for_each_stream(stream)
		check_works(stream);
}

static void run(void)
{
	ktap_run(requests_complete, "%s %s, %s: every request completes after a shortage",
		 qp_type_name(type), opcode_name(opcode), paging_names[paging]);
	set_failslab("probability", 0);
}

int main(void)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_RDMA_WRITE, IBV_WR_SEND, IBV_WR_RDMA_READ
	};
	static const char *const settings[] = { "verbose", "times", "ignore-gfp-wait" };
	char *worker_cpus = read_text(WORKER_CPUS), *saved[ARRAY_SIZE(settings)];

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		saved[i] = read_text(FAILSLAB, settings[i]);
	set_failslab("verbose", 0);
	set_failslab("ignore-gfp-wait", 1);

	type = IBV_QPT_RC;
	for (paging = PINNED; paging <= ODP; paging++) {
		for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
			opcode = opcodes[i];
			run();
		}
	}
	paging = PINNED;
	opcode = IBV_WR_SEND;
	for (type = IBV_QPT_UC; type <= IBV_QPT_UD; type++)
		run();

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		write_text(saved[i], FAILSLAB, settings[i]);
	write_text(worker_cpus, WORKER_CPUS);
	return ktap_done();
}
