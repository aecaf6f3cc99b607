// SPDX-License-Identifier: GPL-2.0
/* An MPI program whose ranks check every byte from every other: all-to-all ROUNDS SIZE... */

#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static uint8_t pattern(int from, int to, int round, size_t at)
{
	return (uint32_t)((at + from * 7919 + to * 104729 + round * 31) * 2654435761u) >> 24;
}

static void exchange(int rank, int ranks, int round, size_t size)
{
	uint8_t *out = malloc(ranks * size), *in = calloc(ranks, size);

	if (!out || !in)
		MPI_Abort(MPI_COMM_WORLD, 2);
	for (size_t at = 0; at < ranks * size; at++)
		out[at] = pattern(rank, at / size, round, at % size);
	MPI_Alltoall(out, size, MPI_BYTE, in, size, MPI_BYTE, MPI_COMM_WORLD);
	for (size_t at = 0; at < ranks * size; at++) {
		if (in[at] != pattern(at / size, rank, round, at % size)) {
			printf("rank %d: byte %zu of %zu is wrong\n", rank, at, ranks * size);
			MPI_Abort(MPI_COMM_WORLD, 1);
		}
	}
	free(out);
	free(in);
}

int main(int argc, char **argv)
{
	char host[MPI_MAX_PROCESSOR_NAME];
	int rank, ranks, length;
	size_t total = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	MPI_Get_processor_name(host, &length);
	for (int word = 2; word < argc; word++) {
		size_t size = strtoul(argv[word], NULL, 10);

		for (int round = 0; round < atoi(argv[1]); round++) {
			exchange(rank, ranks, round, size);
			total += (ranks - 1) * size;
		}
	}
	printf("rank %d on %s verified %zu bytes\n", rank, host, total);
	return MPI_Finalize();
}
