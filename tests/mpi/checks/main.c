/* checks FOLDER CHECK...: runs the named checks on two or more ranks, which share an empty FOLDER.
 * Rank 0 prints "CHECK ok" after each; a wrong byte aborts the job. It asks for
 * MPI_THREAD_MULTIPLE only if `threads` is named. */
#include "support.h"

int main(int argc, char **argv)
{
    int wanted = MPI_THREAD_SINGLE, level;
    for (int i = 2; i < argc; i++) {
        wanted = 0 == strcmp(argv[i], "threads") ? MPI_THREAD_MULTIPLE : wanted;
    }
    MPI_Init_thread(&argc, &argv, wanted, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    next = (rank + 1) % ranks;
    previous = (rank + ranks - 1) % ranks;
    program = realpath(argv[0], NULL);
    REQUIRE(level >= wanted && ranks > 1 && argc > 2 && 0 == chdir(argv[1]));
    for (int i = 2; i < argc; i++) {
        run_check(argv[i]);
        MPI_Barrier(WORLD);
        if (0 == rank) {
            printf("%s ok\n", argv[i]);
            fflush(stdout);
        }
    }
    MPI_Finalize();
    return 0;
}
