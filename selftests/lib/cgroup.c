// SPDX-License-Identifier: GPL-2.0
/* Memory cgroups, just below the root. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cgroup.h"
#include "ktap.h"
#include "mapping.h"

/* Valid until the next call. */
static const char *path_of(const char *name, const char *file)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "/sys/fs/cgroup/%s/%s", name, file);
	return path;
}

void cgroup_create(const char *name)
{
	cgroup_set("", "cgroup.subtree_control", "+memory");
	CHECK_SYS(mkdir(path_of(name, ""), 0755));
}

void cgroup_remove(const char *name)
{
	WAIT_FOR(!rmdir(path_of(name, "")));
}

void cgroup_enter(const char *name, pid_t pid)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", pid);
	cgroup_set(name, "cgroup.procs", text);
}

void cgroup_set(const char *name, const char *file, const char *text)
{
	write_text(text, "%s", path_of(name, file));
}

long long cgroup_number(const char *name, const char *file)
{
	return read_number("%s", path_of(name, file));
}

long long cgroup_field(const char *name, const char *file, const char *field)
{
	return proc_field(path_of(name, file), field);
}

void cgroup_reclaim(const char *name)
{
	int fd = CHECK_SYS(open(path_of(name, "memory.reclaim"), O_WRONLY));

	/* It says so when there was less to take. */
	CHECK(write(fd, "1G", 2) == 2 || errno == EAGAIN);
	close(fd);
}
