#include "counters.h"

#include "engine.h"
#include "module.h"

#include <string.h>

#include "opal/mca/base/mca_base_pvar.h"

static int read_counter(const mca_base_pvar_t *variable, void *value, void *object)
{
    *(unsigned long long *) value = sctp_btl_engine_counter(variable->name + strlen("btl_sctp_"));
    return OPAL_SUCCESS;
}

static void declare(const char *name, const char *help, bool is_level)
{
    mca_base_pvar_register(
        "opal", "btl", "sctp", name, help, OPAL_INFO_LVL_4,
        is_level ? MCA_BASE_PVAR_CLASS_LEVEL : MCA_BASE_PVAR_CLASS_COUNTER,
        MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG, NULL, MCA_BASE_VAR_BIND_NO_OBJECT,
        MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS | MCA_BASE_PVAR_FLAG_IWG,
        read_counter, NULL, NULL, NULL);
}

void sctp_btl_register_counters(void)
{
    sctp_btl_engine_list_counters(declare);
}
