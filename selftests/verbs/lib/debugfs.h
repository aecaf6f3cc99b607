/* SPDX-License-Identifier: GPL-2.0 */
/* What a link says about its queue pairs in debugfs, and the settings that the tests change. */
#ifndef VERBS_DEBUGFS_H
#define VERBS_DEBUGFS_H

#include "selftest.h"

#define LINK_FILE(name) "/sys/kernel/debug/ferrule/%s/" name

/* Fails unless @text has these words. */
void check_has(const char *text, const char *format, ...);
int count_of(const char *text, const char *words);
/* All that a command prints. It must succeed. */
char *output_of(const char *command, ...);

/* The entry of a QP in the listing, or NULL. */
char *listed(const struct device *device, uint32_t qpn);
/* Waits until the endpoint's entry has these words, and returns it. */
char *wait_for_entry(const struct endpoint *endpoint, const char *format, ...);
/* Waits until the log has these words right after the QP's number. */
void wait_for_error(const struct device *device, uint32_t qpn, const char *format, ...);

void set_setting(const char *name, const char *value);
/* The interface of the link that the tests use. */
const char *link_interface(void);

#endif
