/* The component's life cycle. */
#include "engine.h"
#include "module.h"
#include "one_sided.h"
#include "output.h"
#include "peers.h"
#include "sends.h"
#include "variables.h"

#include <stdlib.h>
#include <string.h>

#include "opal/util/argv.h"

OPAL_DECLSPEC extern mca_btl_base_component_t mca_btl_sctp_component;

/* What btl_sctp_flags can turn on. Open MPI crashes on a promise that the module does not keep,
 * such as atomics that do not fetch, and on a peer that it cannot send to. */
#define OPTIONAL_FLAGS                                                                             \
    (MCA_BTL_FLAGS_PUT | MCA_BTL_FLAGS_GET | MCA_BTL_FLAGS_SEND_INPLACE |                          \
     MCA_BTL_FLAGS_ATOMIC_FOPS | MCA_BTL_FLAGS_HETEROGENEOUS_RDMA)

/* Low exclusivity is not enough to stay out of the way: Open MPI polls an outranked module that
 * has atomics, and gives it the one-sided traffic. */
static bool asked_for(void)
{
    const char *selection = sctp_btl_selection();
    bool asked = NULL != sctp_btl_shim_given("exclusivity");
    if (NULL != selection && '^' != selection[0]) {
        char **names = opal_argv_split(selection, ',');
        for (int i = 0; i < opal_argv_count(names); i++) {
            asked |= 0 == strcmp(names[i], "sctp");
        }
        opal_argv_free(names);
    }
    return asked;
}

static int finalize(mca_btl_base_module_t *module)
{
    sctp_btl_stop();
    return OPAL_SUCCESS;
}

static void fill_module(mca_btl_base_module_t *module)
{
    module->btl_component = &mca_btl_sctp_component;
    module->btl_exclusivity = sctp_btl_number("exclusivity");
    module->btl_flags = MCA_BTL_FLAGS_SEND | (sctp_btl_number("flags") & OPTIONAL_FLAGS);
    module->btl_latency = sctp_btl_number("latency");
    module->btl_bandwidth = sctp_btl_number("bandwidth");
    module->btl_register_error = sctp_btl_register_error;
    module->btl_finalize = finalize;
    module->btl_dump = mca_btl_base_dump;
    sctp_btl_offer_peers(module);
    sctp_btl_offer_sends(module);
    sctp_btl_offer_one_sided(module);
    mca_btl_base_param_verify(module);
}

static mca_btl_base_module_t **init(int *count, bool progress_threads, bool mpi_threads)
{
    *count = 0;
    mca_btl_base_module_t **modules = asked_for() ? malloc(sizeof *modules) : NULL;
    if (NULL == modules) {
        return NULL;
    }
    sctp_btl_start(OPAL_PROC_MY_NAME.jobid, OPAL_PROC_MY_NAME.vpid);
    fill_module(&sctp_btl_module);
    sctp_btl_publish();
    modules[(*count)++] = &sctp_btl_module;
    return modules;
}

static int register_parameters(void)
{
    sctp_btl_list_parameters();
    return OPAL_SUCCESS;
}

mca_btl_base_component_t mca_btl_sctp_component = {
    .btl_version = {
        MCA_BTL_DEFAULT_VERSION("sctp"),
        .mca_register_component_params = register_parameters,
    },
    .btl_init = init,
    .btl_progress = sctp_btl_progress,
};
