/* What the checks share. */
#ifndef CHECKS_SUPPORT_H
#define CHECKS_SUPPORT_H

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

/* Defines a check, which the command line can then name. */
#define CHECK(name)                                                                                \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void enrol_##name(void) { enrol(#name, name); }            \
    static void name(void)

extern int rank, ranks, next, previous;
extern char *program;

void enrol(const char *name, void (*run)(void));
void run_check(const char *name);

uint8_t *fill(uint8_t *bytes, int size, uint32_t seed);
bool holds(const uint8_t *bytes, int size, uint32_t seed);
void send_pattern(int size, uint32_t seed, int to, int tag, MPI_Comm comm);
void expect_pattern(int size, uint32_t seed, int from, int tag, MPI_Comm comm);
/* An all-to-all of `size` bytes for each pair. */
void exchange(int size, uint32_t seed);

/* Files let ranks, and the script that runs them, signal each other without calling MPI. */
void raise_flag(const char *name);
bool is_raised(const char *name);
void await_flag(const char *name);

#endif
