// SPDX-License-Identifier: GPL-2.0
/*
 * Fuzzes live RC, UC, UD and XRC QPs with packets whose ICRC is right.
 *
 * Random bytes would die in the parser. So the peer holds a real conversation,
 * as requester and as responder, and damages some of its packets; a QP that
 * this fails is reset. Nothing may be written outside the regions that allow
 * it. FERRULE_SEED picks another run.
 *
 * ferrule-run: timeout=900
 * ferrule-run: provider=ferrule timeout=900
 */
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "peer.h"

enum { MTU = 256, SIZE = 3 * PAGE + 104, LONGEST = 4 * MTU, RECEIVES = 8, DAMAGE_ONE_IN = 12 };
enum { RC, UC, UD, XRC, SERVICES };
enum { PINNED_TARGET, ODP_TARGET, READ_ONLY, FOREIGN, LOCAL_ONLY, REGIONS };

struct conversation {
	struct endpoint *endpoint;
	uint32_t psn;
	unsigned int posted, unanswered;
	bool failed;
};

static struct conversation conversations[SERVICES];
/* XRC is left out on the stock provider. */
static int services;
static struct buffer *regions[REGIONS];
static struct peer peer;
static uint64_t state;
static uint8_t noise[LONGEST];
static unsigned long sent, damaged, acks, naks, completions, xrc_completions, resets;

static uint64_t below(uint64_t bound)
{
	return random_below(&state, bound);
}

static uint32_t any_length(uint32_t most)
{
	return below(2) ? below(most + 1) : below(33);
}

/* Somewhere in a writable region, and often flush with its start or its end. */
static size_t place(struct buffer **region, uint32_t length)
{
	size_t choices[] = { 0, SIZE - length, below(SIZE - length + 1) };

	*region = regions[below(2) ? PINNED_TARGET : ODP_TARGET];
	return choices[below(ARRAY_SIZE(choices))];
}

static struct ibv_sge remote_range(uint32_t length, size_t alignment)
{
	struct buffer *region;
	size_t offset = place(&region, length);

	return remote_at(region, offset & -alignment);
}

static struct ibv_sge local_range(uint32_t length)
{
	struct buffer *region;
	size_t offset = place(&region, length);

	return local_at(region, offset, length);
}

/* Overwrites @size bytes at @offset with a big-endian number, if the packet has them. */
static void overwrite(struct packet *packet, size_t offset, uint64_t value, size_t size)
{
	size_t length = packet->length;

	if (offset + size > length)
		return;
	packet->length = offset;
	packet_put(packet, value, size);
	packet->length = length;
}

static void damage(struct packet *packet)
{
	static const uint64_t edges[] = { 0, 1, MTU + 1, SIZE + 1, INT32_MAX, 1U << 31, -8, -1 };
	struct buffer *other = regions[below(REGIONS)];
	size_t word = 4 * below(10);

	switch (below(8)) {
	case 0:
		packet->bytes[below(40)] ^= 1 << below(8);
		break;
	case 1:
		packet->bytes[0] = below(2) ? below(256) : (packet->bytes[0] & 0xe0) | below(32);
		break;
	case 2:
		packet->length = below(2) ? below(2 * MTU) & -4 : below(packet->length + 16);
		break;
	case 3:
		overwrite(packet, word, edges[below(ARRAY_SIZE(edges))], below(2) ? 4 : 8);
		break;
	case 4:
		/* One off, or nearly: a PSN, an address, a key or a length. */
		if (word + 4 <= packet->length)
			overwrite(packet, word, packet_get(packet, word, 4) + below(17) - 8, 4);
		break;
	case 5:
		overwrite(packet, BTH_LENGTH, (uintptr_t)other->data + below(2) * (SIZE - 4), 8);
		overwrite(packet, BTH_LENGTH + 8, other->mr->rkey, 4);
		break;
	case 6:
		overwrite(packet, 5, conversations[below(services)].endpoint->qp->qp_num, 3);
		break;
	default:
		overwrite(packet, word, random_next(&state), 4);
	}
}

static void send_packet(struct packet *packet)
{
	if (!below(DAMAGE_ONE_IN)) {
		damaged++;
		do
			damage(packet);
		while (!below(3));
	}
	/* Mostly once, but now and then twice or not at all. */
	for (int copies = below(50) ? 1 : 2 * below(2); copies--; sent++)
		peer_send(&peer, packet);
}

static void begin(struct packet *packet, int service, uint8_t opcode)
{
	static const uint8_t bits[SERVICES] = { 0, SERVICE_UC, SERVICE_UD, SERVICE_XRC };
	struct conversation *c = &conversations[service];

	packet_start(packet, bits[service] | opcode, c->endpoint->qp->qp_num, c->psn++);
	if (service != XRC)
		return;
	packet_put(packet, srq_number(c->endpoint->options.srq), 4);
	/* A gap gets one NAK, and no request or flushed receive would show that it was missed. */
	c->failed |= ++c->unanswered > 100;
}

