// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps many RC queue pairs busy between two devices, and says how they fared
 * in "name value" lines. lib/routed.py runs it and explains the figures.
 *
 * Usage: load write|read QPS SIZE DEPTH SECONDS TCP_FLOWS TIMEOUT REQUESTER RESPONDER
 * where each end is three words: DEVICE NAMESPACE ADDRESS.
 */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cable.h"

enum { IWARP_PORT = 7471, TCP_PORT = 7472, READS_AT_ONCE = 16, DRAIN_MS = 30000 };

struct end {
	struct device *device;
	struct place place;
	struct sockaddr_in address;
};

struct flow {
	struct pair pair;
	unsigned long in_flight, done, done_in_time;
	bool failed;
};

static struct end requester, responder;
static enum ibv_wr_opcode opcode;
static unsigned int flow_count, size, depth, ack_timeout;
static struct flow *flows;
static struct buffer *from, *to;
static atomic_ulong tcp_bytes;

#define for_each_flow(flow) for (struct flow *flow = flows; flow < flows + flow_count; flow++)

static struct end open_end(char **words)
{
	struct end end = {
		device_open_named(words[0]), { words[1], words[2] }, { .sin_family = AF_INET }
	};

	CHECK_EQ(inet_pton(AF_INET, words[2], &end.address.sin_addr), 1);
	if (!is_iwarp(end.device))
		device_use_address(end.device, words[2]);
	return end;
}

static struct sockaddr *responder_port(int port)
{
	responder.address.sin_port = htons(port);
	return (struct sockaddr *)&responder.address;
}

/* iWARP connects only through the connection manager. */
static void connect_iwarp(void)
{
	struct rdma_event_channel *server = cm_listen(responder.place, IWARP_PORT)->channel;
	struct rdma_event_channel *client = CHECK_PTR(rdma_create_event_channel());
	struct rdma_conn_param terms = {
		.responder_resources = READS_AT_ONCE,
		.initiator_depth = READS_AT_ONCE,
	};

	for_each_flow(flow) {
		struct rdma_cm_id *id;

		id = cm_resolve(requester.place, client, responder_port(IWARP_PORT));
		terms.qp_num = flow->pair.a->qp->qp_num;
		CHECK_SYS(rdma_connect(id, &terms));
		terms.qp_num = flow->pair.b->qp->qp_num;
		CHECK_SYS(rdma_accept(cm_expect(server, RDMA_CM_EVENT_CONNECT_REQUEST).id, &terms));
		cm_expect(server, RDMA_CM_EVENT_ESTABLISHED);
		cm_expect(client, RDMA_CM_EVENT_ESTABLISHED);
	}
}

static void create_flows(void)
{
	struct qp_options options = qp_defaults(IBV_QPT_RC);
	bool reading = opcode == IBV_WR_RDMA_READ;

	options.cap = (struct ibv_qp_cap){ depth, 1, 1, 1, 0 };
	options.timeout = ack_timeout;
	options.rd_atomic = READS_AT_ONCE;
	flows = CHECK_PTR(calloc(flow_count, sizeof(*flows)));
	for_each_flow(flow) {
		flow->pair.a = endpoint_create(requester.device, &options);
		flow->pair.b = endpoint_create(responder.device, &options);
		if (!is_iwarp(requester.device))
			pair_connect(flow->pair.a, flow->pair.b);
	}
	if (is_iwarp(requester.device))
		connect_iwarp();
	from = buffer_new((reading ? responder : requester).device, PINNED, size);
	to = buffer_new((reading ? requester : responder).device, PINNED, size);
	buffer_fill(from, 1);
}

static void *tcp_send(void *socket)
{
	static const char zeros[64 * KIB];

	while (send((intptr_t)socket, zeros, sizeof(zeros), MSG_NOSIGNAL) > 0)
		continue;
	return NULL;
}

