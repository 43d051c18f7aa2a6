#include "peers.h"

#include "engine.h"
#include "output.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#if BTL_VERSION >= 330
#include "opal/mca/pmix/pmix-internal.h"
#define EVERYWHERE PMIX_GLOBAL
#else
#include "opal/mca/pmix/pmix.h"
#define EVERYWHERE OPAL_PMIX_GLOBAL
#endif

#define CARD_ENTRY "btl.sctp.card"
#define KEY_ENTRY "btl.sctp.key"

typedef struct {
    uint8_t bytes[32];
} job_key_t;

static job_key_t job_key;
static bool have_key;

static void post(char *entry, const void *data, size_t size)
{
    int status;
    OPAL_MODEX_SEND_STRING(status, EVERYWHERE, entry, (void *) data, size);
    if (OPAL_SUCCESS != status) {
        sctp_btl_shim_fail("cannot publish through the modex");
    }
}

/* NULL if that process posted no such entry. The caller frees it. */
static uint8_t *look_up(char *entry, opal_process_name_t name, size_t *size)
{
    int status;
    uint8_t *data = NULL;
    OPAL_MODEX_RECV_STRING(status, entry, &name, &data, size);
    return OPAL_SUCCESS == status ? data : NULL;
}

static bool look_up_key(opal_jobid_t job, job_key_t *key)
{
    size_t size = 0;
    uint8_t *data = look_up(KEY_ENTRY, (opal_process_name_t){.jobid = job, .vpid = 0}, &size);
    bool found = NULL != data && sizeof *key == size;
    if (found) {
        memcpy(key, data, size);
    }
    free(data);
    return found;
}

/* Whether this job was spawned. If so, the parent's job is made known to the modex. */
static bool find_parent(opal_process_name_t *parent)
{
#if BTL_VERSION >= 330
    pmix_value_t *value = NULL;
    if (NULL == getenv("OMPI_PARENT_PORT") ||
        PMIX_SUCCESS != PMIx_Get(&opal_process_info.myprocid, PMIX_PARENT_ID, NULL, 0, &value)) {
        return false;
    }
    bool found = PMIX_PROC == value->type &&
                 OPAL_SUCCESS == opal_pmix_convert_nspace(&parent->jobid, value->data.proc->nspace);
    PMIX_VALUE_RELEASE(value);
    return found;
#else
    /* The port that leads to the parent starts with its name. */
    const char *port = getenv("OMPI_PARENT_PORT");
    char text[64];
    if (NULL == port || 1 != sscanf(port, "%63[^:]", text) ||
        OPAL_SUCCESS != opal_convert_string_to_process_name(parent, text)) {
        return false;
    }
    opal_snprintf_jobid(text, sizeof text, parent->jobid);
    opal_pmix.register_jobid(parent->jobid, text);
    return true;
#endif
}

void sctp_btl_publish(void)
{
    size_t size;
    const uint8_t *card = sctp_btl_card(&size);
    post(CARD_ENTRY, card, size);
    if (0 == OPAL_PROC_MY_NAME.vpid) {
        job_key_t key;
        opal_process_name_t parent;
        bool inherited = find_parent(&parent) && look_up_key(parent.jobid, &key);
        if (!inherited && 0 != getentropy(&key, sizeof key)) {
            sctp_btl_shim_fail("the system has no randomness for the job key");
        }
        post(KEY_ENTRY, &key, sizeof key);
    }
}

static bool unreachable(opal_process_name_t name, const char *why)
{
    char text[256];
    snprintf(text, sizeof text, "peer %u.%u is unreachable: %s", name.jobid, name.vpid, why);
    sctp_btl_shim_say(0, text);
    return false;
}

static bool add_peer(opal_process_name_t name, uint64_t *peer)
{
    job_key_t theirs;
    if (name.jobid != OPAL_PROC_MY_NAME.jobid &&
        !(look_up_key(name.jobid, &theirs) && 0 == memcmp(&theirs, &job_key, sizeof theirs))) {
        return unreachable(name, "its job has another key; only a spawned job shares its parent's");
    }
    size_t size;
    uint8_t *card = look_up(CARD_ENTRY, name, &size);
    if (NULL == card) {
        return unreachable(name, "it does not run btl sctp");
    }
    bool added = sctp_btl_add_peer(card, size, peer);
    free(card);
    return added;
}

static int add_procs(mca_btl_base_module_t *module, size_t count, opal_proc_t **procs,
                     endpoint_t **endpoints, opal_bitmap_t *reachable)
{
    /* The first call is the earliest moment with a modex, and comes before any progress. */
    if (!have_key) {
        if (!look_up_key(OPAL_PROC_MY_NAME.jobid, &job_key)) {
            sctp_btl_shim_fail("there is no job key, as rank 0 does not run btl sctp");
        }
        sctp_btl_set_key(job_key.bytes, sizeof job_key.bytes);
        have_key = true;
    }
    for (size_t i = 0; i < count; i++) {
        endpoint_t endpoint = {.is_self = procs[i] == opal_proc_local_get()};
        if (!endpoint.is_self && !add_peer(procs[i]->proc_name, &endpoint.peer)) {
            continue;
        }
        if (NULL == (endpoints[i] = malloc(sizeof endpoint))) {
            return OPAL_ERR_OUT_OF_RESOURCE;
        }
        *endpoints[i] = endpoint;
        if (NULL != reachable) {
            opal_bitmap_set_bit(reachable, (int) i);
        }
    }
    return OPAL_SUCCESS;
}

/* The peer stays in the transport until finalize says goodbye: removal would look like a failure
 * to a rank that is still on its way there. */
static int del_procs(mca_btl_base_module_t *module, size_t count, opal_proc_t **procs,
                     endpoint_t **endpoints)
{
    for (size_t i = 0; i < count; i++) {
        free(endpoints[i]);
    }
    return OPAL_SUCCESS;
}

void sctp_btl_offer_peers(mca_btl_base_module_t *module)
{
    module->btl_add_procs = add_procs;
    module->btl_del_procs = del_procs;
}
