// SPDX-License-Identifier: GPL-2.0
/* With hairpin=1, a link's traffic to itself passes tcpdump and the qdisc of its interface. */
#include <stdio.h>
#include <string.h>

#include "debugfs.h"
#include "spare.h"

enum { SIZE = 3 * PAGE };

static const char *interface;
static struct device *device;
static struct pair pair;
static struct buffer *from, *to;

static void set_up(struct device *opened, enum ibv_qp_type type, size_t size)
{
	struct qp_options options = qp_defaults(type);

	options.timeout = 15;
	device = opened;
	pair = pair_create(device, &options);
	from = buffer_new(device, PINNED, size);
	to = buffer_new(device, PINNED, size);
	buffer_fill(from, 1);
}

static void put_on_interface(const char *words)
{
	shell("tc qdisc replace dev %s root %s", interface, words);
}

static void tcpdump_sees_each_packet(void)
{
	char line[300], *text = NULL;
	size_t size = 0;
	FILE *tcpdump;

	set_up(device_open(), IBV_QPT_RC, SIZE);
	snprintf(line, sizeof(line),
		 "timeout 60 tcpdump -Z root --immediate-mode -qnc 4 -i %s udp port 4791 2>&1",
		 interface);
	tcpdump = CHECK_PTR(popen(line, "r"));
	while (!strstr(CHECK_PTR(fgets(line, sizeof(line), tcpdump)), "listening on"))
		continue;
	move_bytes(pair, IBV_WR_SEND, to, 0, from, 0, SIZE);
	check_buffer(to, 1);
	CHECK_SYS(getdelim(&text, &size, '\0', tcpdump));
	CHECK_OK(pclose(tcpdump));
	CHECK_EQ(count_of(text, "> 192.0.2.1.4791: UDP, length 4112\n"), 3);
	CHECK_EQ(count_of(text, "> 192.0.2.1.4791: UDP, length 20\n"), 1);
}

static void datagram_comes_once(void)
{
	struct device *opened = device_open();

	/* The link-local IPv6 address. */
	device_use_gid(opened, 0);
	set_up(opened, IBV_QPT_UD, SIZE);
	put_on_interface("netem loss 100%");
	post_recv(pair.b, 1, local_at(to, 0, PAGE));
	post_recv(pair.b, 2, local_at(to, PAGE, PAGE));
	CHECK_EQ(transfer(pair.a, IBV_WR_SEND, local_at(from, 0, 50), NO_REMOTE), 0);
	put_on_interface("netem");
	CHECK_EQ(transfer(pair.a, IBV_WR_SEND, local_at(from, 0, 100), NO_REMOTE), 0);
	CHECK_EQ(EXPECT_OK(pair.b->recv_cq, 1).byte_len, GRH_LENGTH + 100);
	CHECK_PATTERN(to->data + GRH_LENGTH, 100, 1);
	EXPECT_IDLE(pair.b->recv_cq);
}

static void netem_delays(void)
{
	uint64_t start;

	set_up(device_open(), IBV_QPT_RC, SIZE);
	put_on_interface("netem delay 50ms");
	start = now_ms();
	move_bytes(pair, IBV_WR_RDMA_READ, to, 0, from, 0, SIZE);
	CHECK_GE(now_ms() - start, 100);
	check_buffer(to, 1);
}

static void netem_damages(void)
{
	uint64_t damaged, resent;

	set_up(device_open(), IBV_QPT_RC, SIZE);
	damaged = counter(device, "icrc_errors");
	resent = counter(device, "completer_retry_err");
	put_on_interface("netem loss 2% corrupt 4% duplicate 4%");
	for (int round = 1; round < 20 || counter(device, "icrc_errors") == damaged; round++) {
		buffer_fill(from, round);
		move_bytes(pair, round % 2 ? IBV_WR_SEND : IBV_WR_RDMA_READ, to, 0, from, 0, SIZE);
		check_buffer(to, round);
	}
	WAIT_FOR(!transfer(pair.a, IBV_WR_RDMA_WRITE, local_at(from, 0, 8), remote_at(to, 0)) &&
		 counter(device, "completer_retry_err") != resent);
}

static void sender_waits_for_the_queue(void)
{
	set_up(device_open(), IBV_QPT_UC, 2 * MIB);
	put_on_interface("tbf rate 80kbit burst 10k limit 10m");
	post_send(pair.a, 1, IBV_WR_RDMA_WRITE, local_at(from, 0, 2 * MIB), remote_at(to, 0));
	wait_for_entry(pair.a, "waits=queue ");
}

static void sender_waits_for_the_pace(void)
{
	set_up(device_open(), IBV_QPT_RC, 8 * MIB);
	pair.a->options.timeout = 18;
	pair_reconnect(pair);
	put_on_interface("netem delay 200ms");
	post_send(pair.a, 1, IBV_WR_RDMA_WRITE, local_at(from, 0, 8 * MIB), remote_at(to, 0));
	wait_for_entry(pair.a, "pace ");
}

static void off_again(void)
{
	struct pair earlier;

	set_up(device_open(), IBV_QPT_RC, SIZE);
	earlier = pair;
	put_on_interface("netem loss 100%");
	set_setting("hairpin", "0");
	move_bytes(earlier, IBV_WR_SEND, to, 0, from, 0, SIZE);
	wait_for_entry(earlier.a, "path=wire");
	wait_for_entry(pair_new(device, IBV_QPT_RC).a, "path=local");
}

static void on_a_second_link(void)
{
	struct device *spare = spare_open();

	write_text("1", "/proc/sys/net/ferrule/" SPARE_DEVICE "/hairpin");
	set_up(spare, IBV_QPT_RC, SIZE);
	move_bytes(pair, IBV_WR_RDMA_WRITE, to, 0, from, 0, SIZE);
	check_buffer(to, 1);
	wait_for_entry(pair.a, "path=wire");
}

static void run(void (*test)(void), const char *title)
{
	set_setting("hairpin", "1");
	ktap_run(test, "%s", title);
	shell("tc qdisc del dev %s root 2>/dev/null || true", interface);
	set_setting("hairpin", "0");
}

int main(void)
{
	interface = link_interface();
	ktap_time_limit = 90;
	run(tcpdump_sees_each_packet, "tcpdump sees each packet once");
	run(datagram_comes_once, "an IPv6 datagram is lost, or comes once");
	run(netem_delays, "netem delays both directions");
	run(netem_damages, "RC recovers from loss, damage and duplicates");
	run(sender_waits_for_the_queue, "the listing shows a wait for the link's queue");
	run(sender_waits_for_the_pace, "the listing shows a wait for the pace");
	run(off_again, "turned off, the qdisc sees nothing");
	run(on_a_second_link, "it works on a second link, which then goes with it on");
	spare_remove();
	return ktap_done();
}
