/* checks FOLDER CHECK...: runs the named checks on two or more ranks, which share an empty FOLDER.
 * Rank 0 prints "CHECK ok" after each; a wrong byte aborts the job. */
#include <mpi.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define COUNT(array) ((int) (sizeof(array) / sizeof *(array)))
#define MIB (1 << 20)
#define REQUIRE(truth)                                                                             \
    do {                                                                                           \
        if (!(truth)) {                                                                            \
            fprintf(stderr, "rank %d, line %d: not true: %s\n", rank, __LINE__, #truth);           \
            MPI_Abort(WORLD, 1);                                                                   \
        }                                                                                          \
    } while (0)

static int rank, ranks, next, previous;
static char *program;

static uint8_t byte_at(uint32_t seed, uint32_t offset)
{
    return ((seed * 40503 + offset + 1) * 2654435761u) >> 24;
}

static uint8_t *fill(uint8_t *bytes, int size, uint32_t seed)
{
    for (int i = 0; i < size; i++) {
        bytes[i] = byte_at(seed, i);
    }
    return bytes;
}

static bool holds(const uint8_t *bytes, int size, uint32_t seed)
{
    int i = 0;
    while (i < size && bytes[i] == byte_at(seed, i)) {
        i++;
    }
    return i == size;
}

static void send_pattern(int size, uint32_t seed, int to, int tag, MPI_Comm comm)
{
    uint8_t *bytes = fill(malloc(size + 1), size, seed);
    MPI_Send(bytes, size, MPI_BYTE, to, tag, comm);
    /* A transport that still needed the buffer would now send zeros. */
    explicit_bzero(bytes, size);
    free(bytes);
}

static void expect_pattern(int size, uint32_t seed, int from, int tag, MPI_Comm comm)
{
    uint8_t *bytes = malloc(size + 1);
    MPI_Status status;
    int received;
    MPI_Recv(bytes, size + 1, MPI_BYTE, from, tag, comm, &status);
    MPI_Get_count(&status, MPI_BYTE, &received);
    REQUIRE(received == size && holds(bytes, size, seed));
    free(bytes);
}

/* Files let ranks, and the script that runs them, signal each other without calling MPI. */
static void raise_flag(const char *name)
{
    FILE *file = fopen(name, "w");
    REQUIRE(NULL != file && 0 == fclose(file));
}

static bool is_raised(const char *name)
{
    return 0 == access(name, F_OK);
}

static void exchange(int size, uint32_t seed)
{
    uint8_t *out = malloc(ranks * size + 1), *in = calloc(ranks * size + 1, 1);
    for (int peer = 0; peer < ranks; peer++) {
        fill(out + peer * size, size, seed + rank * ranks + peer);
    }
    MPI_Alltoall(out, size, MPI_BYTE, in, size, MPI_BYTE, WORLD);
    for (int peer = 0; peer < ranks; peer++) {
        REQUIRE(holds(in + peer * size, size, seed + peer * ranks + rank));
    }
    free(out);
    free(in);
}

static void all_to_all(void)
{
    /* Around the limits of sendi, an SCTP record, eager_limit and max_send_size. */
    static const int sizes[] = {0, 1, 256, 257, 4096, 60000, 65480, 65481, 131072, 200000, MIB + 1};
    for (int i = 0; i < COUNT(sizes); i++) {
        exchange(sizes[i], i);
    }
}

static void to_self(void)
{
    send_pattern(8, rank, rank, 0, WORLD);
    expect_pattern(8, rank, rank, 0, WORLD);
}

/* Every second int goes to every third, then to each, and then each goes to every third. */
static void strided(void)
{
    static const int counts[] = {3, 1000, 150000}, strides[][2] = {{2, 3}, {2, 1}, {1, 3}};
    for (int run = 0; run < COUNT(counts) * COUNT(strides); run++) {
        int count = counts[run / COUNT(strides)];
        const int *stride = strides[run % COUNT(strides)];
        int *out = malloc(3 * count * sizeof(int)), *in = calloc(3 * count, sizeof(int));
        MPI_Datatype types[2];
        for (int side = 0; side < 2; side++) {
            MPI_Type_vector(count, 1, stride[side], MPI_INT, &types[side]);
            MPI_Type_commit(&types[side]);
        }
        for (int i = 0; i < 3 * count; i++) {
            out[i] = i * ranks + rank + 1;
        }
        MPI_Sendrecv(out, 1, types[0], next, 0, in, 1, types[1], previous, 0, WORLD,
                     MPI_STATUS_IGNORE);
        for (int i = 0; i < count * stride[1]; i++) {
            int source = i / stride[1] * stride[0];
            REQUIRE(in[i] == (i % stride[1] ? 0 : source * ranks + previous + 1));
        }
        MPI_Type_free(&types[0]);
        MPI_Type_free(&types[1]);
        free(out);
        free(in);
    }
}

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

static void one_sided(void)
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

/* For one node only: between nodes, the osc/rdma of Open MPI 4.1 waits for a lock that it holds. */
static void dynamic_window(void)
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
static void atomics(void)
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
static void accumulate(void)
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

static void *ring(void *thread)
{
    static const int sizes[] = {8, 3000, 0, 100000, 200};
    int tag = (int) (intptr_t) thread;
    for (int i = 0; i < 3 * COUNT(sizes); i++) {
        int size = sizes[(i + tag) % COUNT(sizes)];
        for (int turn = 0; turn < 2; turn++) {
            if (turn == rank % 2) {
                send_pattern(size, 100 * i + 10 * tag + rank, next, tag, WORLD);
            } else {
                expect_pattern(size, 100 * i + 10 * tag + previous, previous, tag, WORLD);
            }
        }
    }
    return NULL;
}

enum { THREADS = 4, SLOT = 5000 };
static MPI_Win slots;

static void *put_and_read_back(void *thread)
{
    int slot = (int) (intptr_t) thread;
    uint8_t out[SLOT], back[SLOT];
    for (int i = 0; i < 5; i++) {
        fill(out, SLOT, 100 * i + 10 * slot + rank);
        MPI_Put(out, SLOT, MPI_BYTE, next, slot, SLOT, MPI_BYTE, slots);
        MPI_Win_flush(next, slots);
        MPI_Get(back, SLOT, MPI_BYTE, next, slot, SLOT, MPI_BYTE, slots);
        MPI_Win_flush(next, slots);
        REQUIRE(0 == memcmp(out, back, SLOT));
    }
    return NULL;
}

static void on_threads(void *(*work)(void *thread))
{
    pthread_t workers[THREADS];
    for (intptr_t i = 0; i < THREADS; i++) {
        REQUIRE(0 == pthread_create(&workers[i], NULL, work, (void *) i));
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i], NULL);
    }
}

