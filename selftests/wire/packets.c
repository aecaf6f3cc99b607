// SPDX-License-Identifier: GPL-2.0
/* What the driver does with exact packets from a scripted peer. */
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <string.h>

#include "peer.h"

static bool ipv6;
static struct peer peer;
static struct device *device;
static struct endpoint *endpoint;
static struct buffer *target;
static uint32_t qpn, psn;
static uint8_t pattern[16 * PAGE];

static void connect_peer(void)
{
	struct qp_options options = qp_defaults(IBV_QPT_RC);

	device = side_open(LEFT, ipv6);
	peer = peer_open(ipv6);
	endpoint = endpoint_create(device, &options);
	peer_connect(&peer, endpoint);
	target = buffer_new(device, PINNED, sizeof(pattern));
	qpn = endpoint->qp->qp_num;
	psn = options.psn;
	pattern_fill(pattern, sizeof(pattern), 1);
}

static struct packet expect_reply(uint8_t opcode, uint32_t number, uint8_t syndrome)
{
	struct packet reply;

	CHECK(peer_receive(&peer, &reply, patience_ms()));
	CHECK_EQ(reply.bytes[0], opcode);
	CHECK_EQ(packet_get(&reply, 5, 3), PEER_QPN);
	CHECK_EQ(packet_psn(&reply), number & PSN_MASK);
	CHECK_EQ(reply.bytes[BTH_LENGTH], syndrome);
	return reply;
}

/* A WRITE of part of the pattern to the same part of the target. */
static struct packet write_packet(uint32_t number, size_t offset, size_t length)
{
	struct packet packet;

	packet_start(&packet, WRITE_ONLY, qpn, number);
	packet_put_reth(&packet, remote_at(target, offset), length);
	packet_put_payload(&packet, pattern + offset, length);
	return packet;
}

/* Returns the value that the word is said to have had. */
static uint64_t atomic(uint8_t opcode, uint32_t number, uint64_t operand, uint64_t compare)
{
	struct packet packet;

	packet_start(&packet, opcode, qpn, number);
	packet_put(&packet, (uintptr_t)target->data, 8);
	packet_put(&packet, target->mr->rkey, 4);
	packet_put(&packet, operand, 8);
	packet_put(&packet, compare, 8);
	peer_send(&peer, &packet);
	packet = expect_reply(ATOMIC_ACKNOWLEDGE, number, ACK);
	return packet_get(&packet, BTH_LENGTH + 4, 8);
}

static void duplicate_atomics(void)
{
	uint64_t *word, duplicates;

	connect_peer();
	word = (uint64_t *)target->data;
	duplicates = counter(device, "duplicate_request");
	/* 24 requests cross the PSN's wrap, and the QP promises to remember 16. */
	for (uint32_t i = 0; i < 24; i++)
		CHECK_EQ(atomic(FETCH_ADD, psn + i, 5, 0), 5 * i);
	for (uint32_t i = 8; i < 24; i++)
		CHECK_EQ(atomic(FETCH_ADD, psn + i, 5, 0), 5 * i);
	CHECK_EQ(*word, 120);

	/* Executed again, this would find its comparand and swap once more. */
	CHECK_EQ(atomic(COMPARE_SWAP, psn + 24, 7, 120), 120);
	CHECK_EQ(*word, 7);
	*word = 120;
	CHECK_EQ(atomic(COMPARE_SWAP, psn + 24, 7, 120), 120);
	CHECK_EQ(*word, 120);
	CHECK_EQ(counter(device, "duplicate_request") - duplicates, 17);
}

static void duplicate_write(void)
{
	struct packet packet;

	connect_peer();
	packet = write_packet(psn, 0, 64);
	peer_send(&peer, &packet);
	expect_reply(ACKNOWLEDGE, psn, ACK);
	memset(target->data, 0, 64);
	peer_send(&peer, &packet);
	expect_reply(ACKNOWLEDGE, psn, ACK);
	check_buffer(target, 0);
}

static void gap_gets_one_nak(void)
{
	struct packet packet;

	connect_peer();
	for (uint32_t ahead = 1; ahead < 5; ahead++) {
		packet = write_packet(psn + ahead, 0, 64);
		peer_send(&peer, &packet);
	}
	expect_reply(ACKNOWLEDGE, psn, NAK_SEQUENCE);
	check_buffer(target, 0);
	packet = write_packet(psn, 0, 64);
	peer_send(&peer, &packet);
	expect_reply(ACKNOWLEDGE, psn + 4, ACK);
}

/* Bits that switches may change are the only ones that the ICRC leaves out. */
static void every_flipped_bit_is_caught(void)
{
	struct packet packet;
	uint64_t errors;

	connect_peer();
	errors = counter(device, "icrc_errors");
	packet = write_packet(psn, 0, 21);
	peer_seal(&peer, &packet, 0);
	for (size_t bit = 0; bit < 8 * packet.length; bit++) {
		if (bit / 8 == 4)
			continue;
		packet.bytes[bit / 8] ^= 1 << bit % 8;
		peer_send_bytes(&peer, packet.bytes, packet.length);
		packet.bytes[bit / 8] ^= 1 << bit % 8;
	}
	WAIT_FOR(counter(device, "icrc_errors") - errors == 8 * (packet.length - 1));
	check_buffer(target, 0);

	packet.bytes[4] = 0xc0;
	peer_send_bytes(&peer, packet.bytes, packet.length);
	expect_reply(ACKNOWLEDGE, psn, ACK);
	CHECK_PATTERN(target->data, 21, 1);
}

