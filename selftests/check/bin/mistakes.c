// SPDX-License-Identifier: GPL-2.0
/* "mistakes" lists its programs, and "mistakes NUMBER bug|twin" runs one. Some bugs hang. */
#include <stdlib.h>
#include <string.h>

#include "mistakes.h"

int main(int argc, char **argv)
{
	const struct program *lists[] = {
		request_mistakes, teardown_mistakes, event_mistakes, cm_mistakes,
		extended_mistakes, xrc_mistakes, offload_mistakes, stock_mistakes,
	};
	int number = 0;

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		if ((lists[i] == xrc_mistakes || lists[i] == offload_mistakes) && !own_provider())
			continue;
		if (lists[i] == stock_mistakes && own_provider())
			continue;
		for (const struct program *it = lists[i]; it->name; it++, number++) {
			struct scene scene = { .bug = argc == 3 && !strcmp(argv[2], "bug") };

			if (argc != 3) {
				printf("%s: %s\n", it->rule, it->name);
			} else if (number == atoi(argv[1])) {
				if (lists[i] != cm_mistakes)
					scene = scene_new(device_open(), it->type, 256, scene.bug);
				it->run(&scene);
				return 0;
			}
		}
	}
	return argc == 3;
}
