/* small-operations: on two ranks, times four kinds of one-sided work within a fence, checks the
 * window, and prints the best of several rounds of each in microseconds. */
#include <mpi.h>
#include <stdio.h>

enum { INTS = 1 << 18, SMALL = 3000, STRIDED = 20000, ROUNDS = 5 };
enum work { PUTS, ACCUMULATES, STRIDED_ACCUMULATE, LARGE_ACCUMULATE, WORKS };

static int ones[INTS], shown[INTS];
static MPI_Datatype every_second;
static MPI_Win window;

static void perform(enum work work)
{
    for (int i = 0; PUTS == work && i < SMALL; i++) {
        MPI_Put(ones, 1, MPI_INT, 1, i, 1, MPI_INT, window);
    }
    for (int i = 0; ACCUMULATES == work && i < SMALL; i++) {
        MPI_Accumulate(ones, 1, MPI_INT, 1, i, 1, MPI_INT, MPI_SUM, window);
    }
    if (STRIDED_ACCUMULATE == work) {
        MPI_Accumulate(ones, STRIDED, MPI_INT, 1, 0, 1, every_second, MPI_SUM, window);
    } else if (LARGE_ACCUMULATE == work) {
        MPI_Accumulate(ones, INTS, MPI_INT, 1, 0, INTS, MPI_INT, MPI_SUM, window);
    }
}

static int expected_at(int i)
{
    return (i < SMALL) * (1 + ROUNDS) + (i < 2 * STRIDED && 0 == i % 2) * ROUNDS + ROUNDS;
}

int main(int argc, char **argv)
{
    int rank;
    double best[WORKS];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Type_vector(STRIDED, 1, 2, MPI_INT, &every_second);
    MPI_Type_commit(&every_second);
    MPI_Win_create(shown, sizeof shown, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (int i = 0; i < INTS; i++) {
        ones[i] = 1;
    }
    for (int run = 0; run < WORKS * ROUNDS; run++) {
        enum work work = run / ROUNDS;
        MPI_Win_fence(0, window);
        double start = MPI_Wtime();
        if (0 == rank) {
            perform(work);
        }
        MPI_Win_fence(0, window);
        double took = (MPI_Wtime() - start) * 1e6;
        best[work] = 0 == run % ROUNDS || took < best[work] ? took : best[work];
    }
    MPI_Win_free(&window);
    for (int i = 0; 1 == rank && i < INTS; i++) {
        if (shown[i] != expected_at(i)) {
            fprintf(stderr, "small-operations: int %d is %d\n", i, shown[i]);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
    if (0 == rank) {
        printf("{\"3,000 puts\":%f,\"3,000 accumulates\":%f,\"A strided accumulate\":%f,"
               "\"An accumulate of 1 MiB\":%f}\n",
               best[PUTS], best[ACCUMULATES], best[STRIDED_ACCUMULATE], best[LARGE_ACCUMULATE]);
    }
    MPI_Finalize();
    return 0;
}