static void malformed_is_counted(void)
{
	/* A reserved UC opcode, a header version, a partition, and padding with no payload. */
	static const uint8_t changes[][2] = { { 0, 0x35 }, { 1, 0x01 }, { 3, 0x01 }, { 1, 0x30 } };
	static const uint8_t options[] = { IPOPT_NOP, IPOPT_NOP, IPOPT_NOP, IPOPT_NOP };
	struct packet good, bad;
	uint64_t expected;

	connect_peer();
	expected = counter(device, "malformed_pkts");
	good = write_packet(psn, 0, 0);
	for (size_t i = 0; i < ARRAY_SIZE(changes); i++, expected++) {
		bad = good;
		bad.bytes[changes[i][0]] = changes[i][1];
		peer_send(&peer, &bad);
	}
	for (bad = good; bad.length--; expected++)
		peer_send(&peer, &bad);
	for (size_t length = 0; length < ICRC_LENGTH; length++, expected++)
		peer_send_bytes(&peer, good.bytes, length);
	if (!ipv6) {
		CHECK_SYS(setsockopt(peer.socket, IPPROTO_IP, IP_OPTIONS, options, sizeof(options)));
		peer_send(&peer, &good);
		CHECK_SYS(setsockopt(peer.socket, IPPROTO_IP, IP_OPTIONS, NULL, 0));
		expected++;
	}
	WAIT_FOR(counter(device, "malformed_pkts") == expected);

	CHECK(!peer_receive(&peer, &bad, 0));
	peer_send(&peer, &good);
	expect_reply(ACKNOWLEDGE, psn, ACK);
}

static void stranger_is_ignored(void)
{
	struct packet packet;
	struct peer stranger;
	uint64_t dropped;

	connect_peer();
	dropped = counter(device, "dropped_pkts");
	stranger = peer_open(!ipv6);
	packet = write_packet(psn, 0, 64);
	peer_send(&stranger, &packet);
	WAIT_FOR(counter(device, "dropped_pkts") == dropped + 1);
	check_buffer(target, 0);
}

/* A process's GSO batch lies in page fragments that end anywhere within its packets. */
static void batch_from_a_socket(void)
{
	enum { COUNT = 15, EACH = 4093 };
	static uint8_t batch[COUNT * sizeof(struct packet)];
	size_t length = 0;
	int size;

	connect_peer();
	for (uint32_t i = 0; i < COUNT; i++) {
		struct packet packet = write_packet(psn + i, i * EACH, EACH);

		/* Only the last asks for an acknowledgement. */
		packet.bytes[ACK_REQUEST_BYTE] = i == COUNT - 1 ? 0x80 : 0;
		peer_seal(&peer, &packet, i);
		memcpy(batch + length, packet.bytes, packet.length);
		length += packet.length;
		size = packet.length;
	}
	CHECK_SYS(setsockopt(peer.socket, IPPROTO_UDP, UDP_SEGMENT, &size, sizeof(size)));
	peer_send_bytes(&peer, batch, length);
	WAIT_FOR(!memcmp(target->data, pattern, COUNT * EACH));
	check_guards(target);
}

/* Reassembly yields a chain of buffers, and over IPv6 the very header that was summed. */
static void reassembled_packet(void)
{
	struct packet packet;
	int mtu = 1280;

	connect_peer();
	CHECK_SYS(setsockopt(peer.socket, IPPROTO_IPV6, IPV6_MTU, &mtu, sizeof(mtu)));
	packet = write_packet(psn, 0, PAGE);
	peer_send(&peer, &packet);
	expect_reply(ACKNOWLEDGE, psn, ACK);
	CHECK_PATTERN(target->data, PAGE, 1);
}

int main(void)
{
	cable_create("ferrule", NULL);
	ktap_run(duplicate_atomics, "a duplicate atomic is answered again, not executed again");
	ktap_run(duplicate_write, "a duplicate WRITE is acknowledged again, not executed again");
	ktap_run(gap_gets_one_nak, "a gap in the sequence gets one NAK");
	for (int version = 4; version <= 6; version += 2) {
		ipv6 = version == 6;
		ktap_run(every_flipped_bit_is_caught, "IPv%d: any flipped bit is caught", version);
		ktap_run(malformed_is_counted, "IPv%d: malformed packets are counted", version);
		ktap_run(stranger_is_ignored, "IPv%d: a QP hears only its peer's address", version);
		ktap_run(batch_from_a_socket, "IPv%d: packets that straddle pages arrive", version);
	}
	ktap_run(reassembled_packet, "IPv6: a reassembled packet arrives");
	cable_destroy();
	return ktap_done();
}
