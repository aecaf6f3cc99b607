/* SPDX-License-Identifier: GPL-2.0 */
/* Memory cgroups, just below the root. */
#ifndef SELFTEST_CGROUP_H
#define SELFTEST_CGROUP_H

#include <sys/types.h>

void cgroup_create(const char *name);
/* Waits until its processes are gone. */
void cgroup_remove(const char *name);
/* The name "" is the root, and the PID 0 the caller. */
void cgroup_enter(const char *name, pid_t pid);
void cgroup_set(const char *name, const char *file, const char *text);
long long cgroup_number(const char *name, const char *file);
/* A line of a file such as memory.stat. */
long long cgroup_field(const char *name, const char *file, const char *field);
/* Reclaims all that can be. */
void cgroup_reclaim(const char *name);

#endif
