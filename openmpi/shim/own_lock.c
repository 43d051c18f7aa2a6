#include "own_lock.h"

#define EXCLUSIVE (UINT64_C(1) << 63)
/* From regions_lock to region_count, in ompi_osc_rdma_state_t. */
#define TO_SIZE 16

/* It must try, back off and try again, so that no program's own atomics are taken for it. */
enum step { NONE, LOCKED, READ_SIZE, TRIED, BACKED_OFF };

static _Thread_local struct {
    endpoint_t *target;
    uint64_t lock;
    enum step step;
} seen;

static bool follows(enum step step, endpoint_t *target, uint64_t lock)
{
    return seen.step == step && seen.target == target && seen.lock == lock;
}

void sctp_btl_note_compare_swap(endpoint_t *target, uint64_t address, uint64_t expected,
                                uint64_t value)
{
    seen.target = target;
    seen.lock = address;
    seen.step = BTL_VERSION < 330 && 0 == expected && EXCLUSIVE == value ? LOCKED : NONE;
}

void sctp_btl_note_get(endpoint_t *target, uint64_t address, size_t size)
{
    /* A get for ob1 may come between, from the progress that the thread makes while it waits. */
    if (follows(LOCKED, target, address - TO_SIZE) && sizeof(uint64_t) == size) {
        seen.step = READ_SIZE;
    }
}

uint64_t sctp_btl_note_fetch_add(endpoint_t *target, uint64_t address, uint64_t value)
{
    /* So may the release of another lock, from an earlier operation's completion. */
    if (seen.target != target || seen.lock != address) {
        return 0;
    }
    bool is_stuck = BACKED_OFF == seen.step && 1 == value;
    seen.step = READ_SIZE == seen.step && 1 == value        ? TRIED
                : TRIED == seen.step && UINT64_MAX == value ? BACKED_OFF
                                                            : NONE;
    return is_stuck ? EXCLUSIVE : 0;
}
