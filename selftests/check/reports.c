// SPDX-License-Identifier: GPL-2.0
/*
 * The list of findings, and the settings that silence it.
 *
 * ferrule-run: module="check=1"
 */
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "scene.h"

#define TRACING "/sys/kernel/tracing"

enum { KEPT = 128 };

static struct device *device;
static struct buffer *oversized;

static void restore(void)
{
	set("check", "1");
	set("check_ignore", "\n");
	clear_findings();
}

static void start(void)
{
	restore();
	device = device_open();
	oversized = buffer_new(device, PINNED, 2 * PAGE);
}

/* Breaks datagram-length, which is found within the post. */
static void offend(const char *name, int times)
{
	struct qp_options options = scene_options(IBV_QPT_UD);
	struct endpoint *end;

	CHECK_SYS(prctl(PR_SET_NAME, name));
	end = endpoint_create(device, &options);
	endpoint_connect(end, endpoint_address(end));
	while (times--)
		post_send(end, CULPRIT, IBV_WR_SEND, whole(oversized), NO_REMOTE);
	endpoint_destroy(end);
}

static int occurrences(const char *text, const char *part)
{
	int count = 0;

	for (; (text = strstr(text, part)); text++)
		count++;
	return count;
}

static void repeats_are_counted(void)
{
	start();
	offend("again", 3);
	offend("again", 2);
	check_contains(findings(), ", count 5\n");
	CHECK_EQ(occurrences(findings(), "what: "), 1);
}

static void names_stay_text(void)
{
	start();
	offend("a\"\n\\\x1b\xff%s", 1);
	check_contains(findings(), "process \"%s\", pid ", "a\\\"\\n\\\\\\x1b\\xff%s");
}

static void the_list_is_bounded(void)
{
	char name[16];

	start();
	for (int i = 0; i < KEPT + 2; i++) {
		snprintf(name, sizeof(name), "n%d", i);
		offend(name, 1);
	}
	CHECK_EQ(occurrences(findings(), "what: "), KEPT);
	check_contains(findings(), "\"n0\"");
	check_contains(findings(), "\ndropped: 2");
	clear_findings();
	expect_no_finding();
}

static void rules_can_be_turned_off(void)
{
	static const struct {
		const char *list;
		bool found;
	} cases[] = {
		{ "datagram-length", false },
		{ "stale-mr,datagram-length:mine", false },
		{ "all:mine", false },
		{ "all:min,datagram-length:other", true },
		{ "datagram,stale-mr", true },
	};

	start();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ktap_context("%s", cases[i].list);
		set("check_ignore", cases[i].list);
		clear_findings();
		offend("mine", 1);
		CHECK_EQ(*findings() != 0, cases[i].found);
	}
}

static void off_finds_nothing(void)
{
	start();
	set("check", "0");
	offend("off", 1);
	expect_no_finding();
}

static void the_tracepoint_fires(void)
{
	start();
	if (access(TRACING "/trace", F_OK))
		shell("mount -t tracefs none " TRACING);
	write_text("1", TRACING "/events/ferrule/check_finding/enable");
	offend("traced", 1);
	write_text("0", TRACING "/events/ferrule/check_finding/enable");
	check_contains(read_text(TRACING "/trace"),
		       "check_finding: %s datagram-length: process \"traced\"", device_name());
}

int main(void)
{
	ktap_run(repeats_are_counted, "repeats are counted");
	ktap_run(names_stay_text, "process names stay text");
	ktap_run(the_list_is_bounded, "the list is bounded");
	ktap_run(rules_can_be_turned_off, "rules can be turned off");
	ktap_run(off_finds_nothing, "with check off nothing is found");
	ktap_run(the_tracepoint_fires, "the tracepoint fires");
	restore();
	return ktap_done();
}
