/* pingpong SIZE ROUNDS: two ranks exchange a checked message with MPI_Send and MPI_Recv, and rank 0
 * prints the median half round trip. Under GUEST_ICOUNT=1 its nanoseconds are instructions. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define WARM_UP 20

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static int ascending(const void *a, const void *b)
{
    return (*(const long *) a > *(const long *) b) - (*(const long *) a < *(const long *) b);
}

int main(int argc, char **argv)
{
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int size = 3 == argc ? atoi(argv[1]) : -1, rounds = 3 == argc ? atoi(argv[2]) : 0;
    if (2 != ranks || size < 0 || rounds < 1) {
        fputs("usage: mpirun -n 2 pingpong SIZE ROUNDS\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }

    char *out = malloc(size + 1), *in = malloc(size + 1);
    long *halves = malloc(rounds * sizeof *halves);
    for (int round = -WARM_UP; round < rounds; round++) {
        if (1 == rank) {
            MPI_Recv(in, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Send(in, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
            continue;
        }
        memset(out, round, size);
        long start = now_ns();
        MPI_Send(out, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(in, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        halves[round < 0 ? 0 : round] = (now_ns() - start) / 2;
        if (0 != memcmp(in, out, size)) {
            fprintf(stderr, "pingpong: round %d came back changed\n", round);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
    if (0 == rank) {
        qsort(halves, rounds, sizeof *halves, ascending);
        printf("{\"size\":%d,\"half_rtt_ns\":%ld}\n", size, halves[rounds / 2]);
    }
    MPI_Finalize();
    return 0;
}