static void *tcp_receive(void *socket)
{
	ssize_t count;

	while ((count = recv((intptr_t)socket, NULL, MIB, MSG_TRUNC)) > 0)
		tcp_bytes += count;
	return NULL;
}

/* Starts flows that carry data the same way as the queue pairs, until the program ends. */
static void start_tcp(unsigned int count)
{
	bool reading = opcode == IBV_WR_RDMA_READ;
	pthread_t thread;
	int listener;

	namespace_enter(responder.place.namespace);
	listener = CHECK_SYS(socket(AF_INET, SOCK_STREAM, 0));
	CHECK_SYS(setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)));
	CHECK_SYS(bind(listener, responder_port(TCP_PORT), sizeof(responder.address)));
	CHECK_SYS(listen(listener, 1));
	namespace_enter(requester.place.namespace);
	while (count--) {
		intptr_t near = CHECK_SYS(socket(AF_INET, SOCK_STREAM, 0)), far;

		CHECK_SYS(connect(near, responder_port(TCP_PORT), sizeof(responder.address)));
		far = CHECK_SYS(accept(listener, NULL, NULL));
		CHECK_OK(pthread_create(&thread, NULL, tcp_send, (void *)(reading ? far : near)));
		CHECK_OK(pthread_create(&thread, NULL, tcp_receive, (void *)(reading ? near : far)));
	}
}

/* Takes a flow's completions and, while there is time, fills its queue again. */
static void tend(struct flow *flow, bool in_time)
{
	struct ibv_wc wc;

	while (CHECK_SYS(ibv_poll_cq(flow->pair.a->send_cq, 1, &wc))) {
		flow->in_flight--;
		flow->failed |= wc.status != IBV_WC_SUCCESS;
		flow->done += !flow->failed;
		flow->done_in_time += !flow->failed && in_time;
	}
	for (; in_time && !flow->failed && flow->in_flight < depth; flow->in_flight++)
		post_move(flow->pair, 0, opcode, to, 0, from, 0, size);
}

static void run(uint64_t ms)
{
	uint64_t start = now_ms(), tcp_at_start = tcp_bytes, elapsed = 0, posted = 0;
	bool busy = true;

	while (busy && elapsed < posted + DRAIN_MS) {
		bool in_time = elapsed < ms;

		busy = false;
		for_each_flow(flow) {
			tend(flow, in_time);
			busy |= flow->in_flight;
		}
		/* Leave the few CPUs of a guest to the drivers. */
		usleep(300);
		elapsed = now_ms() - start;
		/* On a slow kernel one round of posts can take longer than all were to. */
		if (in_time)
			posted = elapsed;
	}
	printf("seconds %.3f\ntcp_bytes %lu\n", elapsed / 1e3, tcp_bytes - tcp_at_start);
}

static void report(void)
{
	unsigned long messages = 0, failed = 0, unfinished = 0;
	double sum = 0, squares = 0;

	for_each_flow(flow) {
		messages += flow->done;
		failed += flow->failed;
		unfinished += !flow->failed && flow->in_flight;
		sum += flow->done_in_time;
		squares += (double)flow->done_in_time * flow->done_in_time;
	}
	if (messages)
		check_buffer(to, 1);
	printf("messages %lu\nfailed %lu\nunfinished %lu\n", messages, failed, unfinished);
	printf("fairness %.4f\n", sum ? sum * sum / (flow_count * squares) : 0);
}

int main(int argc, char **argv)
{
	CHECK_EQ(argc, 14);
	opcode = strcmp(argv[1], "read") ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
	flow_count = atoi(argv[2]);
	size = atoi(argv[3]);
	depth = atoi(argv[4]);
	ack_timeout = atoi(argv[7]);
	requester = open_end(&argv[8]);
	responder = open_end(&argv[11]);
	create_flows();
	start_tcp(atoi(argv[6]));
	run(atof(argv[5]) * 1000);
	report();
	return 0;
}