/* Opcodes follow @first in the order middle, last, last with immediate, only, only with it. */
static void send_message(int service, uint8_t first)
{
	uint32_t length = any_length(service == UD ? MTU : LONGEST), done = 0;
	bool immediate = !below(4);
	static struct packet packet;

	do {
		uint32_t piece = MIN(length - done, MTU);
		bool last = done + piece == length;

		begin(&packet, service, first + (last ? (done ? 2 : 4) + immediate : !!done));
		if (service == UD)
			packet_put(&packet, (uint64_t)QKEY << 32 | PEER_QPN, 8);
		if (first == WRITE_FIRST && !done)
			packet_put_reth(&packet, remote_range(length, 1), length);
		if (last && immediate)
			packet_put(&packet, sent, 4);
		packet_put_payload(&packet, noise, piece);
		send_packet(&packet);
		done += piece;
	} while (done < length);
}

static void send_single_request(int service)
{
	static const uint8_t opcodes[] = {
		READ_REQUEST, READ_REQUEST, COMPARE_SWAP, FETCH_ADD, FLUSH, ATOMIC_WRITE,
	};
	uint8_t opcode = below(100) ? opcodes[below(ARRAY_SIZE(opcodes))] : SEND_ONLY_INVALIDATE;
	uint32_t length = opcode == READ_REQUEST ? any_length(LONGEST) : 8;
	struct ibv_sge remote = remote_range(length, opcode == READ_REQUEST ? 1 : 8);
	static struct packet packet;

	begin(&packet, service, opcode);
	if (opcode == FLUSH)
		packet_put(&packet, IBV_FLUSH_GLOBAL | below(2) << 4, 4);
	if (opcode == SEND_ONLY_INVALIDATE)
		packet_put(&packet, remote.lkey, 4);
	else
		packet_put_reth(&packet, remote, length);
	/* An atomic's operands start where the RETH has its length. */
	if (opcode == COMPARE_SWAP || opcode == FETCH_ADD)
		packet_put_payload(&packet, noise, 12);
	if (opcode == ATOMIC_WRITE)
		packet_put_payload(&packet, noise, 8);
	if (length)
		conversations[service].psn += (length - 1) / MTU;
	send_packet(&packet);
}

/* Makes the driver a requester, so that there are responses to damage. */
static void post_work(void)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_RDMA_READ, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_SEND,
	};
	enum ibv_wr_opcode opcode = opcodes[below(ARRAY_SIZE(opcodes))];
	uint32_t length = any_length(opcode == IBV_WR_SEND ? MTU : LONGEST);
	struct conversation *c = &conversations[RC];

	/* With this many unanswered, a response was lost, and there is no timeout. */
	if (++c->posted > 4)
		c->failed = true;
	else
		post_send(c->endpoint, 0, opcode,
			  local_range(opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? 8 : length), NO_REMOTE);
}

static void respond(uint8_t opcode, uint32_t psn, uint32_t length)
{
	static struct packet packet;

	packet_start(&packet, opcode, conversations[RC].endpoint->qp->qp_num, psn);
	if (opcode != RESPONSE_MIDDLE)
		packet_put(&packet, (below(40) ? ACK : below(128)) << 24, 4);
	packet_put_payload(&packet, noise, length);
	send_packet(&packet);
}

static void answer_read(uint32_t psn, uint32_t length)
{
	bool first = true;

	CHECK_LE(length, LONGEST);
	for (; length > MTU; length -= MTU, first = false)
		respond(first ? RESPONSE_FIRST : RESPONSE_MIDDLE, psn++, MTU);
	respond(first ? RESPONSE_ONLY : RESPONSE_LAST, psn, length);
}

static void hear(const struct packet *packet)
{
	uint32_t psn = packet_psn(packet);
	uint8_t syndrome = packet->bytes[BTH_LENGTH];
	struct conversation *c = &conversations[packet->bytes[0] >= SERVICE_XRC ? XRC : RC];

	c->unanswered = 0;
	switch (packet->bytes[0]) {
	case READ_REQUEST:
		answer_read(psn, packet_get(packet, BTH_LENGTH + 12, 4));
		break;
	case FETCH_ADD:
		respond(ATOMIC_ACKNOWLEDGE, psn, 8);
		break;
	case SEND_ONLY:
		respond(ACKNOWLEDGE, psn, 0);
		break;
	case ACKNOWLEDGE:
	case SERVICE_XRC | ACKNOWLEDGE:
		if (syndrome < RNR_NAK) {
			acks++;
			break;
		}
		naks++;
		c->psn = psn;
		c->failed |= syndrome > NAK_SEQUENCE;
	}
}

