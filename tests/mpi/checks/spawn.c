/* Jobs that end at different times. */
#include "support.h"

/* The parents go on after the children have finalized, for longer than peer_timeout. */
CHECK(spawn)
{
    MPI_Comm children;
    char *arguments[] = {".", "child", NULL};
    MPI_Comm_spawn(program, arguments, ranks, MPI_INFO_NULL, 0, WORLD, &children,
                   MPI_ERRCODES_IGNORE);
    send_pattern(MIB, rank, rank, 0, children);
    expect_pattern(100, rank, rank, 0, children);
    MPI_Comm_disconnect(&children);
    sleep(7);
    for (int i = 0; i < 30; i++) {
        usleep(100000);
        MPI_Barrier(WORLD);
    }
}

CHECK(child)
{
    MPI_Comm parents;
    MPI_Comm_get_parent(&parents);
    expect_pattern(MIB, rank, rank, 0, parents);
    send_pattern(100, rank, rank, 0, parents);
    MPI_Comm_disconnect(&parents);
}

/* Each child ends while its parent, with messages to it unacknowledged, calls MPI now and then. */
CHECK(short_lived_children)
{
    char *arguments[] = {".", "listen_and_leave", NULL};
    for (int round = 0; round < 2; round++) {
        MPI_Comm children;
        MPI_Comm_spawn(program, arguments, ranks, MPI_INFO_NULL, 0, WORLD, &children,
                       MPI_ERRCODES_IGNORE);
        send_pattern(8, rank, rank, 0, children);
        MPI_Comm_disconnect(&children);
        for (int i = 0; i < 5; i++) {
            usleep(100000);
            MPI_Barrier(WORLD);
        }
    }
}

CHECK(listen_and_leave)
{
    MPI_Comm parents;
    MPI_Comm_get_parent(&parents);
    expect_pattern(8, rank, rank, 0, parents);
    MPI_Comm_disconnect(&parents);
}
