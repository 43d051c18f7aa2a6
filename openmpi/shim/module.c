#include "module.h"

mca_btl_base_module_t sctp_btl_module;
