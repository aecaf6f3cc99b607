// SPDX-License-Identifier: GPL-2.0
/*
 * A refusal or a QP failure is explained in words, in a bounded debugfs log and
 * by tracepoint, with no kernel address and nothing in the kernel log.
 *
 * ferrule-run:
 * ferrule-run: module="local_copy=0"
 */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "selftest.h"

#define TRACING "/sys/kernel/tracing/"

static struct device *device;
static struct pair pair;
static struct buffer *mine, *theirs;

static void set_up(enum ibv_qp_type type)
{
	device = device_open();
	pair = pair_new(device, type);
	mine = buffer_new(device, PINNED, PAGE);
	theirs = buffer_create(device, PINNED, 0, 1000, IBV_ACCESS_REMOTE_READ);
}

static char *read_log(void)
{
	return read_text("/sys/kernel/debug/ferrule/%s/errors", device->name);
}

/* The newest line that names the endpoint's QP. */
static char *line_about(char *text, const struct endpoint *endpoint)
{
	char name[32], *found = NULL;

	CHECK(!strstr(text, "ffff8") && !strstr(text, "ffffc") && !strstr(text, "ffffffff"));
	snprintf(name, sizeof(name), "QP %u:", endpoint->qp->qp_num);
	for (char *line = strtok(text, "\n"); line; line = strtok(NULL, "\n"))
		if (strstr(line, name))
			found = line;
	if (!found)
		FAIL("nothing about %s", name);
	return found;
}

static void check_says(const char *line, const char *format, ...)
{
	char words[200];
	va_list args;

	va_start(args, format);
	vsnprintf(words, sizeof(words), format, args);
	va_end(args);
	if (!strstr(line, words))
		FAIL("no '%s' in: %s", words, line);
}

static void read_past_the_end(void)
{
	CHECK_EQ(transfer(pair.a, IBV_WR_RDMA_READ, local_at(mine, 0, 33), remote_at(theirs, 990)),
		 IBV_WC_REM_ACCESS_ERR);
}

static void check_explains_the_read(const char *line)
{
	check_says(line, "remote read of 33 bytes at %p", theirs->data + 990);
	check_says(line, "key 0x%08x", theirs->mr->rkey);
	check_says(line, "out of bounds");
	check_says(line, "grants 1000 bytes at %p for local read, remote read", theirs->data);
}

static void log_explains_a_remote_refusal(void)
{
	set_up(IBV_QPT_RC);
	read_past_the_end();
	check_explains_the_read(line_about(read_log(), pair.b));
	check_says(line_about(read_log(), pair.a), "peer");
}

static void log_names_the_rule(void)
{
	struct buffer *foreign;

	set_up(IBV_QPT_RC);
	transfer(pair.a, IBV_WR_RDMA_READ, local_at(theirs, 0, 8), remote_at(mine, 0));
	check_says(line_about(read_log(), pair.a), "local write of 8 bytes");
	check_says(line_about(read_log(), pair.a), "right");

	pair_reconnect(pair);
	foreign = buffer_new(device_with_new_pd(device), PINNED, PAGE);
	transfer(pair.a, IBV_WR_SEND, local_at(foreign, 0, 8), NO_REMOTE);
	check_says(line_about(read_log(), pair.a), "protection domain");
}

static void log_explains_spent_retries(void)
{
	set_up(IBV_QPT_RC);
	pair.a->options.rnr_retry = 0;
	pair.a->options.retry_cnt = 0;
	pair_reconnect(pair);
	CHECK_EQ(transfer(pair.a, IBV_WR_SEND, local_at(mine, 0, 8), NO_REMOTE),
		 IBV_WC_RNR_RETRY_EXC_ERR);
	check_says(line_about(read_log(), pair.a), "receive");

	pair.a->options.timeout = 8;
	pair_reconnect(pair);
	endpoint_destroy(pair.b);
	CHECK_EQ(transfer(pair.a, IBV_WR_SEND, local_at(mine, 0, 8), NO_REMOTE),
		 IBV_WC_RETRY_EXC_ERR);
	check_says(line_about(read_log(), pair.a), "answer");
}

/* UC survives refusals, so it can make them as fast as it can post. */
static void flood_stays_bounded(void)
{
	enum { REFUSALS = 2000 };
	int kernel_log = CHECK_SYS(open("/dev/kmsg", O_RDONLY | O_NONBLOCK)), lines = 0;
	char record[8192];
	uint64_t refused;
	ssize_t length;

	CHECK_SYS(lseek(kernel_log, 0, SEEK_END));
	set_up(IBV_QPT_UC);
	refused = counter(device, "access_refused");
	for (uint32_t i = 1; i <= REFUSALS; i++)
		transfer(pair.a, IBV_WR_RDMA_WRITE, local_at(mine, 0, i), remote_at(theirs, 0));
	WAIT_FOR(counter(device, "access_refused") - refused == REFUSALS);

	for (char *at = read_log(); (at = strchr(at, '\n')); at++)
		lines++;
	CHECK_LE(lines, 256);
	check_says(line_about(read_log(), pair.b), "of %d bytes", REFUSALS);
	while ((length = read(kernel_log, record, sizeof(record))) > 0)
		CHECK(!memmem(record, length, "ferrule", 7) && !memmem(record, length, "QP", 2));
}

static void tracepoint_explains_a_refusal(void)
{
	set_up(IBV_QPT_RC);
	read_past_the_end();
	check_explains_the_read(line_about(read_text(TRACING "trace"), pair.b));
}

int main(void)
{
	ktap_run(log_explains_a_remote_refusal, "the log has the QP, key, ranges, rights and rule");
	ktap_run(log_names_the_rule, "the log tells a missing right from a wrong PD");
	ktap_run(log_explains_spent_retries, "the log tells the two kinds of retry apart");
	ktap_run(flood_stays_bounded, "a flood keeps the newest lines and spares the kernel log");

	write_text("1", TRACING "events/ferrule/enable");
	ktap_run(tracepoint_explains_a_refusal, "the tracepoint says the same");
	write_text("0", TRACING "events/ferrule/enable");
	shell(": >" TRACING "trace");
	return ktap_done();
}
