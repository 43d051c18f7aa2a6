/* One-sided operations. */
#include "support.h"

/* `mine` is this rank's MiB of the window, and `there` the displacement of the next rank's. */
static void put_and_get(MPI_Win window, uint8_t *mine, MPI_Aint there)
{
    static const int sizes[] = {1, 5000, 300001, MIB};
    for (int i = 0; i < COUNT(sizes); i++) {
        int size = sizes[i], offset = MIB - size;
        uint8_t *out = fill(malloc(size), size, i + rank), *back = calloc(size, 1);
        MPI_Win_fence(0, window);
        MPI_Put(out, size, MPI_BYTE, next, there + offset, size, MPI_BYTE, window);
        MPI_Win_fence(0, window);
        REQUIRE(holds(mine + offset, size, i + previous));
        MPI_Get(back, size, MPI_BYTE, next, there + offset, size, MPI_BYTE, window);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
        REQUIRE(holds(back, size, i + rank));
        free(out);
        free(back);
    }
}

CHECK(one_sided)
{
    uint8_t *created = malloc(MIB), *allocated;
    MPI_Win window;
    MPI_Win_create(created, MIB, 1, MPI_INFO_NULL, WORLD, &window);
    put_and_get(window, created, 0);
    MPI_Win_free(&window);
    free(created);
    MPI_Win_allocate(MIB, 1, MPI_INFO_NULL, WORLD, &allocated, &window);
    put_and_get(window, allocated, 0);
    MPI_Win_free(&window);
}

CHECK(dynamic_window)
{
    uint8_t *attached = malloc(MIB);
    MPI_Win window;
    MPI_Aint here, there;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    MPI_Win_attach(window, attached, MIB);
    MPI_Get_address(attached, &here);
    MPI_Sendrecv(&here, 1, MPI_AINT, previous, 0, &there, 1, MPI_AINT, next, 0, WORLD,
                 MPI_STATUS_IGNORE);
    put_and_get(window, attached, there);
    MPI_Win_detach(window, attached);
    MPI_Win_free(&window);
    free(attached);
}

/* Each rank draws tickets from two counters of the last rank, by addition and by compare-and-swap.
 * A lost or repeated update changes the sum of the tickets. */
CHECK(atomics)
{
    const int each = 10;
    int64_t counters[2] = {0, 0}, sums[2] = {0, 0}, one = 1, all = each * ranks;
    int owner = ranks - 1;
    MPI_Win window;
    MPI_Win_create(counters, sizeof counters, sizeof *counters, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(0, window);
    for (int64_t i = 0, guess = 0; i < each; i++) {
        int64_t ticket, found = guess;
        MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, owner, 0, MPI_SUM, window);
        do {
            guess = found;
            int64_t after = guess + 1;
            MPI_Compare_and_swap(&after, &guess, &found, MPI_INT64_T, owner, 1, window);
            MPI_Win_flush(owner, window);
        } while (found != guess);
        sums[0] += ticket;
        sums[1] += guess++;
    }
    MPI_Win_unlock_all(window);
    MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_INT64_T, MPI_SUM, WORLD);
    MPI_Win_free(&window);
    REQUIRE(sums[0] == all * (all - 1) / 2 && sums[1] == sums[0]);
    REQUIRE(rank != owner || (counters[0] == all && counters[1] == all));
}

/* osc/rdma releases its lock on a target from a completion, and polls there if it is out of buffer
 * space: which it is until other completions have run. */
