/* Under ULFM, the last rank dies while each of the others has a message on its way to it. They must
 * be told, and go on without it for longer than the peer_timeout that tests/mpi/run sets. */
#include <mpi.h>

#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    static char data[1 << 20];
    int rank, ranks, class, count;
    MPI_Comm survivors;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_BYTE, data, 1, MPI_BYTE, MPI_COMM_WORLD);
    if (ranks - 1 == rank) {
        usleep(500000);
        raise(SIGKILL);
    }
    /* More than the sockets hold, so that some are still ours to complete. */
    int error = MPI_SUCCESS;
    while (MPI_SUCCESS == error) {
        error = MPI_Send(data, rank % 2 ? sizeof data : 60000, MPI_BYTE, ranks - 1, 0, MPI_COMM_WORLD);
    }
    MPI_Error_class(error, &class);
    MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors);
    MPI_Comm_set_errhandler(survivors, MPI_ERRORS_ARE_FATAL);
    for (int i = 0; i < 25; i++) {
        usleep(100000);
        MPI_Allreduce(&(int){1}, &count, 1, MPI_INT, MPI_SUM, survivors);
    }
    if (0 == rank) {
        printf("%d survivors, error class %s\n", count,
               MPIX_ERR_PROC_FAILED == class ? "PROC_FAILED" : "other");
    }
    MPI_Finalize();
    return 0;
}
