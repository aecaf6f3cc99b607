// SPDX-License-Identifier: GPL-2.0
/* Reads a link's listing of queue pairs and its log. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "debugfs.h"

#define FORMAT(buffer, format) ({				\
	va_list __args;						\
	va_start(__args, format);				\
	vsnprintf(buffer, sizeof(buffer), format, __args);	\
	va_end(__args);						\
})

void check_has(const char *text, const char *format, ...)
{
	char words[300];

	FORMAT(words, format);
	if (!strstr(text, words))
		FAIL("no '%s' in: %s", words, text);
}

int count_of(const char *text, const char *words)
{
	int count = 0;

	for (; (text = strstr(text, words)); text++)
		count++;
	return count;
}

char *output_of(const char *command, ...)
{
	char line[300], *text = NULL;
	size_t size = 0;
	FILE *pipe;

	FORMAT(line, command);
	pipe = CHECK_PTR(popen(line, "r"));
	if (getdelim(&text, &size, '\0', pipe) < 0)
		text = strdup("");
	if (pclose(pipe))
		FAIL("failed: %s", line);
	return text;
}

char *listed(const struct device *device, uint32_t qpn)
{
	char *all = read_text(LINK_FILE("qps"), device->name), *entry = NULL, start[32];

	snprintf(start, sizeof(start), "qp=%u ", qpn);
	for (char *line = all; *line && !entry; line = strchr(line, '\n') + 1) {
		if (!strncmp(line, start, strlen(start))) {
			char *next = strstr(line, "\nqp=");

			entry = next ? strndup(line, next + 1 - line) : strdup(line);
		}
	}
	free(all);
	return entry;
}

char *wait_for_entry(const struct endpoint *endpoint, const char *format, ...)
{
	uint64_t end = now_ms() + patience_ms();
	char words[300];

	FORMAT(words, format);
	for (;; sleep_ms(1)) {
		char *entry = CHECK_PTR(listed(endpoint->device, endpoint->qp->qp_num));

		if (strstr(entry, words))
			return entry;
		if (now_ms() > end)
			FAIL("no '%s' in: %s", words, entry);
		free(entry);
	}
}

void wait_for_error(const struct device *device, uint32_t qpn, const char *format, ...)
{
	uint64_t end = now_ms() + patience_ms();
	char words[300], line[330];

	FORMAT(words, format);
	snprintf(line, sizeof(line), "QP %u: %s", qpn, words);
	for (;; sleep_ms(1)) {
		char *log = read_text(LINK_FILE("errors"), device->name);
		bool found = strstr(log, line);

		if (!found && now_ms() > end)
			FAIL("no '%s' in: %s", line, log);
		free(log);
		if (found)
			return;
	}
}

void set_setting(const char *name, const char *value)
{
	write_text(value, "/proc/sys/net/ferrule/%s/%s", device_name(), name);
}

const char *link_interface(void)
{
	return strtok(read_text("/sys/class/infiniband/%s/ports/1/gid_attrs/ndevs/1",
				device_name()), "\n");
}