CHECK(accumulate)
{
    enum { ROUNDS = 300, LENGTH = 64 };
    double ones[LENGTH], sums[LENGTH] = {0};
    MPI_Win window;
    for (int i = 0; i < LENGTH; i++) {
        ones[i] = 1;
    }
    MPI_Win_create(sums, sizeof sums, sizeof *sums, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    for (int i = 0; i < ROUNDS * ranks; i++) {
        MPI_Accumulate(ones, LENGTH, MPI_DOUBLE, i % ranks, 0, LENGTH, MPI_DOUBLE, MPI_SUM, window);
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_free(&window);
    for (int i = 0; i < LENGTH; i++) {
        REQUIRE(sums[i] == ROUNDS * ranks);
    }
}

/* The window is narrower than the word that osc/rdma swaps, and its neighbours must not change. */
CHECK(narrow_window)
{
    _Alignas(8) int cells[4] = {7, 0, 0, 7};
    int one = 1, before;
    for (int *cell = &cells[1]; cell <= &cells[2]; cell++) {
        MPI_Win window;
        MPI_Win_create(cell, sizeof *cell, 1, MPI_INFO_NULL, WORLD, &window);
        MPI_Win_lock_all(0, window);
        MPI_Fetch_and_op(&one, &before, MPI_INT, ranks - 1, 0, MPI_SUM, window);
        MPI_Win_unlock_all(window);
        MPI_Win_free(&window);
        REQUIRE(before < ranks && *cell == (rank == ranks - 1 ? ranks : 0));
    }
    REQUIRE(7 == cells[0] && 7 == cells[3]);
}

/* More than osc/rdma allows. */
CHECK(many_attachments)
{
    enum { PIECES = 100, APART = 1 << 16 };
    char *memory = malloc(PIECES * APART);
    MPI_Win window;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    for (int i = 0; i < PIECES; i++) {
        MPI_Win_attach(window, memory + i * APART, 8);
    }
    for (int i = 0; i < PIECES; i++) {
        MPI_Win_detach(window, memory + i * APART);
    }
    MPI_Win_free(&window);
    free(memory);
}

/* The first rank of the second node computes until rank 0 has put to the last rank. */
CHECK(sleeping_leader)
{
    long *cell, value = 42;
    MPI_Win window;
    MPI_Win_allocate(sizeof value, sizeof value, MPI_INFO_NULL, WORLD, &cell, &window);
    MPI_Barrier(WORLD);
    if (ranks / 2 == rank) {
        raise_flag("leader-asleep");
        await_flag("put");
    } else if (0 == rank) {
        /* The leader may need us in order to leave the barrier. */
        for (int found; !is_raised("leader-asleep");) {
            MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, MPI_STATUS_IGNORE);
        }
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, ranks - 1, 0, window);
        MPI_Put(&value, 1, MPI_LONG, ranks - 1, 0, 1, MPI_LONG, window);
        MPI_Win_unlock(ranks - 1, window);
        raise_flag("put");
    }
    MPI_Barrier(WORLD);
    REQUIRE(rank != ranks - 1 || value == *cell);
    MPI_Win_free(&window);
}

static long tcp_segments_sent(void)
{
    FILE *file = fopen("/proc/net/snmp", "r");
    char line[1024];
    long sent = -1;
    while (NULL != file && NULL != fgets(line, sizeof line, file)) {
        sscanf(line, "Tcp: %*d %*d %*d %*d %*d %*d %*d %*d %*d %*d %ld", &sent);
    }
    REQUIRE(sent >= 0 && 0 == fclose(file));
    return sent;
}

/* For two nodes and TCP. The kernel's count shows that neither puts nor replies go one by one. */
CHECK(small_puts)
{
    enum { PUTS = 3000 };
    static int out[PUTS], in[PUTS];
    MPI_Win window;
    MPI_Win_create(in, sizeof in, sizeof *in, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    long before = tcp_segments_sent();
    for (int i = 0; 0 == rank && i < PUTS; i++) {
        out[i] = i + 1;
        MPI_Put(&out[i], 1, MPI_INT, ranks - 1, i, 1, MPI_INT, window);
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    REQUIRE(tcp_segments_sent() - before < PUTS / 5);
    for (int i = 0; ranks - 1 == rank && i < PUTS; i++) {
        REQUIRE(in[i] == i + 1);
    }
    MPI_Win_free(&window);
}