static void restart(struct conversation *c)
{
	struct ibv_async_event event;
	struct ibv_wc wc;

	endpoint_move(c->endpoint, IBV_QPS_RESET);
	while (ibv_poll_cq(c->endpoint->send_cq, 1, &wc) || ibv_poll_cq(c->endpoint->recv_cq, 1, &wc))
		continue;
	while (!ibv_get_async_event(c->endpoint->device->context, &event))
		ibv_ack_async_event(&event);
	/* A reset leaves a shared queue its receives. */
	if (c == &conversations[XRC]) {
		struct qp_options options = c->endpoint->options;
		struct device *device = c->endpoint->device;

		endpoint_destroy(c->endpoint);
		c->endpoint = endpoint_create(device, &options);
	}
	c->endpoint->options.psn = below(4) ? below(PSN_MASK) : PSN_MASK - below(20);
	peer_connect(&peer, c->endpoint);
	for (int i = 0; i < RECEIVES; i++)
		post_recv(c->endpoint, 0, local_range(LONGEST));
	*c = (struct conversation){ .endpoint = c->endpoint, .psn = c->endpoint->options.psn };
	resets++;
}

static void reap(struct conversation *c)
{
	struct ibv_wc wc;

	while (!c->failed && CHECK_SYS(ibv_poll_cq(c->endpoint->recv_cq, 1, &wc))) {
		c->failed = wc.status != IBV_WC_SUCCESS;
		if (c->failed)
			break;
		if (wc.opcode == IBV_WC_RECV)
			CHECK_LE(wc.byte_len, LONGEST);
		completions++;
		xrc_completions += c == &conversations[XRC];
		post_recv(c->endpoint, 0, local_range(LONGEST));
	}
	while (CHECK_SYS(ibv_poll_cq(c->endpoint->send_cq, 1, &wc))) {
		c->failed |= wc.status != IBV_WC_SUCCESS;
		c->posted--;
	}
	if (c->failed)
		restart(c);
}

static void set_up(void)
{
	static const enum ibv_qp_type types[SERVICES] = {
		IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_RECV,
	};
	const unsigned int all = ACCESS_ALL | IBV_ACCESS_FLUSH_GLOBAL;
	struct device *device = side_open(LEFT, false);

	services = own_provider() ? SERVICES : XRC;
	state = random_seed();
	pattern_fill(noise, sizeof(noise), 99);
	peer = peer_open(false);
	CHECK_SYS(fcntl(device->context->async_fd, F_SETFL, O_NONBLOCK));
	regions[PINNED_TARGET] = buffer_create(device, PINNED, 40, SIZE, all);
	regions[ODP_TARGET] = buffer_create(device, ODP, 4000, SIZE, all);
	regions[READ_ONLY] = buffer_create(device, PINNED, 8, SIZE, IBV_ACCESS_REMOTE_READ);
	regions[FOREIGN] = buffer_create(device_with_new_pd(device), PINNED, 8, SIZE, all);
	regions[LOCAL_ONLY] = buffer_create(device, PINNED, 8, SIZE, IBV_ACCESS_LOCAL_WRITE);
	for (int i = 0; i < services; i++) {
		struct qp_options options = qp_defaults(types[i]);

		options.access = all;
		options.mtu = IBV_MTU_256;
		options.timeout = 0;
		options.min_rnr_timer = 1;
		conversations[i].endpoint = endpoint_create(device, &options);
		restart(&conversations[i]);
	}
}

static void fuzz(void)
{
	struct device *device;
	struct packet packet;
	uint64_t icrc_errors;

	set_up();
	device = conversations[RC].endpoint->device;
	icrc_errors = counter(device, "icrc_errors");
	while (sent < scaled(20000, 1000000)) {
		int choice = below(10), reliable = services > XRC && below(2) ? XRC : RC;

		if (choice < 6)
			send_message(choice / 2 % 2 ? UC : reliable,
				     choice % 2 ? SEND_FIRST : WRITE_FIRST);
		else if (choice < 8)
			send_single_request(reliable);
		else if (choice < 9)
			send_message(UD, SEND_FIRST);
		else
			post_work();
		while (peer_receive(&peer, &packet, 0))
			hear(&packet);
		for (int i = 0; i < services; i++)
			reap(&conversations[i]);
	}
	ktap_note("seed %lu: %lu packets, %lu damaged; %lu ACKs, %lu NAKs, %lu receives, %lu resets",
		  random_seed(), sent, damaged, acks, naks, completions, resets);

	for (int i = 0; i < REGIONS; i++)
		if (i < READ_ONLY)
			check_guards(regions[i]);
		else
			check_buffer(regions[i], 0);
	/* The packets did reach QPs that were alive. */
	CHECK_EQ(counter(device, "icrc_errors"), icrc_errors);
	CHECK_GE(acks, sent / 20);
	CHECK_GE(completions, sent / 20);
	CHECK_GE(naks, sent / 1000);
	if (services > XRC)
		CHECK_GE(xrc_completions, sent / 200);
}

int main(void)
{
	ktap_time_limit = 850;
	cable_create(link_type(), NULL);
	ktap_run(fuzz, "damaged packets write nothing that they may not");
	cable_destroy();
	return ktap_done();
}
