#include "support.h"

int rank, ranks, next, previous;
char *program;

static struct check {
    const char *name;
    void (*run)(void);
} checks[64];
static int enrolled;

void enrol(const char *name, void (*run)(void))
{
    if (enrolled == COUNT(checks)) {
        abort();
    }
    checks[enrolled++] = (struct check){name, run};
}

void run_check(const char *name)
{
    int found = 0;
    while (found < enrolled && 0 != strcmp(checks[found].name, name)) {
        found++;
    }
    REQUIRE(found < enrolled);
    checks[found].run();
}

static uint8_t byte_at(uint32_t seed, uint32_t offset)
{
    return ((seed * 40503 + offset + 1) * 2654435761u) >> 24;
}

uint8_t *fill(uint8_t *bytes, int size, uint32_t seed)
{
    for (int i = 0; i < size; i++) {
        bytes[i] = byte_at(seed, i);
    }
    return bytes;
}

bool holds(const uint8_t *bytes, int size, uint32_t seed)
{
    int i = 0;
    while (i < size && bytes[i] == byte_at(seed, i)) {
        i++;
    }
    return i == size;
}

void send_pattern(int size, uint32_t seed, int to, int tag, MPI_Comm comm)
{
    uint8_t *bytes = fill(malloc(size + 1), size, seed);
    MPI_Send(bytes, size, MPI_BYTE, to, tag, comm);
    /* A transport that still needed the buffer would now send zeros. */
    explicit_bzero(bytes, size);
    free(bytes);
}

void expect_pattern(int size, uint32_t seed, int from, int tag, MPI_Comm comm)
{
    uint8_t *bytes = malloc(size + 1);
    MPI_Status status;
    int received;
    MPI_Recv(bytes, size + 1, MPI_BYTE, from, tag, comm, &status);
    MPI_Get_count(&status, MPI_BYTE, &received);
    REQUIRE(received == size && holds(bytes, size, seed));
    free(bytes);
}

void raise_flag(const char *name)
{
    FILE *file = fopen(name, "w");
    REQUIRE(NULL != file && 0 == fclose(file));
}

bool is_raised(const char *name)
{
    return 0 == access(name, F_OK);
}

void await_flag(const char *name)
{
    while (!is_raised(name)) {
        usleep(10000);
    }
}

void exchange(int size, uint32_t seed)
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
