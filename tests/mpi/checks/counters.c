/* The component's MPI_T variables. */
#include "support.h"

static MPI_T_pvar_session session;

static MPI_T_pvar_handle watch(const char *name, int class)
{
    MPI_T_pvar_handle handle;
    int index, count;
    REQUIRE(MPI_SUCCESS == MPI_T_pvar_get_index(name, class, &index));
    REQUIRE(MPI_SUCCESS == MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    return handle;
}

static unsigned long long value_of(MPI_T_pvar_handle handle)
{
    unsigned long long value;
    REQUIRE(MPI_SUCCESS == MPI_T_pvar_read(session, handle, &value));
    return value;
}

/* For two ranks. */
CHECK(counters)
{
    MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle sctp = watch("btl_sctp_sctp_peers", MPI_T_PVAR_CLASS_LEVEL),
                      tcp = watch("btl_sctp_tcp_peers", MPI_T_PVAR_CLASS_LEVEL),
                      sent = watch("btl_sctp_bytes_sent", MPI_T_PVAR_CLASS_COUNTER),
                      received = watch("btl_sctp_bytes_received", MPI_T_PVAR_CLASS_COUNTER),
                      on_link = watch("btl_sctp_link_bytes_sent_lo", MPI_T_PVAR_CLASS_COUNTER),
                      reconnects = watch("btl_sctp_reconnects", MPI_T_PVAR_CLASS_COUNTER);
    (0 == rank ? send_pattern : expect_pattern)(MIB, 0, 1 - rank, 0, WORLD);
    REQUIRE(value_of(0 == rank ? sent : received) / MIB == 1);
    REQUIRE(value_of(0 == rank ? received : sent) < MIB / 100);
    REQUIRE(0 != rank || NULL != getenv("NODES") || value_of(on_link) / MIB == 1);
    REQUIRE(1 == value_of(sctp) + value_of(tcp) && 0 == value_of(reconnects));
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
}
