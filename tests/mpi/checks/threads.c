/* MPI_THREAD_MULTIPLE. */
#include "support.h"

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

CHECK(threads)
{
    uint8_t memory[THREADS * SLOT];
    on_threads(ring);
    MPI_Win_create(memory, sizeof memory, SLOT, MPI_INFO_NULL, WORLD, &slots);
    MPI_Win_lock_all(0, slots);
    on_threads(put_and_read_back);
    MPI_Win_unlock_all(slots);
    MPI_Win_free(&slots);
}