static void threads(void)
{
    uint8_t memory[THREADS * SLOT];
    on_threads(ring);
    MPI_Win_create(memory, sizeof memory, SLOT, MPI_INFO_NULL, WORLD, &slots);
    MPI_Win_lock_all(0, slots);
    on_threads(put_and_read_back);
    MPI_Win_unlock_all(slots);
    MPI_Win_free(&slots);
}

/* More than the queue and the window hold, in both directions at once. */
static void flood(void)
{
    enum { MESSAGES = 250, SIZE = 40000 };
    uint8_t *out = malloc(MESSAGES * SIZE);
    MPI_Request requests[MESSAGES];
    if (rank < 2) {
        for (int i = 0; i < MESSAGES; i++) {
            uint8_t *bytes = fill(out + i * SIZE, SIZE, i);
            MPI_Isend(bytes, SIZE, MPI_BYTE, 1 - rank, 0, WORLD, &requests[i]);
        }
        for (int i = 0; i < MESSAGES; i++) {
            expect_pattern(SIZE, i, 1 - rank, 0, WORLD);
        }
        MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    }
    free(out);
}

/* The last rank sleeps for three times the peer_timeout that tests/mpi/run sets. */
static void sleeper(void)
{
    if (rank < ranks - 1) {
        send_pattern(8, rank, ranks - 1, 0, WORLD);
        send_pattern(MIB, rank, ranks - 1, 0, WORLD);
        return;
    }
    sleep(3);
    for (int from = 0; from < ranks - 1; from++) {
        expect_pattern(8, from, from, 0, WORLD);
        expect_pattern(MIB, from, from, 0, WORLD);
    }
}

/* Once its call has returned, neither rank calls MPI until the other's has returned too. The
 * receiver starts late, so that the long runs fill the socket. */
static void hand_off(void)
{
    static const int runs[][2] = {{1, 8}, {1, 30000}, {1, MIB}, {500, 200}, {100, 60000}};
    for (int run = 0; run < COUNT(runs); run++) {
        int messages = runs[run][0], size = runs[run][1];
        char flags[2][32];
        sprintf(flags[0], "sent-%d", run);
        sprintf(flags[1], "received-%d", run);
        if (0 != rank && ranks - 1 != rank) {
            continue;
        }
        usleep(0 == rank ? 0 : 200000);
        for (int i = 0; i < messages; i++) {
            (0 == rank ? send_pattern : expect_pattern)(size, i, ranks - 1 - rank, 0, WORLD);
        }
        raise_flag(flags[0 != rank]);
        while (!is_raised(flags[0 == rank])) {
            usleep(10000);
        }
    }
}

/* The parents go on after the children have finalized, for longer than peer_timeout. */
static void spawn(void)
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

static void child(void)
{
    MPI_Comm parents;
    MPI_Comm_get_parent(&parents);
    expect_pattern(MIB, rank, rank, 0, parents);
    send_pattern(100, rank, rank, 0, parents);
    MPI_Comm_disconnect(&parents);
}

/* Raises "running" once all are connected, and goes on until three rounds after "harmed". */
static void endure(void)
{
    for (int round = 0, left = 3; left > 0; round++) {
        exchange(100, round);
        exchange(70000, round);
        if (0 == rank && 1 == round) {
            raise_flag("running");
        }
        left -= is_raised("harmed");
        MPI_Bcast(&left, 1, MPI_INT, 0, WORLD);
    }
}

#define CHECK(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} checks[] = {
    CHECK(all_to_all), CHECK(to_self), CHECK(strided), CHECK(one_sided), CHECK(dynamic_window),
    CHECK(atomics),    CHECK(threads), CHECK(flood),   CHECK(sleeper),   CHECK(hand_off),
    CHECK(spawn),      CHECK(child),   CHECK(endure),  CHECK(accumulate),
};

int main(int argc, char **argv)
{
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    next = (rank + 1) % ranks;
    previous = (rank + ranks - 1) % ranks;
    program = realpath(argv[0], NULL);
    REQUIRE(MPI_THREAD_MULTIPLE == level && ranks > 1 && argc > 2 && 0 == chdir(argv[1]));
    for (int i = 2; i < argc; i++) {
        int found = 0;
        while (found < COUNT(checks) && 0 != strcmp(checks[found].name, argv[i])) {
            found++;
        }
        REQUIRE(found < COUNT(checks));
        checks[found].run();
        MPI_Barrier(WORLD);
        if (0 == rank) {
            printf("%s ok\n", argv[i]);
            fflush(stdout);
        }
    }
    MPI_Finalize();
    return 0;
}
