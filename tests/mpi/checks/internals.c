/* What no MPI call can stage, staged through Open MPI's own tables. */
#include "support.h"

#include <sys/mman.h>

#include "opal_config.h"

#include "opal/mca/btl/btl.h"
#include "opal/runtime/opal_progress.h"

/* ob1's MATCH header. */
static mca_btl_active_message_callback_t *const match =
    &mca_btl_base_active_message_trigger[MCA_BTL_TAG_PML + 1];
static mca_btl_base_module_recv_cb_fn_t receive_match;
static int matches;
enum { MESSAGES = 8 };

#if BTL_VERSION >= 330
static void receive_and_poll(mca_btl_base_module_t *module,
                             const mca_btl_base_receive_descriptor_t *descriptor)
{
    receive_match(module, descriptor);
#else
static void receive_and_poll(mca_btl_base_module_t *module, mca_btl_base_tag_t tag,
                             mca_btl_base_descriptor_t *descriptor, void *data)
{
    receive_match(module, tag, descriptor, data);
#endif
    for (matches++; matches < MESSAGES;) {
        opal_progress();
    }
}

/* For two ranks that are not connected yet: the messages then wait, and leave as one batch. The
 * upcall of each polls for the last. */
CHECK(polling_upcall)
{
    if (0 == rank) {
        uint8_t bytes[MESSAGES][8];
        MPI_Request requests[MESSAGES];
        await_flag("hooked");
        for (int i = 0; i < MESSAGES; i++) {
            MPI_Isend(fill(bytes[i], 8, i), 8, MPI_BYTE, 1, 0, WORLD, &requests[i]);
        }
        MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
        /* A further message would end the wait too. */
        await_flag("every-one-received");
        return;
    }
    receive_match = match->cbfunc;
    match->cbfunc = receive_and_poll;
    raise_flag("hooked");
    for (int i = 0; i < MESSAGES; i++) {
        expect_pattern(8, i, 0, 0, WORLD);
    }
    match->cbfunc = receive_match;
    REQUIRE(MESSAGES == matches);
    raise_flag("every-one-received");
}

#if BTL_VERSION >= 330
#include "opal/mca/accelerator/accelerator.h"

/* A mock GPU. Touching `device` faults; its bytes are really in `behind`. */
static uint8_t *device, behind[MIB];

static void *translate(const void *address)
{
    size_t offset = (uintptr_t) address - (uintptr_t) device;
    return offset < MIB ? behind + offset : (void *) address;
}

static int check_address(const void *address, int *id, uint64_t *flags)
{
    *id = 0;
    *flags = 0;
    return translate(address) != address;
}

static int copy(int, int, void *to, const void *from, size_t size, opal_accelerator_transfer_type_t)
{
    memmove(translate(to), translate(from), size);
    return OPAL_SUCCESS;
}

/* For two ranks. Rank 0's buffer is on the device, and rank 1's is not. */
CHECK(gpu)
{
    static const int sizes[] = {8, 30000, MIB};
    opal_accelerator_base_module_t real = opal_accelerator;
    uint8_t *shown = malloc(MIB);
    MPI_Win window;
    device = mmap(NULL, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    opal_accelerator.check_addr = check_address;
    opal_accelerator.mem_copy = opal_accelerator.mem_move = copy;
    for (int i = 0; i < COUNT(sizes); i++) {
        if (0 == rank) {
            fill(behind, sizes[i], i);
            MPI_Send(device, sizes[i], MPI_BYTE, 1, 0, WORLD);
            MPI_Recv(device, sizes[i], MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
            REQUIRE(holds(behind, sizes[i], i + 10));
        } else {
            expect_pattern(sizes[i], i, 0, 0, WORLD);
            send_pattern(sizes[i], i + 10, 0, 0, WORLD);
        }
    }
    MPI_Win_create(shown, MIB, 1, MPI_INFO_NULL, WORLD, &window);
    if (0 == rank) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
        fill(behind, MIB, 20);
        MPI_Put(device, MIB, MPI_BYTE, 1, 0, MIB, MPI_BYTE, window);
        MPI_Win_flush(1, window);
        memset(behind, 0, MIB);
        MPI_Get(device, MIB, MPI_BYTE, 1, 0, MIB, MPI_BYTE, window);
        MPI_Win_unlock(1, window);
        REQUIRE(holds(behind, MIB, 20));
    }
    MPI_Win_free(&window);
    opal_accelerator = real;
    munmap(device, MIB);
    free(shown);
}
#endif
