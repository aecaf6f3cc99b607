/* SPDX-License-Identifier: GPL-2.0 */
/* A second netdev and link, for tests that take them down. */
#ifndef VERBS_SPARE_H
#define VERBS_SPARE_H

#include "selftest.h"

#define SPARE_NETDEV "spare0"
#define SPARE_DEVICE "fer9"

void spare_netdev_add(void);
/* Asks from this very thread, and returns 0 or an errno. */
int spare_link_add(void);
bool spare_link_exists(void);
/* Adds the netdev and the link, and opens the device once it is usable. */
struct device *spare_open(void);
/* Removes whatever is left. For main(), since a failed case cannot. */
void spare_remove(void);

#endif
